"""First guesses at who is who, from places in two pictures that fill and empty together.

Each camera's ground is covered with patches. The correlation over time between two cameras'
patches needs no relative pose, and is strongest at their true offset. Only changes are
correlated, so people who stand still, and places that are always busy, count for nothing.
"""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.cluster.vq import kmeans2
from scipy.ndimage import uniform_filter1d
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from sgccca.calibrate.matching import locate
from sgccca.calibrate.pinholes import Pinholes
from sgccca.utils.arrays import equal_pairs, mutual_best, rank_within, to_xy

PARTNERS = 7  # of each camera, which is compared with no others
_PATCHES, _COARSE, _NEIGHBOURS = 96, 20, 4
_MIN_PATCH = 0.3  # metres
_BOXES = 2000  # a camera, in the sampled instants
_PAIRS, _PAIRS_PER_PATCH, _NEAREST_PAIRS = 240, 6, 300
_TIME_BINS = (1, 2, 3, 4, 6, 8, 12, 16, 24)  # ticks
_MEMORY = 21  # time bins over which a patch's mean occupancy is taken
_CLEARLY_BETTER = 0.15  # share of the peak by which an offset must beat none
_TRIALS, _INLIER, _MIN_INLIERS = 400, 0.3, 12
_MAX_STRETCH = 0.7  # |b| / |a|: one axis may be 5.7 times as long as the other
_SCALES = (0.35, 2.8)


class PairHypothesis(NamedTuple):
    """Boxes of two cameras that may show the same people, and so may link the cameras."""

    cameras: tuple[int, int]
    lag: int  # the second camera's tick less the first's
    boxes: np.ndarray  # [M, 2]
    strength: float  # the weight of those that one map between the two grounds explains


