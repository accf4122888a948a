"""Whether cameras put people in the same places at the same instants, more than by chance.

Chance is the same measure with one camera's frames rotated in time. It holds whatever agrees
for another reason: crowding, favourite places, people who never move.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse.csgraph import connected_components

from sgccca.check.views import View
from sgccca.geometry.person import squared_mahalanobis
from sgccca.utils.arrays import thinned

TOLERANCE = 0.3  # person heights by which two sound calibrations may differ
TIGHT = 0.1  # by which two good ones do
LOOSE = 1.0  # and two poor ones
BOXES = 600  # of one camera, for a verdict
FAIR = 0.3  # the quality to expect of a rig in which no other pair of cameras shows what is typical
SHIFTS = (0.0, 0.29, 0.62)  # shares of the recording: none, and then those that measure chance
_SKIPPING = 1.3  # a stride that missed boxes do not explain
_MAX_PARTNERS, _MAX_FRAMES = 8, 500
_MAX_PAIRS = 50_000  # of boxes, for one measurement between two cameras
_RIG_BOXES, _MIN_BOXES = 16 * BOXES, 200  # the cameras of a large rig share the first


@dataclass(frozen=True, eq=False)
class Agreement:
    """Cohen's kappa (1960) for N boxes, term by term. `check` and `calibrate` both judge by it.

    Agreements of the same boxes with several partners add up.
    """

    gain: np.ndarray  # [N] observed - chance
    room: np.ndarray  # [N] 1 - chance, where the partner sees the ground on which the box stands
    inside: np.ndarray  # [N] whether it does
    independent: float = np.inf  # the most boxes that count towards the standard error

    @classmethod
    def of(cls, scores: np.ndarray, inside: np.ndarray, independent: float = np.inf) -> Self:
        """`scores` [3, N], from 0 to 1, is how well each box is matched at each of `SHIFTS`."""
        chance = scores[1:].mean(0)
        return cls(scores[0] - chance, inside * (1 - chance), inside * 1.0, independent)

    def __add__(self, other: Self) -> Self:
        sums = {k: getattr(self, k) + getattr(other, k) for k in ("gain", "room", "inside")}
        return replace(self, **sums)

    def weighted(self, weight: np.ndarray) -> Self:
        return replace(self, gain=self.gain * weight, room=self.room * weight)

    def among(self, kept: np.ndarray) -> Self:
        """Of the boxes that the mask [N] picks."""
        terms = self.gain[kept], self.room[kept], self.inside[kept]
        return type(self)(*terms, max(self.independent * float(kept.mean()), 1))

    @cached_property
    def excess(self) -> float:
        """Partners that confirm a box, beyond chance."""
        return self._mean(self.gain)

    @cached_property
    def possible(self) -> float:
        """The excess if every partner confirmed every box on the ground that it sees."""
        return self._mean(self.room)

    @cached_property
    def shared(self) -> float:
        """Partners that see the ground on which a box stands."""
        return self._mean(self.inside)

    @cached_property
    def error(self) -> float:
        """The standard error of the excess."""
        spread = self._mean((self.gain - self.excess) ** 2) ** 0.5
        return max(spread, 0.1) / max(min(len(self.gain), self.independent), 1) ** 0.5

    @property
    def quality(self) -> float:
        """Kappa: about 1 if the cameras agree wherever they overlap, and 0 if only by chance."""
        return self.excess / max(self.possible, 0.1)

    @property
    def significant(self) -> bool:
        return self.excess > 4 * self.error

    @property
    def evidence(self) -> float:
        """Independent boxes on shared ground."""
        return min(len(self.gain), self.independent) * min(self.shared, 1)

    def _mean(self, terms: np.ndarray) -> float:
        return float(terms.sum()) / max(len(terms), 1)


def agreement(
    view: View, partners: Sequence[View], boxes: int, independent: float, slack: float = TOLERANCE
) -> Agreement:
    """Of a sample of the view's `boxes`. Its standard error counts at most `independent` boxes."""
    probe = probe_of(view, partners, boxes)
    each = (pair_agreement(probe, partner, independent, slack) for partner in partners)
    return sum(each, _none(probe, independent))


