"""Which boxes of two cameras show one person, and how much more often than by chance.

A box's score is the logarithm of the likelihood that another camera's box shows its body, cut off
where that is no longer credible: 1 - d² / 16, for the Mahalanobis distance d between the bodies.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sgccca.calibrate.views import People
from sgccca.utils.jit import kernel

PARTNERS = 7  # of each camera, which is compared with no others
SPOT = 0.7  # metres: the side of a cell on the ground
_GATE = 16.0
_CHANCE = np.array([0, 0.31, 0.62])  # shares of the recording by which the partner is shifted
_PERIODS = 16  # whose errors are taken to be independent
_AROUND = np.array([0, 1, -1, 1j, -1j])


def match(
    own: People, other: People, when: np.ndarray | None = None, sway: float = 0.0
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """[L, N] each box's partner or -1, its score, and how probably it is that one and no other.

    Partners are each other's likeliest.

    `when` [L, T] is the other's instant for each of its own, by default the same. `sway` is a
    further allowance in metres, for a calibration that is not yet right.
    """
    when = np.arange(len(own.first) - 1)[None] if when is None else when
    blurred = own.covariance + (sway * own.unit) ** 2 * np.eye(3)
    return _match(own.first, own.mean, blurred, other.first, other.mean, other.covariance, when)


@dataclass(frozen=True, eq=False)
class Agreement:
    """One camera's N boxes against P other cameras, at the same instants and at shifted ones."""

    people: People
    score: np.ndarray  # [P, N]
    chance: np.ndarray  # [P, N] the same at other instants
    shared: np.ndarray  # [P, N] whether the partner has a picture then, and sees people there
    confirmed: np.ndarray  # [N] the best partner's score, less the best by chance

    @classmethod
    def of(cls, own: People, partners: Sequence[People], sway: float = 0.0) -> "Agreement":
        when = _shifted(len(own.first) - 1)
        scores = np.zeros((len(partners), len(when), len(own.instant)))
        shared = np.zeros_like(scores[:, 0], bool)
        for k, other in enumerate(partners):
            shown = (np.diff(other.first) > 0)[when][:, own.instant]
            scores[k] = match(own, other, when, sway)[1] * shown[0]
            scores[k, 1:] *= (len(when) - 1) / shown[1:].sum(0).clip(1)
            cells = (
                np.unique((other.ground[other.likely] / other.unit / SPOT).round())[:, None]
                + _AROUND
            )
            shared[k] = (
                own.likely & shown[0] & np.isin((own.ground / other.unit / SPOT).round(), cells)
            )
        best = scores.max(0, initial=0)
        return cls(own, scores[:, 0], scores[:, 1:].mean(1), shared, best[0] - best[1:].mean(0))

    @cached_property
    def gains(self) -> np.ndarray:
        """[P, T] with each partner at each instant, the scores beyond chance."""
        return self._by_instant(self.score - self.chance)

    @cached_property
    def rooms(self) -> np.ndarray:
        """[P, T] what they would be if every box on shared ground had a perfect partner."""
        return self._by_instant((self.shared | (self.score > 0)) * (1 - self.chance).clip(0))

    @property
    def gain(self) -> np.ndarray:
        return self.gains.sum(0)

    @property
    def room(self) -> np.ndarray:
        return self.rooms.sum(0)

    @property
    def quality(self) -> float:
        """Cohen's kappa: 0 is chance, and 1 is perfect."""
        return kappa(self.gain, self.room)

    @property
    def certainty(self) -> float:
        """The standard errors by which the quality lies above chance."""
        return standard_errors(self.gain, self.room)

    def visits(self, periods: int) -> np.ndarray:
        """[N] weights under which someone who stays on one spot for a period counts about once."""
        own = self.people
        spot = np.unique((own.ground / own.unit / SPOT).round(), return_inverse=True)[1]
        visit = spot * periods + own.instant * periods // (len(own.first) - 1)
        return 1 / (np.bincount(visit)[visit] + 1)

    def _by_instant(self, values: np.ndarray) -> np.ndarray:
        return np.diff(np.pad(values.cumsum(1), ((0, 0), (1, 0)))[:, self.people.first])


