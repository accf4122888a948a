"""First guesses at who is who, from places in two pictures that fill and empty together.

Each camera's ground is covered with patches. The correlation over time between two cameras'
patches needs no relative pose, and is strongest near their true offset. Only changes are
correlated, so people who stand still, and places that are always busy, count for nothing.
"""

import warnings
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.cluster.vq import kmeans2
from scipy.ndimage import uniform_filter1d
from scipy.spatial import KDTree

from sgccca.calibrate.agreement import PARTNERS, match
from sgccca.calibrate.likelihood import Sightings
from sgccca.calibrate.views import People, View
from sgccca.utils.arrays import equal_pairs, mutual_best, rank_within, thinned, to_xy

_PATCHES, _COARSE, _MIN_PATCH = 96, 20, 0.3  # a camera's, the large ones, and metres
_MAX_TICKS = 3000
_PAIRS, _PAIRS_PER_PATCH = 240, 6
_MEMORY = 21  # ticks over which a patch's mean occupancy is taken
_TRIALS, _INLIER, _MIN_INLIERS = 400, 0.3, 12
_MAX_STRETCH, _SCALES = 0.7, (0.35, 2.8)  # |b| / |a| and |a|, of a map between two grounds


class Link(NamedTuple):
    """Boxes of two cameras that may show the same people."""

    cameras: tuple[int, int]
    lag: int  # frames by which the second is later
    seen: Sightings
    strength: float  # the weight of those that one map between the two grounds explains


