"""`raylink.features` for one scene."""

import numpy as np

from sgccca.methods.raylink.compiled.jit import helper, kernel
from sgccca.methods.raylink.features import GAINS

_MEASURES = len(GAINS)


@helper
def on_ray(line: np.ndarray, box: int, east: float, north: float) -> tuple[float, float]:
    """A step on the ground, as along and across the box's ray."""
    return east * line[2, box] + north * line[3, box], north * line[2, box] - east * line[3, box]


@helper
def _spring(
    line: np.ndarray, body: np.ndarray, a: int, b: int, by_heads: bool
) -> tuple[float, float, float]:
    """How stiffly box a resists a slide along its ray, its head's slope, and how hard b pulls."""
    slope = min(max(body[2, a], -3.0), 3.0) if by_heads else 0.0
    stiffness = (0.002 / line[4, a] if by_heads else 0.04 / line[4, a] ** 2) + 1.0001
    along, _ = on_ray(line, a, line[0, b] - line[0, a], line[1, b] - line[1, a])
    rise = body[1, b] + body[2, b] * body[0, b] - body[1, a] - body[2, a] * body[0, a]
    return stiffness + slope**2, slope, along + slope * rise


@kernel("(f4[:, ::1], f4[:, ::1], i8[:, ::1], f8[:, ::1])")
def describe_ends(
    line: np.ndarray, body: np.ndarray, pairs: np.ndarray, standing: np.ndarray
) -> np.ndarray:
    """[2, E, measures] before their gains."""
    ends = np.empty((2, pairs.shape[1], _MEASURES), np.float32)
    for pair in range(pairs.shape[1]):
        distance, _, _, usual, count, offset_east, offset_north = standing[pair]
        for end, sign in enumerate((1, -1)):
            a, b, row = pairs[end, pair], pairs[1 - end, pair], ends[end, pair]
            reach, camera_height, head_slope, foot_slope, width, side = body[:, a]
            along, across = on_ray(line, a, line[0, b] - line[0, a], line[1, b] - line[1, a])
            unshifted, gap = on_ray(line, a, sign * offset_east, sign * offset_north)
            cosine, sine = on_ray(line, a, line[2, b], line[3, b])
            row[0], row[1], row[2], row[3] = (
                distance,
                distance - standing[pair, 1 + end],
                usual,
                count,
            )
            row[4], row[5], row[6], row[7] = unshifted, abs(gap), along, abs(across)
            row[8], row[9], row[10] = across * side, cosine, abs(sine)

            for k in range(2):  # by the feet, then by the heads
                own, slope, pull = _spring(line, body, a, b, k == 1)
                other, other_slope, other_pull = _spring(line, body, b, a, k == 1)
                shared = cosine + slope * other_slope
                slide = (other * pull + shared * other_pull) / (own * other - shared**2)
                other_slide = (own * other_pull + shared * pull) / (own * other - shared**2)
                met = max(reach + slide, 0.2)
                row[11 + k], row[13 + k] = slide / line[4, a], abs(across + other_slide * sine)
                row[15 + k] = camera_height + head_slope * met
                row[18 + k], row[20 + k] = camera_height + foot_slope * met, width * met
        rise = ends[0, pair, 15] - ends[1, pair, 15]
        ends[0, pair, 17], ends[1, pair, 17] = rise, -rise
    return ends
