"""Maps between two cameras' grounds, from pairs of points of which most may be wrong.

Points are complex numbers, so that an affine map is z -> a z + b conj(z) + c.
"""

import numpy as np
from numpy.random import Generator

_TRIALS = 400
_MOST_STRETCH = 0.7  # |b| / |a|: one axis may be 5.7 times as long as the other
_SCALES = (0.35, 2.8)


def affine_inliers(
    source: np.ndarray, target: np.ndarray, weight: np.ndarray, rng: Generator
) -> np.ndarray:
    """[M] from 0 to 1: how well each pair fits the map that most pairs agree on (RANSAC).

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
        possible = (stretch < _MOST_STRETCH * turn) & (turn > _SCALES[0]) & (turn < _SCALES[1])
        if not possible.any():
            return np.zeros(len(source))
        maps = maps[possible]
        gap = maps @ terms.T - target
        fit = (1 + (gap.real**2 + gap.imag**2) / (2 * tolerance**2 * abs(maps[:, :1]))) ** -2
        best = np.argsort(-fit @ weight, kind="stable")[:kept]
        fit = fit[best]
        maps = np.concatenate([maps[best], _fit(terms[None], target[None], fit**2 * weight)])
    return fit[0]


def rigid_motion(source: np.ndarray, target: np.ndarray) -> tuple[float, np.ndarray]:
    """The turn, and then the step [2], that bring `source` nearest to `target`."""
    turn = float(np.angle(np.vdot(source - source.mean(), target - target.mean())))
    step = target.mean() - np.exp(1j * turn) * source.mean()
    return turn, np.array([step.real, step.imag])


def _fit(terms: np.ndarray, target: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """[T, 3] least squares, leaning to no stretch where the points lie on a line."""
    weighted = (terms.conj() * weight[..., None]).transpose(0, 2, 1)
    normal = weighted @ terms + np.diag([1e-6, 0.3, 1e-9])
    return np.linalg.solve(normal, weighted @ target[..., None])[..., 0]
