"""Whether cameras put people in the same places at the same instants, more than by chance.

Chance is the same measure with one camera's frames rotated in time. It holds whatever agrees
for another reason: crowding, favourite places, people who never move.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from sgccca.check.views import View
from sgccca.geometry.person import squared_mahalanobis
from sgccca.utils.arrays import thinned

TOLERANCE = 0.3  # person heights by which two sound calibrations may differ
BOXES = 600  # of one camera, for a verdict
FAIR = 0.3  # the quality to expect of a rig in which no other pair of cameras shows what is typical
_MAX_PARTNERS, _MAX_FRAMES = 8, 500
_MAX_PAIRS = 50_000  # of boxes, for one measurement between two cameras
_CHANCE_SHIFTS = (0.3, 0.55)  # shares of the recording


@dataclass(frozen=True)
class Agreement:
    """Means over one camera's boxes, summed over its partners."""

    excess: float  # partners that confirm a box, beyond chance
    possible: float  # the excess if every partner confirmed every box on the ground that it sees
    shared: float  # partners that see the ground on which a box stands
    error: float  # standard error of the excess

    @property
    def quality(self) -> float:
        """Kappa: about 1 if the cameras agree wherever they overlap, and 0 if only by chance."""
        return self.excess / max(self.possible, 0.1)

    @property
    def significant(self) -> bool:
        return self.excess > 4 * self.error


def against_chance(
    score: Callable[[float], np.ndarray], shifts: Sequence[float]
) -> tuple[np.ndarray, np.ndarray]:
    """The two terms of Cohen's kappa (1960) for each box: observed - chance, and 1 - chance.

    `score(shift)` is [N] from 0 to 1: how well each box is matched once its camera's frames are
    rotated by that share of the recording. Observed is shift 0, and chance the mean over `shifts`.
    """
    chance = sum(map(score, shifts), np.zeros(1)) / len(shifts)
    return score(0) - chance, 1 - chance


def agreement(
    view: View, partners: Sequence[View], boxes: int, independent: float, slack: float = TOLERANCE
) -> Agreement:
    """Of a sample of the view's `boxes`. Its standard error counts at most `independent` boxes."""
    probe = probe_of(view, partners, boxes)
    excess, possible, shared = np.zeros((3, len(probe)))
    for partner in partners:
        inside = partner.covers(probe.ground)
        if inside.any():
            score = partial(shifted_scores, probe, partner, slack=slack)
            gain, room = against_chance(score, _CHANCE_SHIFTS)
            excess += gain
            possible += inside * room
            shared += inside
    error = max(excess.std(), 0.1) / np.sqrt(min(len(probe), independent))
    return Agreement(*map(float, (excess.mean(), possible.mean(), shared.mean(), error)))


def spoilt_by_hidden_feet(views: Sequence[View], typical: float) -> bool:
    """Whether many boxes lack their legs, and the `typical` quality shows that it matters.

    Each camera then puts everybody metres too far away, however well it is calibrated.
    """
    return typical < 0.35 and float(np.mean([view.legless.mean() for view in views])) > 0.1


def probe_of(view: View, partners: Sequence[View], boxes: int) -> View:
    """A sample of the view, smaller among crowds."""
    crowd = max((len(partner) / len(partner.frames) for partner in partners), default=1)
    return view.sample(min(boxes, int(_MAX_PAIRS / crowd) + 30))


def partners_of(name: str, rig: Mapping[str, View]) -> list[View]:
    """The other cameras whose people are nearest to the named one's."""
    placed = [other for other in rig.values() if other.name != name and np.isfinite(other.height)]
    if len(placed) > _MAX_PARTNERS:
        centre = rig[name].sample(200).centre
        placed.sort(key=lambda other: abs(other.centre - centre))
    return placed[:_MAX_PARTNERS]


def rotated_frames(probe: View, shift: float = _CHANCE_SHIFTS[0]) -> np.ndarray:
    """[N] other frames for the boxes to be looked up in."""
    return np.roll(probe.frame, int(shift * len(probe)))