def pair_agreement(
    probe: View, partner: View, independent: float, slack: float = TOLERANCE
) -> Agreement:
    inside = partner.covers(probe.ground)
    if not inside.any():
        return _none(probe, independent)
    frames, rows = rotated_frames(probe), np.arange(len(probe))
    if _skips_others(partner, probe) and len(shared := rows[np.isin(probe.frame, partner.frames)]):
        # A picture that was not examined is not empty. The last box that can be judged stands in.
        frames[1:] = partner.frames[partner.frames.searchsorted(frames[1:], "right") - 1]
        rows = shared[(shared.searchsorted(rows, "right") - 1).clip(0)]
    during = (probe.frame >= partner.frame[0]) & (probe.frame <= partner.frame[-1])
    scores = best_scores(probe, partner, frames, slack)[:, rows]
    judged = during | (rows == np.arange(len(probe)))
    return Agreement.of(scores * judged, inside[rows] & during, independent)


def _skips_others(view: View, other: View) -> bool:
    """Whether the view leaves out frames that the other has, by its rate or its detector's."""
    return view.stride > _SKIPPING and abs(other.stride / view.stride - 1) > 0.1


def quick_excess(probe: View, partners: Sequence[View]) -> float:
    """A rough `Agreement.excess`, to choose among many hypotheses."""
    frames = rotated_frames(probe)[:2]
    return sum(float(best_scores(probe, p, frames).mean(1) @ [1, -1]) for p in partners)


def _none(probe: View, independent: float) -> Agreement:
    return Agreement.of(np.zeros((len(SHIFTS), len(probe))), np.zeros(len(probe)), independent)


def degraded_by_hidden_feet(views: Sequence[View], typical: float) -> bool:
    """Whether many boxes lack their legs, and the `typical` quality shows that it matters.

    Each camera then puts everybody metres too far away, however well it is calibrated.
    """
    return typical < 0.35 and float(np.mean([view.legless.mean() for view in views])) > 0.1


def probe_of(view: View, partners: Sequence[View], boxes: int) -> View:
    """A sample of the view, smaller among crowds."""
    crowd = max((partner.crowd for partner in partners), default=1)
    return view.sample(min(boxes, int(_MAX_PAIRS / crowd) + 30))


def rotated_frames(probe: View) -> np.ndarray:
    """[3, N] the frames in which to look the boxes up, for each of `SHIFTS`."""
    count = len(probe)
    return probe.frame[np.arange(count) - (np.array(SHIFTS)[:, None] * count).astype(int)]