def excess(own: People, other: People) -> float:
    """The sum of the scores beyond chance."""
    totals = match(own, other, _shifted(len(own.first) - 1))[1].sum(1)
    return float(totals[0] - totals[1:].mean())


def _shifted(count: int) -> np.ndarray:
    return (np.arange(count) + (_CHANCE[:, None] * count).round().astype(int)) % max(count, 1)


def kappa(gain: np.ndarray, room: np.ndarray) -> float:
    return float(gain.sum() / (room.sum() + 1))


def standard_errors(gain: np.ndarray, room: np.ndarray) -> float:
    """By how many the sum of `gain` [T] lies above 0."""
    return float(gain.sum() / error_of(gain, room))


def error_of(gain: np.ndarray, room: np.ndarray) -> float:
    """The standard error of the sum of `gain`, by how its share of the `room` varies in time."""
    periods = min(_PERIODS, len(gain))
    if periods < 4:
        return np.inf
    sums, rooms = np.add.reduceat([gain, room], np.arange(periods) * len(gain) // periods, 1)
    scatter = sums - rooms * kappa(gain, room)
    return float(np.sqrt(scatter @ scatter * periods / (periods - 1) + 1))


def nearest(centre: complex, centres: np.ndarray, count: int = PARTNERS) -> np.ndarray:
    """The places in `centres` of the cameras whose people are nearest."""
    return np.argsort(abs(centres - centre), kind="stable")[:count]


@kernel
def _match(
    first: np.ndarray,
    mean: np.ndarray,
    covariance: np.ndarray,
    other_first: np.ndarray,
    other_mean: np.ndarray,
    other_covariance: np.ndarray,
    when: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    partner, score = np.full((len(when), len(mean)), -1), np.zeros((len(when), len(mean)))
    sure, claims = np.zeros_like(score), np.empty(len(other_mean))
    most, chosen = np.empty(len(other_mean)), np.empty(len(other_mean), np.int64)
    for row in range(len(when)):
        for t in range(when.shape[1]):
            others = range(other_first[when[row, t]], other_first[when[row, t] + 1])
            for j in others:
                most[j], chosen[j], claims[j] = 0.0, -1, 0.0
            for i in range(first[t], first[t + 1]):
                best, p, q = 0.0, covariance, other_covariance
                for j in others:
                    x, y = mean[i, 0] - other_mean[j, 0], mean[i, 1] - other_mean[j, 1]
                    xx, yy = p[i, 0, 0] + q[j, 0, 0], p[i, 1, 1] + q[j, 1, 1]
                    if not (x * x < _GATE * xx and y * y < _GATE * yy):
                        continue
                    # y given x, and then z given both: an LDLᵀ factorisation.
                    xy, xz = p[i, 0, 1] + q[j, 0, 1], p[i, 0, 2] + q[j, 0, 2]
                    yy, y = yy - xy * xy / xx, y - x * xy / xx
                    yz = p[i, 1, 2] + q[j, 1, 2] - xy * xz / xx
                    zz = p[i, 2, 2] + q[j, 2, 2] - xz * xz / xx - yz * yz / yy
                    z = mean[i, 2] - other_mean[j, 2] - x * xz / xx - y * yz / yy
                    distance = x * x / xx + y * y / yy + z * z / zz
                    if not 0 <= distance < _GATE:
                        continue
                    density = np.exp(-distance / 2) / np.sqrt(xx * yy * zz)
                    sure[row, i] += density
                    claims[j] += density
                    if density > best:
                        best, partner[row, i], score[row, i] = density, j, 1 - distance / _GATE
                    if density > most[j]:
                        most[j], chosen[j] = density, i
            for i in range(first[t], first[t + 1]):
                j = partner[row, i]
                if j >= 0 and chosen[j] == i:
                    sure[row, i] = most[j] / (sure[row, i] + claims[j] - most[j])
                else:
                    partner[row, i], score[row, i], sure[row, i] = -1, 0.0, 0.0
    return partner, score, sure