class Patches:
    """Each camera's boxes as shares of K patches, found by k-means on its own ground."""

    def __init__(self, pinholes: Pinholes, cameras: list[int], rng: Generator) -> None:
        self._obs, self._cameras, self._rng = pinholes.obs, cameras, rng
        self._ground = np.zeros(len(self._obs.row), complex)  # [N] in its camera's own frame
        self._patch = np.zeros(len(self._obs.row), int)  # [N] the nearest
        self._share: dict[int, csr_array] = {}  # [the camera's boxes, K]
        self._occupancy: dict[int, np.ndarray] = {}  # [ticks, K]
        self._coarse: dict[int, np.ndarray] = {}  # [ticks, 20] of neighbouring patches together
        for camera in cameras:
            self._cover(pinholes, camera)
        self.time_bin = _time_bin(list(self._occupancy.values()))

    def likeliest_pairs(self, max_lag: int) -> list[tuple[int, int]]:
        """Every two cameras, those that seem to overlap most first.

        Only this grows with the square of their number, and it is one product of small matrices
        for each lag: the correlation of `by_occupancy`, between a few large patches.
        """
        count = len(self._cameras)
        changes = np.hstack([_changes(self._coarse[c], self.time_bin) for c in self._cameras])
        reach = min(-(-max_lag // self.time_bin), len(changes) // 3)
        energy = np.zeros((count, count))
        for lag in range(reach + 1):
            strong = np.square((changes[: len(changes) - lag].T @ changes[lag:]).clip(0))
            energy = np.maximum(
                energy, np.square(strong).reshape(count, _COARSE, count, -1).sum((1, 3))
            )
        first, second = np.triu_indices(count, 1)
        order = np.argsort(-np.maximum(energy, energy.T)[first, second], kind="stable")
        return [(self._cameras[first[k]], self._cameras[second[k]]) for k in order]

    def by_occupancy(
        self, pairs: Iterable[tuple[int, int]], max_lag: int
    ) -> Iterator[PairHypothesis | None]:
        """One for each pair of cameras, from nothing but when people are where."""
        change = {c: _changes(occupancy, self.time_bin) for c, occupancy in self._occupancy.items()}
        obs, ticks = self._obs, self._obs.spread_ticks(_BOXES, self._rng.random())
        max_bins = -(-max_lag // self.time_bin)
        for first, second in pairs:
            bins, correlation = _correlate(change[first], change[second], max_bins)
            lag = int(np.clip(bins * self.time_bin, -max_lag, max_lag))
            (when_a, a), (when_b, b) = obs.at(first, ticks), obs.at(second, ticks + lag)
            i, j = equal_pairs(when_a, when_b)
            patch_a, patch_b = self._patch[a][i], self._patch[b][j]
            score = (self._share[first][a - obs.first[first, 0]] @ correlation)[i, patch_b]
            score += (self._share[second][b - obs.first[second, 0]] @ correlation.T)[j, patch_a]
            best = np.flatnonzero(mutual_best(i, j, score) & (score > 0))
            best = best[np.argsort(-score[best], kind="stable")]
            for patch in (patch_a, patch_b):
                best = best[rank_within(patch[best]) < _PAIRS_PER_PATCH]
            boxes = np.column_stack([a[i[best]], b[j[best]]])[:_PAIRS]
            yield self._verified((first, second), lag, boxes, score[best[:_PAIRS]] ** 2)

    def by_calibration(self, stated: np.ndarray) -> Iterator[PairHypothesis | None]:
        """From the boxes that lie nearest each other at their `stated` places [N], or NaN."""
        ticks, placed = self._obs.spread_ticks(_BOXES, self._rng.random()), {}
        for camera in self._cameras:
            instant, box = self._obs.at(camera, ticks)
            if (known := np.isfinite(stated[box])).any():
                placed[camera] = instant[known], box[known]
        centres = {camera: np.mean(stated[box]) for camera, (_, box) in placed.items()}
        for a, b in nearest_pairs(list(combinations(placed, 2)), centres):
            i, j = equal_pairs(placed[a][0], placed[b][0])
            boxes = np.column_stack([placed[a][1][i], placed[b][1][j]])
            gap = abs(stated[boxes[:, 0]] - stated[boxes[:, 1]])
            boxes = self._rng.permutation(boxes[mutual_best(i, j, -gap) & (gap < 3)])
            boxes = boxes[np.argsort(rank_within(self._patch[boxes[:, 0]]))[:_NEAREST_PAIRS]]
            yield self._verified((a, b), 0, boxes, np.ones(len(boxes)))

    def _verified(
        self, cameras: tuple[int, int], lag: int, boxes: np.ndarray, weight: np.ndarray
    ) -> PairHypothesis | None:
        target, source = self._ground[boxes.T]
        fit = _affine_ransac(source, target, weight, self._rng)
        if len(inliers := boxes[fit > _INLIER]) < _MIN_INLIERS:
            return None
        return PairHypothesis(cameras, lag, inliers, float(fit @ weight))

    def _cover(self, pinholes: Pinholes, camera: int) -> None:
        obs, boxes = self._obs, self._obs.of(camera)
        ground = locate(pinholes, boxes).ground
        # Few points for each visited spot, so that someone standing draws no more patches to them.
        spots, visits = np.unique((ground / _MIN_PATCH).round(), return_counts=True)
        spots = self._rng.permutation(np.repeat(spots, np.minimum(visits, 4)))[:3000] * _MIN_PATCH
        distinct = spots[np.sort(np.unique(spots, return_index=True)[1])]
        count = min(len(distinct) // 3 + 1, _PATCHES)
        with warnings.catch_warnings(action="ignore"):  # an empty patch does no harm
            centres, _ = kmeans2(to_xy(spots), to_xy(distinct[:count]), iter=4, minit="matrix")
        nearest = list(range(1, min(_NEIGHBOURS, count) + 1))
        gap, patch = map(np.asarray, KDTree(centres).query(to_xy(ground), nearest))
        width = np.maximum(0.5 * gap[:, -1:], _MIN_PATCH)
        weight = np.exp(-((gap / width) ** 2) / 2).astype(np.float32)
        weight /= weight.sum(1, keepdims=True)
        rows = np.arange(len(boxes) + 1) * patch.shape[1]
        self._share[camera] = csr_array((weight.ravel(), patch.ravel(), rows), (len(boxes), count))
        cell = (obs.tick[boxes, None] * count + patch).ravel()
        occupancy = np.bincount(cell, weight.ravel(), obs.ticks * count)
        self._occupancy[camera] = occupancy.reshape(obs.ticks, -1).astype(np.float32)
        pooled = np.eye(_COARSE, dtype=np.float32)[KDTree(centres[:_COARSE]).query(centres)[1]]
        self._coarse[camera] = self._occupancy[camera] @ pooled
        self._ground[boxes], self._patch[boxes] = ground, patch[:, 0]


def first_of_each(pairs: Sequence[tuple[int, int]], count: int = PARTNERS) -> list[tuple[int, int]]:
    """The pairs that are among the first `count` of either of their cameras, sorted."""
    ranks = rank_within(np.array(pairs, int).ravel()).reshape(-1, 2)
    return sorted(pair for pair, rank in zip(pairs, ranks.min(1), strict=True) if rank < count)


def nearest_pairs(
    pairs: Sequence[tuple[int, int]], centres: Mapping[int, complex] | np.ndarray
) -> list[tuple[int, int]]:
    """Each camera with those whose people's `centres` are nearest to its own."""
    return first_of_each(sorted(pairs, key=lambda pair: abs(centres[pair[0]] - centres[pair[1]])))


def _time_bin(occupancies: list[np.ndarray]) -> int:
    """The ticks in which walkers move a fraction of a patch. It stands in for the frame rate."""
    ticks = len(occupancies[0])
    lags = np.array([*_TIME_BINS, 100]).clip(max=max(ticks // 3, 1))
    overlap = np.zeros(len(lags))
    for occupancy in occupancies:
        seen = occupancy.sum(1) > 0
        change = (occupancy - occupancy[seen].mean(0)) * seen[:, None]
        for index, lag in enumerate(lags):
            compared = max((seen[lag:] & seen[:-lag]).sum(), 1)
            overlap[index] += np.vdot(change[lag:], change[:-lag]) / compared
    slow = overlap[:-1] - overlap[-1] > 0.8 * abs(overlap[0] - overlap[-1])
    return int(min(_TIME_BINS[max(np.cumprod(slow).sum() - 1, 0)], max(ticks // 100, 1)))


def _changes(occupancy: np.ndarray, time_bin: int) -> np.ndarray:
    """[bins, K] each patch's occupancy less its recent mean, on a common scale."""
    starts = np.arange(0, len(occupancy), time_bin)
    seen = np.add.reduceat(occupancy.any(1, keepdims=True).astype(np.float32), starts)
    occupancy = np.add.reduceat(occupancy, starts)
    total, pictures = (uniform_filter1d(x, _MEMORY, axis=0) for x in (occupancy, seen))
    change = occupancy - seen * total / np.maximum(pictures, 1e-3)
    power = (change**2).sum(0)
    return change / np.sqrt(power + 0.3 * power.mean() + 1e-3)


def _correlate(first: np.ndarray, second: np.ndarray, max_lag: int) -> tuple[int, np.ndarray]:
    """The lag in bins at which the changes [bins, K] correlate most, and the correlations [K, K].

    Unlike `check.lags.LagSearch`, this needs no geometry, and is good only to a bin.
    """
    bins = len(first)
    max_lag = min(max_lag, bins // 3)

    def at(lag: int) -> np.ndarray:
        early, late = max(-lag, 0), max(lag, 0)
        return first[early : bins - late].T @ second[late : bins - early]

    def energy(lag: int) -> float:
        strong = np.square(at(lag).clip(0))
        return float(np.vdot(strong, strong)) ** 0.5

    energies = np.array([energy(lag) for lag in range(-max_lag, max_lag + 1)])
    peak = energies.max() - np.median(energies)
    clear = energies.max() - energies[max_lag] > _CLEARLY_BETTER * peak + 0.05 * energies[max_lag]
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
