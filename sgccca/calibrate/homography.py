"""A homography through pairs of points, of which some may be wrong."""

import math
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.optimize import least_squares

_TRIALS = 2000
_SHORTEST = 1e-12  # in any unit, points that lie closer together than this are one


@dataclass(frozen=True, eq=False)
class HomographyFit:
    homography: np.ndarray  # [3, 3] image -> ground
    inlier: np.ndarray  # [N]
    ground_error: np.ndarray  # [N]
    pixel_error: np.ndarray  # [N]


def fit_homography(
    pixels: np.ndarray, ground: np.ndarray, tolerance: float
) -> HomographyFit | None:
    """To the [N, 2] points that it misses by under `tolerance` pixels; None if those are few."""
    # In map coordinates the fit would lose its digits; both planes are centred and scaled first.
    to_picture, to_plan = _normaliser(pixels), _normaliser(ground)
    seen, plan = _apply(to_picture, pixels), _apply(to_plan, ground)
    to_image, inlier = _consensus(plan, seen, tolerance * to_picture[0, 0])
    if inlier.sum() < max(min(len(pixels), 5), len(pixels) / 2):
        return None
    homography = np.linalg.inv(to_plan) @ np.linalg.inv(to_image) @ to_picture
    return HomographyFit(
        homography,
        inlier,
        np.nan_to_num(np.linalg.norm(_apply(homography, pixels) - ground, axis=1)),
        np.nan_to_num(_misses(to_image, plan, seen) / to_picture[0, 0]),
    )


def collinear(points: np.ndarray, thinnest: float) -> bool:
    """Whether all the distinct points but one, at most, lie on a line."""
    points = np.unique(points, axis=0)
    if len(points) < 4:
        return True
    # One point may be a slip that lies far off, so the line is sought without each in turn.
    rests = (np.delete(points, left_out, 0) for left_out in range(len(points)))
    spreads = [np.linalg.svd(rest - rest.mean(0), compute_uv=False) for rest in rests]
    breadth, length = min(s[1] for s in spreads), min(s[0] for s in spreads)
    return bool(breadth <= thinnest * length or length < _SHORTEST)


def _consensus(
    plan: np.ndarray, seen: np.ndarray, tolerance: float
) -> tuple[np.ndarray, np.ndarray]:
    """The ground-to-image map and its inliers: MSAC (Torr and Zisserman 2000), then a polish."""
    if math.comb(len(plan), 4) <= _TRIALS:
        fours = np.array(list(combinations(range(len(plan)), 4)))
    else:
        fours = np.random.default_rng(0).random((_TRIALS, len(plan))).argsort(1)[:, :4]
    trials = _direct_linear(plan[fours], seen[fours])
    depth = (trials[:, 2:, :2] * plan[fours]).sum(2) + trials[:, 2:, 2]
    in_front = depth.min(1) * depth.max(1) > 1e-12  # no camera sees both sides of its horizon
    if not in_front.any():
        return np.eye(3), np.zeros(len(plan), dtype=bool)
    trials = trials[in_front]
    best = trials[np.square(np.fmin(_misses(trials, plan, seen), tolerance)).sum(1).argmin()]

    def residuals(entries: np.ndarray, kept: np.ndarray) -> np.ndarray:
        gaps = _apply(entries.reshape(3, 3), plan[kept]) - seen[kept]
        return np.append(gaps, entries @ entries - 1)

    for widening in (2, 1, 1):  # four points alone extrapolate badly, so the first net is wide
        inlier = _misses(best, plan, seen) < widening * tolerance
        best = least_squares(residuals, best.ravel(), args=(inlier,)).x.reshape(3, 3)
    return best, inlier


def _direct_linear(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """[T, 3, 3] through points [T, 4, 2] (Hartley and Zisserman, Algorithm 4.1)."""
    lifted = np.concatenate([source, np.ones_like(source[..., :1])], -1)
    zero = np.zeros_like(lifted)
    across = np.concatenate([lifted, zero, -target[..., :1] * lifted], -1)
    down = np.concatenate([zero, lifted, -target[..., 1:] * lifted], -1)
    return np.linalg.svd(np.concatenate([across, down], 1))[2][:, -1].reshape(-1, 3, 3)


def _normaliser(points: np.ndarray) -> np.ndarray:
    centre = np.median(points, axis=0)
    scale = 1 / np.linalg.norm(np.unique(points, axis=0) - centre, axis=1).mean()
    return np.array([[scale, 0, -scale * centre[0]], [0, scale, -scale * centre[1]], [0, 0, 1]])


def _apply(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    mapped = np.column_stack([points, np.ones(len(points))]) @ matrix.swapaxes(-1, -2)
    with np.errstate(all="ignore"):
        return mapped[..., :2] / mapped[..., 2:]


def _misses(to_image: np.ndarray, plan: np.ndarray, seen: np.ndarray) -> np.ndarray:
    return np.linalg.norm(_apply(to_image, plan) - seen, axis=-1)