class Patches:
    """Each camera's boxes as shares of K patches, which k-means finds on its own ground.

    A tick is `pace` frames, and pauses are cut to what the largest offset needs.
    """

    def __init__(self, views: Mapping[int, View], pace: int, max_lag: int, rng: Generator) -> None:
        frames = np.concatenate([view.frames for view in views.values()])
        busy = np.unique(((frames - frames.min()) / pace).round())[:_MAX_TICKS]
        self._instants = busy * pace + frames.min().round()
        self._pace, self._reach, self._rng = pace, -(-max_lag // pace), rng
        self._tick = np.diff(busy, prepend=0).clip(max=self._reach + 8).cumsum().astype(int)
        self._people = {camera: view.people(self._instants) for camera, view in views.items()}
        self._share: dict[int, np.ndarray] = {}  # [boxes, K]
        self._change: dict[int, np.ndarray] = {}  # [ticks, K]
        self._coarse: dict[int, np.ndarray] = {}  # [ticks, 20] of neighbouring patches together
        for camera, people in self._people.items():
            self._cover(camera, people)

    def likeliest_pairs(self) -> list[tuple[int, int]]:
        """Every two cameras, those whose large patches correlate most first."""
        cameras, changes = list(self._coarse), np.hstack(list(self._coarse.values()))
        energy = np.zeros((len(cameras),) * 2)
        for lag in range(min(self._reach, len(changes) // 3) + 1):
            strong = np.square((changes[: len(changes) - lag].T @ changes[lag:]).clip(0))
            by_pair = np.square(strong).reshape(len(cameras), _COARSE, len(cameras), -1)
            energy = np.maximum(energy, by_pair.sum((1, 3)))
        first, second = np.triu_indices(len(cameras), 1)
        order = np.argsort(-np.maximum(energy, energy.T)[first, second], kind="stable")
        return [(cameras[first[k]], cameras[second[k]]) for k in order]

    def by_occupancy(self, first: int, second: int) -> Link | None:
        """From nothing but when people are where."""
        ticks, correlation = _correlate(self._change[first], self._change[second], self._reach)
        when_a, when_b = (self._tick[self._people[c].instant] for c in (first, second))
        kept = thinned(np.unique(when_a), max(2500 * len(self._tick) // max(len(when_a), 1), 40))
        a = np.flatnonzero(np.isin(when_a, kept) & (when_a + ticks >= 0))
        place, j = equal_pairs(when_a[a] + ticks, when_b)
        i, (share_a, share_b) = a[place], (self._share[c] for c in (first, second))
        patch_a, patch_b = share_a.argmax(1)[i], share_b.argmax(1)[j]
        score = (share_a @ correlation)[i, patch_b] + (share_b @ correlation.T)[j, patch_a]
        best = np.flatnonzero(mutual_best(i, j, score) & (score > 0))
        best = best[np.argsort(-score[best], kind="stable")]
        for patch in (patch_a, patch_b):
            best = best[rank_within(patch[best]) < _PAIRS_PER_PATCH]
        best = best[:_PAIRS]
        return self._verified((first, second), ticks, i[best], j[best], score[best] ** 2)

    def by_calibration(self, cameras: tuple[int, int], stated: Sequence[View]) -> Link | None:
        """From the boxes that a `stated` calibration, however rough, puts nearest each other."""
        first, second = (stated[camera].people(self._instants) for camera in cameras)
        (partner,), _, _ = match(first, second, sway=0.7)
        i = self._rng.permutation(np.flatnonzero(partner >= 0))
        i = i[np.argsort(rank_within(self._share[cameras[0]][i].argmax(1)))[:_PAIRS]]
        return self._verified(cameras, 0, i, partner[i], np.ones(len(i)))

    def _verified(
        self, cameras: tuple[int, int], ticks: int, i: np.ndarray, j: np.ndarray, weight: np.ndarray
    ) -> Link | None:
        a, b = (self._people[camera] for camera in cameras)
        fit = _affine_ransac(b.ground[j], a.ground[i], weight, self._rng)
        if (inlier := fit > _INLIER).sum() < _MIN_INLIERS:
            return None
        sides = [a.sightings(i[inlier], cameras[0]), b.sightings(j[inlier], cameras[1])]
        return Link(cameras, ticks * self._pace, Sightings.join(sides, 1), float(fit @ weight))

    def _cover(self, camera: int, people: People) -> None:
        ground = np.append(people.ground, 0)
        # Few points for each visited spot, so that someone standing draws no more patches to them.
        spots, visits = np.unique((ground / _MIN_PATCH).round(), return_counts=True)
        spots = self._rng.permutation(np.repeat(spots, np.minimum(visits, 4)))[:3000] * _MIN_PATCH
        distinct = spots[np.sort(np.unique(spots, return_index=True)[1])]
        count = min(len(distinct) // 3 + 1, _PATCHES)
        with warnings.catch_warnings(action="ignore"):  # an empty patch does no harm
            centres, _ = kmeans2(to_xy(spots), to_xy(distinct[:count]), iter=4, minit="matrix")
        neighbours = list(range(1, min(4, count) + 1))
        gap, patch = map(np.asarray, KDTree(centres).query(to_xy(ground[:-1]), neighbours))
        weight = np.exp(-((gap / np.maximum(0.5 * gap[:, -1:], _MIN_PATCH)) ** 2) / 2)
        weight /= weight.sum(1, keepdims=True)
        self._share[camera] = share = np.zeros((len(patch), count), np.float32)
        np.put_along_axis(share, patch, weight, 1)
        cell = (self._tick[people.instant, None] * count + patch).ravel()
        occupancy = np.bincount(cell, weight.ravel(), (self._tick[-1] + 1) * count)
        occupancy = occupancy.reshape(-1, count).astype(np.float32)
        pooled = np.eye(_COARSE, dtype=np.float32)[KDTree(centres[:_COARSE]).query(centres)[1]]
        self._change[camera], self._coarse[camera] = map(_changes, (occupancy, occupancy @ pooled))


def first_of_each(pairs: Sequence[tuple[int, int]], count: int = PARTNERS) -> list[tuple[int, int]]:
    """The pairs that are among the first `count` of either of their cameras, sorted."""
    ranks = rank_within(np.array(pairs, int).ravel()).reshape(-1, 2)
    return sorted(pair for pair, rank in zip(pairs, ranks.min(1), strict=True) if rank < count)


def nearest_pairs(pairs: Sequence[tuple[int, int]], centres: np.ndarray) -> list[tuple[int, int]]:
    """Each camera with those whose people's `centres` are nearest to its own."""
    return first_of_each(sorted(pairs, key=lambda pair: abs(centres[pair[0]] - centres[pair[1]])))


def _changes(occupancy: np.ndarray) -> np.ndarray:
    """[ticks, K] each patch's occupancy less its recent mean, on a common scale."""
    seen = occupancy.any(1, keepdims=True).astype(np.float32)
    total, pictures = (uniform_filter1d(x, _MEMORY, axis=0) for x in (occupancy, seen))
    change = occupancy - seen * total / np.maximum(pictures, 1e-3)
    power = (change**2).sum(0)
    return change / np.sqrt(power + 0.3 * power.mean() + 1e-3)


def _correlate(first: np.ndarray, second: np.ndarray, max_lag: int) -> tuple[int, np.ndarray]:
    """The lag at which the changes [ticks, K] correlate most, and the correlations [K, K].

    It is only a start for `ClockSearch`, which needs cameras that share a ground frame.
    """
    ticks = len(first)
    max_lag = min(max_lag, ticks // 3)

    def at(lag: int) -> np.ndarray:
        early, late = max(-lag, 0), max(lag, 0)
        return first[early : ticks - late].T @ second[late : ticks - early]

    def energy(lag: int) -> float:
        strong = np.square(at(lag).clip(0))
        return float(np.vdot(strong, strong)) ** 0.5

    energies = np.array([energy(lag) for lag in range(-max_lag, max_lag + 1)])
    peak = energies.max() - np.median(energies)
    clear = energies.max() - energies[max_lag] > 0.15 * peak + 0.05 * energies[max_lag]
    lag = int(energies.argmax()) - max_lag if clear else 0
    return lag, at(lag)


def _affine_ransac(
    source: np.ndarray, target: np.ndarray, weight: np.ndarray, rng: Generator
) -> np.ndarray:
    """[M] from 0 to 1: how well each pair fits the map that most pairs agree on.

    Locally optimised RANSAC (Chum et al. 2003) for z -> a z + b conj(z) + c, on complex points.
    The map is affine because wrong focal lengths stretch each camera's ground along its view.
    Pairs count, and are tried, by their `weight`.
    """
    if len(source) < 8:
        return np.zeros(len(source))
    tolerance = 0.25 + 0.07 * np.median(abs(target - target.mean()))  # metres
    terms = np.column_stack([source, source.conj(), np.ones_like(source)])
    weight = weight.astype(float) / weight.mean(dtype=float)
    drawn = rng.choice(len(source), (_TRIALS, 3), p=weight / len(source))
    maps = _fit(terms[drawn], target[drawn], np.ones((_TRIALS, 3)))
    for kept in (12, 4, 1):
        turn, stretch = abs(maps[:, 0]), abs(maps[:, 1])
        possible = (stretch < _MAX_STRETCH * turn) & (turn > _SCALES[0]) & (turn < _SCALES[1])
        if not possible.any():
            return np.zeros(len(source))
        maps = maps[possible]
        gap = maps @ terms.T - target
        fit = (1 + (gap.real**2 + gap.imag**2) / (2 * tolerance**2 * abs(maps[:, :1]))) ** -2
        best = np.argsort(-fit @ weight, kind="stable")[:kept]
        fit = fit[best]
        maps = np.concatenate([maps[best], _fit(terms[None], target[None], fit**2 * weight)])
    return fit[0]


def _fit(terms: np.ndarray, target: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """[T, 3] least squares, leaning to no stretch where the points lie on a line."""
    weighted = (terms.conj() * weight[..., None]).transpose(0, 2, 1)
    normal = weighted @ terms + np.diag([1e-6, 0.3, 1e-9])
    return np.linalg.solve(normal, weighted @ target[..., None])[..., 0]