def pair_scores(
    probe: View, partner: View, frame: np.ndarray, slack: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each of the probe's boxes against each of the partner's in `frame` [..., N].

    A pair scores exp(-gᵀ (Σ₁ + Σ₂ + s² I)⁻¹ g / 2), where g is the gap between the foot points, Σ
    are their covariances, and s is `slack` person heights. Returns the near pairs' rows in the
    probe [M] and in the partner [M], their scores [M], and each box's best score [..., N].
    """
    place, other = partner.rows_in(frame.ravel())
    own, slack = place % max(len(probe), 1), slack * min(probe.height, partner.height)
    with np.errstate(all="ignore"):
        gap = probe.ground[own] - partner.ground[other]
        variance = (probe.variance + slack**2)[own] + partner.variance[other]
        near = np.flatnonzero(gap.real**2 + gap.imag**2 < 12 * variance)
        own, other = own[near], other[near]
        covariance = probe.covariance.take(own, 1) + partner.covariance.take(other, 1)
        square = squared_mahalanobis(gap[near], covariance, slack)
    score, best = np.exp(-0.5 * np.fmin(square, 50)), np.zeros(frame.size)
    np.maximum.at(best, place[near], score)
    return own, other, score, best.reshape(frame.shape)


def best_scores(
    probe: View, partner: View, frame: np.ndarray, slack: float = TOLERANCE
) -> np.ndarray:
    """[..., N] from 0 to 1: how well the partner's best box in `frame` [..., N] fits each box."""
    return pair_scores(probe, partner, frame, slack)[3]


def decorrelation_time(view: View) -> int | None:
    """The pictures after which people are about as far from where they were as they ever get.

    A faulty calibration can hide all movement on the ground; it then shows in the picture.
    """
    return _decorrelation_time(view) or _decorrelation_time(replace(view, homography=np.eye(3)))


def _decorrelation_time(view: View) -> int | None:
    probe, frames = probe_of(view, [view], 200), view.frames
    place, count = np.searchsorted(frames, probe.frame), len(frames)

    def unmoved(step: int) -> float:
        return float(best_scores(probe, view, frames[(place + step) % count]).mean())

    if count < 3 or not len(probe.heights) or (lasting := unmoved(count // 2)) > 0.8:
        return None
    steps = (2**power for power in range((count // 2).bit_length()))
    return next((step for step in steps if unmoved(step) < max(0.5, lasting + 0.1)), None)


class RigAgreement:
    """How well each camera agrees with those near it, by name, kept up to date as they change."""

    def __init__(self, views: list[View]) -> None:
        self.views: dict[str, View] = {}
        self.samples: dict[str, View] = {}  # of the same few frames
        self.probes: dict[str, View] = {}  # the boxes of those that `pairs` are about
        self.memory: dict[str, int | None] = {}  # each one's `decorrelation_time`
        self.pairs: dict[str, dict[str, Agreement]] = {}
        self.overall: dict[str, Agreement] = {}  # with all its partners
        self._frames = thinned(np.unique(np.concatenate([v.frames for v in views])), _MAX_FRAMES)
        self._boxes = int(np.clip(_RIG_BOXES / len(views), _MIN_BOXES, BOXES))
        self.update(views)

    def update(self, views: Iterable[View]) -> None:
        """Put these in place of the cameras of the same names."""
        changed = set()
        for view in views:
            self.views[view.name], self.samples[view.name] = view, self.sample(view)
            self.memory[view.name] = decorrelation_time(view)
            changed.add(view.name)
        self._names = np.array(list(self.samples), dtype=object)
        self._centres = np.array([sample.centre for sample in self.samples.values()])
        for name, sample in self.samples.items():
            # Where nobody moves, chance cannot be measured.
            partners = self.near(sample) if self.memory[name] else []
            if name in changed:
                self.probes[name], self.pairs[name] = probe_of(sample, partners, self._boxes), {}
            probe, known, count = self.probes[name], self.pairs[name], self.independent(name)
            self.pairs[name] = {
                p.name: known[p.name]
                if p.name in known and p.name not in changed
                else pair_agreement(probe, p, count)
                for p in partners
            }
            self.overall[name] = sum(self.pairs[name].values(), _none(probe, count))

    def sample(self, view: View) -> View:
        sample = view.at_frames(self._frames)
        return sample if len(sample) else view.sample(BOXES)

    def independent(self, name: str) -> float:
        """The effective number of boxes: somebody who has not moved is the same evidence again."""
        return len(self.views[name]) / memory if (memory := self.memory[name]) else 1.0

    def near(self, view: View, among: Mapping[str, View] | None = None) -> list[View]:
        """The other cameras whose people are nearest to the view's; by default their samples."""
        others = np.flatnonzero(np.isfinite(self._centres) & (self._names != view.name))
        if len(others) > _MAX_PARTNERS:
            others = others[np.argsort(abs(self._centres[others] - view.centre))[:_MAX_PARTNERS]]
        return [(among or self.samples)[name] for name in self._names[others]]

    def overlapping(self, name: str, most: int) -> list[View]:
        """The whole views of the cameras that share the most ground with this one."""
        pairs = self.pairs[name]
        ranked = sorted(pairs, key=lambda other: -pairs[other].shared - pairs[other].excess)
        return [self.views[other] for other in ranked[:most] if pairs[other].shared]

    def confirming(self, name: str) -> list[str]:
        """The cameras that agree with this one significantly."""
        return [other for other, pair in self.pairs[name].items() if pair.significant]

    def qualities(self, without: Iterable[str] = ()) -> list[float]:
        """Of the pairs that agree, among the other cameras."""
        left_out = set(without)
        return [
            pair.quality
            for name in self.pairs.keys() - left_out
            for other, pair in self.pairs[name].items()
            if other not in left_out and pair.significant
        ]

    def typical_quality(self, without: Iterable[str] = ()) -> float:
        return float(np.median(self.qualities(without) or [FAIR]))

    def groups(self, least: float) -> list[list[str]]:
        """The cameras that are joined by agreements of at `least` this quality, the most first."""
        index = {name: number for number, name in enumerate(self.views)}
        linked = np.zeros((len(index), len(index)), bool)
        for name, pairs in self.pairs.items():
            joined = [index[k] for k, p in pairs.items() if p.significant and p.quality > least]
            linked[index[name], joined] = True
        count, label = connected_components(linked, directed=False)
        groups = [self._names[label == number].tolist() for number in range(count)]
        return sorted(groups, key=len, reverse=True)
