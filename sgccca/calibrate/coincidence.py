"""First guesses at who is who, from places in two pictures that fill and empty together.

Each camera's ground is covered with patches. The correlation over time between two cameras'
patches needs no relative pose, and is strongest at their true offset. Only changes are
correlated, so people who stand still, and places that are always busy, count for nothing.
"""

import warnings
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.cluster.vq import kmeans2
from scipy.ndimage import uniform_filter1d
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from sgccca.calibrate.indexing import mutual_best, rank_within, simultaneous
from sgccca.calibrate.locate import locate
from sgccca.calibrate.pinholes import Pinholes
from sgccca.calibrate.sightings import Sightings

_PATCHES = 96
_NEIGHBOURS = 4
_PAIRS, _PAIRS_PER_PATCH = 240, 6
_SMALLEST_PATCH = 0.3  # metres
_MEMORY = 21  # beats over which a patch's usual occupancy is taken
_BEATS = (1, 2, 3, 4, 6, 8, 12, 16, 24)
_CLEARLY_BETTER = 0.15  # share of the peak by which an offset must beat none


@dataclass(frozen=True, eq=False)
class Patches:
    """One camera's boxes as shares of the patches around them."""

    camera: int
    first_box: int
    share: csr_array  # [boxes, K]
    nearest: np.ndarray  # [boxes]
    ground: np.ndarray  # [boxes] complex, in the camera's own frame
    occupancy: np.ndarray  # [ticks, K]


def cover(sightings: Sightings, pinholes: Pinholes, camera: int, rng: Generator) -> Patches:
    boxes = sightings.of(camera)
    ground = locate(sightings, pinholes, boxes).ground
    # One point for each visited spot, so that someone standing draws no more patches to them.
    spots, visits = np.unique((ground / _SMALLEST_PATCH).round(), return_counts=True)
    spots = rng.permutation(np.repeat(spots, np.minimum(visits, 4)))[:3000] * _SMALLEST_PATCH
    distinct = spots[np.sort(np.unique(spots, return_index=True)[1])]
    start = distinct[: min(len(distinct) // 3 + 1, _PATCHES)]
    with warnings.catch_warnings(action="ignore"):  # an empty patch does no harm
        centres, _ = kmeans2(_planar(spots), _planar(start), iter=4, minit="matrix")
    nearest = list(range(1, min(_NEIGHBOURS, len(centres)) + 1))
    gap, patch = map(np.asarray, KDTree(centres).query(_planar(ground), nearest))
    width = np.maximum(0.5 * gap[:, -1:], _SMALLEST_PATCH)
    weight = np.exp(-((gap / width) ** 2) / 2).astype(np.float32)
    weight /= weight.sum(1, keepdims=True)
    rows = np.arange(len(boxes) + 1) * patch.shape[1]
    share = csr_array((weight.ravel(), patch.ravel(), rows), (len(boxes), len(centres)))
    cell = (sightings.tick[boxes, None] * len(centres) + patch).ravel()
    occupancy = np.bincount(cell, weight.ravel(), sightings.ticks * len(centres))
    occupancy = occupancy.reshape(sightings.ticks, -1).astype(np.float32)
    return Patches(camera, boxes[0], share, patch[:, 0], ground, occupancy)


def beat_length(covers: list[Patches]) -> int:
    """The ticks in which walkers move a fraction of a patch. It stands in for the frame rate."""
    ticks = len(covers[0].occupancy)
    lags = np.array([*_BEATS, 100]).clip(max=max(ticks // 3, 1))
    alike = np.zeros(len(lags))
    for patches in covers:
        seen = patches.occupancy.sum(1) > 0
        change = (patches.occupancy - patches.occupancy[seen].mean(0)) * seen[:, None]
        for index, lag in enumerate(lags):
            compared = max((seen[lag:] & seen[:-lag]).sum(), 1)
            alike[index] += np.vdot(change[lag:], change[:-lag]) / compared
    slow = alike[:-1] - alike[-1] > 0.8 * abs(alike[0] - alike[-1])
    return int(min(_BEATS[max(np.cumprod(slow).sum() - 1, 0)], max(ticks // 100, 1)))


def changes(patches: Patches, beat: int) -> np.ndarray:
    """[beats, K] each patch's occupancy less its recent mean, on a common scale."""
    starts = np.arange(0, len(patches.occupancy), beat)
    occupancy = np.add.reduceat(patches.occupancy, starts)
    seen = np.add.reduceat(patches.occupancy.any(1, keepdims=True).astype(np.float32), starts)
    usual, pictures = (uniform_filter1d(x, _MEMORY, axis=0) for x in (occupancy, seen))
    change = occupancy - seen * usual / np.maximum(pictures, 1e-3)
    power = (change**2).sum(0)
    return change / np.sqrt(power + 0.3 * power.mean() + 1e-3)


def correlate(first: np.ndarray, second: np.ndarray, reach: int) -> tuple[int, np.ndarray]:
    """The lag in beats, up to `reach`, at which patches correlate most, and those correlations."""
    beats = len(first)
    reach = min(reach, beats // 3)

    def at(lag: int) -> np.ndarray:
        early, late = max(-lag, 0), max(lag, 0)
        return first[early : beats - late].T @ second[late : beats - early]

    def energy(lag: int) -> float:
        strong = np.square(at(lag).clip(0))
        return float(np.vdot(strong, strong)) ** 0.5

    energies = np.array([energy(lag) for lag in range(-reach, reach + 1)])
    peak = energies.max() - np.median(energies)
    clear = energies.max() - energies[reach] > _CLEARLY_BETTER * peak + 0.05 * energies[reach]
    lag = int(energies.argmax()) - reach if clear else 0
    return lag, at(lag)


def likely_pairs(
    sightings: Sightings,
    first: Patches,
    second: Patches,
    correlation: np.ndarray,
    ticks: np.ndarray,
    lag: int,
) -> tuple[np.ndarray, np.ndarray]:
    """[M, 2] simultaneous boxes whose patches correlate best, a few a patch, and [M] how well."""
    when_a, a = sightings.at(first.camera, ticks)
    when_b, b = sightings.at(second.camera, ticks + lag)
    own_a, own_b = a - first.first_box, b - second.first_box
    i, j = simultaneous(when_a, when_b)
    patch_a, patch_b = first.nearest[own_a][i], second.nearest[own_b][j]
    score = (first.share[own_a] @ correlation)[i, patch_b]
    score += (second.share[own_b] @ correlation.T)[j, patch_a]
    best = np.flatnonzero(mutual_best(i, j, score) & (score > 0))
    best = best[np.argsort(-score[best], kind="stable")]
    for patch in (patch_a, patch_b):
        best = best[rank_within(patch[best]) < _PAIRS_PER_PATCH]
    best = best[:_PAIRS]
    return np.column_stack([a[i[best]], b[j[best]]]), score[best]


def _planar(points: np.ndarray) -> np.ndarray:
    return np.column_stack([points.real, points.imag])
