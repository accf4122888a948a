"""Whether cameras put people in the same places at the same instants, more than by chance.

Chance is the same measure with one camera's frames shuffled in time. It holds whatever agrees
for another reason: crowding, favourite places, people who never move.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from sgccca.check.views import View

SLACK = 0.3  # person heights by which two sound calibrations may differ
_PARTNERS = 8
_SHUFFLES = (0.3, 0.55)  # shares of the recording by which frames are rotated
_MOST_PAIRS = 50_000  # of boxes, for one measurement between two cameras


@dataclass(frozen=True)
class Agreement:
    """Means over one camera's boxes, summed over its partners."""

    excess: float  # partners that confirm a box, beyond chance
    possible: float  # the excess if every partner confirmed every box on the ground that it sees
    shared: float  # partners that see the ground on which a box stands
    error: float  # standard error of the excess

    @property
    def quality(self) -> float:
        """About 1 if the cameras agree wherever they overlap, and 0 if only by chance."""
        return self.excess / max(self.possible, 0.1)

    @property
    def significant(self) -> bool:
        return self.excess > 4 * self.error


def agreement(
    view: View, partners: Sequence[View], boxes: int, independent: float, slack: float = SLACK
) -> Agreement:
    """From a sample of the view's `boxes`; `independent` is how many of all its boxes are."""
    probe = probe_of(view, partners, boxes)
    excess, possible, shared = np.zeros((3, len(probe)))
    for partner in partners:
        inside = partner.covers(probe.ground)
        if inside.any():
            chance = np.mean([nearness(probe, partner, f, slack) for f in shuffled(probe)], 0)
            excess += nearness(probe, partner, probe.frame, slack) - chance
            possible += inside * (1 - chance)
            shared += inside
    error = max(excess.std(), 0.1) / np.sqrt(min(len(probe), independent))
    return Agreement(*map(float, (excess.mean(), possible.mean(), shared.mean(), error)))


def spoilt_by_hidden_feet(views: Sequence[View], usual: float) -> bool:
    """Whether many boxes lack their legs, and the `usual` quality shows that it matters.

    Each camera then puts everybody metres too far away, however well it is calibrated.
    """
    return usual < 0.35 and float(np.mean([view.squat.mean() for view in views])) > 0.1


def probe_of(view: View, partners: Sequence[View], boxes: int) -> View:
    """A sample of the view, smaller among crowds."""
    crowd = max((len(partner) / len(partner.frames) for partner in partners), default=1)
    return view.sample(min(boxes, int(_MOST_PAIRS / crowd) + 30))


def partners_of(name: str, rig: Mapping[str, View]) -> list[View]:
    """The other cameras whose people are nearest to the named one's."""
    placed = [other for other in rig.values() if other.name != name and np.isfinite(other.height)]
    if len(placed) > _PARTNERS:
        centre = rig[name].sample(200).centre
        placed.sort(key=lambda other: abs(other.centre - centre))
    return placed[:_PARTNERS]


def shuffled(probe: View) -> list[np.ndarray]:
    """Other frames for the boxes to be looked up in."""
    return [np.roll(probe.frame, int(share * len(probe))) for share in _SHUFFLES]


def likeness(
    probe: View, own: np.ndarray, partner: View, other: np.ndarray, slack: float
) -> np.ndarray:
    """For pairs of rows, a Gaussian of the Mahalanobis distance between their foot points."""
    floor = (slack * min(probe.height, partner.height)) ** 2
    with np.errstate(all="ignore"):
        xx, xy, yy = probe.covariance.take(own, 1) + partner.covariance.take(other, 1)
        xx, yy = xx + floor, yy + floor
        gap = probe.ground[own] - partner.ground[other]
        x, y = gap.real, gap.imag
        square = abs((yy * x * x - 2 * xy * x * y + xx * y * y) / (xx * yy - xy * xy))
        return np.exp(-0.5 * np.fmin(square, 50))


def nearness(probe: View, partner: View, frame: np.ndarray, slack: float = SLACK) -> np.ndarray:
    """[N] from 0 to 1: how well the partner's best box in `frame` [N] fits each of the probe's."""
    own, other = partner.rows_in(frame)
    best = np.zeros(len(probe))
    np.maximum.at(best, own, likeness(probe, own, partner, other, slack))
    return best


def independent_boxes(view: View) -> float:
    """How many boxes are news: somebody who has not moved on is the same evidence again.

    A faulty calibration can hide all movement on the ground; it then shows in the picture.
    """
    pause = _pause(view) or _pause(replace(view, homography=np.eye(3)))
    return len(view) / pause if pause else 1.0  # if nobody moves, chance cannot be measured


def _pause(view: View) -> int | None:
    """The pictures after which people are about as far from where they were as they ever get."""
    probe = probe_of(view, [view], 200)
    place, count = np.searchsorted(view.frames, probe.frame), len(view.frames)

    def unmoved(step: int) -> float:
        return float(nearness(probe, view, view.frames[(place + step) % count]).mean())

    if count < 3 or (lasting := unmoved(count // 2)) > 0.8 or not len(probe.heights):
        return None
    steps = (2**power for power in range((count // 2).bit_length()))
    return next((step for step in steps if unmoved(step) < max(0.5, lasting + 0.1)), None)