def pair_scores(
    probe: View, partner: View, frame: np.ndarray, slack: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each of the probe's boxes against each of the partner's in `frame` [N].

    A pair scores exp(-gᵀ (Σ₁ + Σ₂ + s² I)⁻¹ g / 2), where g is the gap between the foot points, Σ
    are their covariances, and s is `slack` person heights. Returns the pairs' rows in the probe
    [M] and in the partner [M], their scores [M], and each box's best score [N].
    """
    own, other = partner.rows_in(frame)
    with np.errstate(all="ignore"):
        covariance = probe.covariance.take(own, 1) + partner.covariance.take(other, 1)
        gap = probe.ground[own] - partner.ground[other]
        square = squared_mahalanobis(gap, covariance, slack * min(probe.height, partner.height))
    score, best = np.exp(-0.5 * np.fmin(square, 50)), np.zeros(len(probe))
    np.maximum.at(best, own, score)
    return own, other, score, best


def best_scores(probe: View, partner: View, lag: ArrayLike, slack: float = TOLERANCE) -> np.ndarray:
    """[N] from 0 to 1: how well the partner's best box, `lag` frames before, fits each box."""
    return pair_scores(probe, partner, probe.frame - np.asarray(lag), slack)[3]


def shifted_scores(
    probe: View, partner: View, shift: float = _CHANCE_SHIFTS[0], slack: float = TOLERANCE
) -> np.ndarray:
    """[N] as `best_scores`, with the frames rotated: by default, what chance gives."""
    return pair_scores(probe, partner, rotated_frames(probe, shift), slack)[3]


def independent_boxes(view: View) -> float:
    """The effective sample size: somebody who has not moved on is the same evidence again.

    A faulty calibration can hide all movement on the ground; it then shows in the picture.
    """
    time = _decorrelation_time(view) or _decorrelation_time(replace(view, homography=np.eye(3)))
    return len(view) / time if time else 1.0  # if nobody moves, chance cannot be measured


def _decorrelation_time(view: View) -> int | None:
    """The pictures after which people are about as far from where they were as they ever get."""
    probe = probe_of(view, [view], 200)
    frames = view.frames
    place, count = np.searchsorted(frames, probe.frame), len(frames)

    def unmoved(step: int) -> float:
        return float(best_scores(probe, view, probe.frame - frames[(place + step) % count]).mean())

    if count < 3 or (lasting := unmoved(count // 2)) > 0.8 or not len(probe.heights):
        return None
    steps = (2**power for power in range((count // 2).bit_length()))
    return next((step for step in steps if unmoved(step) < max(0.5, lasting + 0.1)), None)


class RigAgreement:
    """How well every two cameras agree, by name, kept up to date as cameras are corrected."""

    def __init__(self, views: list[View]) -> None:
        self.views: dict[str, View] = {}
        self.samples: dict[str, View] = {}  # of the same few frames
        self.independent: dict[str, float] = {}  # effective numbers of boxes
        self.pairs: dict[tuple[str, str], Agreement] = {}
        frames = np.unique(np.concatenate([view.frames for view in views]))
        self._frames = thinned(frames, _MAX_FRAMES)
        self.update(views)

    def update(self, views: Iterable[View]) -> None:
        """Put these in place of the cameras of the same names."""
        for view in views:
            self.views[view.name], self.samples[view.name] = view, self.sample(view)
            self.independent[view.name] = independent_boxes(view)
        self.pairs = {
            (name, partner.name): agreement(sample, [partner], BOXES, self.independent[name])
            for name, sample in self.samples.items()
            for partner in self._comparable(name)
        }

    def sample(self, view: View) -> View:
        sample = view.at_frames(self._frames)
        return sample if len(sample) else view.sample(BOXES)

    def overall(self, name: str) -> Agreement:
        """Of one camera with all its partners."""
        return agreement(self.samples[name], self._comparable(name), BOXES, self.independent[name])

    def confirming(self, name: str) -> list[str]:
        """The cameras that agree with this one significantly."""
        return [b for (a, b), pair in self.pairs.items() if a == name and pair.significant]

    def typical_quality(self, without: Iterable[str] = ()) -> float:
        """Of the pairs that agree, among the other cameras."""
        left_out = set(without)
        qualities = [
            pair.quality
            for names, pair in self.pairs.items()
            if pair.significant and left_out.isdisjoint(names)
        ]
        return float(np.median(qualities)) if qualities else FAIR

    def _comparable(self, name: str) -> list[View]:
        """Where nobody moves, chance cannot be measured."""
        return partners_of(name, self.samples) if self.independent[name] > 1 else []
