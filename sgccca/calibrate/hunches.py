"""Boxes of two cameras that may show the same people, and so may link the cameras."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.random import Generator

from sgccca.calibrate.coincidence import Patches, changes, correlate, likely_pairs
from sgccca.calibrate.consensus import affine_inliers
from sgccca.calibrate.indexing import mutual_best, rank_within, simultaneous
from sgccca.calibrate.sightings import Sightings

_BOXES = 2000  # a camera, in the sampled instants
_INLIER, _LEAST_INLIERS = 0.3, 12
_NEAREST_PAIRS = 300


@dataclass(frozen=True, eq=False)
class Hunch:
    cameras: tuple[int, int]
    lag: int  # the second camera's tick less the first's
    boxes: np.ndarray  # [M, 2]
    strength: float  # the weight of those that one map between the two grounds explains


def from_coincidence(
    sightings: Sightings, covers: dict[int, Patches], beat: int, reach: int, rng: Generator
) -> Iterator[Hunch | None]:
    """One for each pair of cameras, from nothing but when people are where."""
    change = {camera: changes(patches, beat) for camera, patches in covers.items()}
    ticks = sightings.spread_ticks(_BOXES, rng.random())
    for a, b in combinations(covers, 2):
        beats, correlation = correlate(change[a], change[b], -(-reach // beat))
        lag = int(np.clip(beats * beat, -reach, reach))
        boxes, score = likely_pairs(sightings, covers[a], covers[b], correlation, ticks, lag)
        yield _sifted(covers, (a, b), lag, boxes, score**2, rng)


def from_calibration(
    sightings: Sightings, covers: dict[int, Patches], stated: np.ndarray, rng: Generator
) -> Iterator[Hunch | None]:
    """From the boxes that lie nearest each other at their `stated` places [N], NaN if unknown."""
    ticks = sightings.spread_ticks(_BOXES, rng.random())
    placed = {}
    for camera in covers:
        instant, box = sightings.at(camera, ticks)
        if (known := np.isfinite(stated[box])).any():
            placed[camera] = instant[known], box[known]
    for a, b in combinations(placed, 2):
        i, j = simultaneous(placed[a][0], placed[b][0])
        boxes = np.column_stack([placed[a][1][i], placed[b][1][j]])
        gap = abs(stated[boxes[:, 0]] - stated[boxes[:, 1]])
        boxes = rng.permutation(boxes[mutual_best(i, j, -gap) & (gap < 3)])
        rank = rank_within(covers[a].nearest[boxes[:, 0] - covers[a].first_box])
        boxes = boxes[np.argsort(rank)[:_NEAREST_PAIRS]]
        yield _sifted(covers, (a, b), 0, boxes, np.ones(len(boxes)), rng)


def _sifted(
    covers: dict[int, Patches],
    cameras: tuple[int, int],
    lag: int,
    boxes: np.ndarray,
    weight: np.ndarray,
    rng: Generator,
) -> Hunch | None:
    target, source = (
        covers[camera].ground[own - covers[camera].first_box]
        for camera, own in zip(cameras, boxes.T, strict=True)
    )
    fit = affine_inliers(source, target, weight, rng)
    inliers = boxes[fit > _INLIER]
    if len(inliers) < _LEAST_INLIERS:
        return None
    return Hunch(cameras, lag, inliers, float(fit @ weight))
