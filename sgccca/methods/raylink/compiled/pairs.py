"""`raylink.pairs` for one scene."""

import math

import numpy as np

from sgccca.methods.raylink.compiled.jit import helper, kernel
from sgccca.methods.raylink.pairs import DOUBT, GATE, SLACK


@helper
def _mahalanobis(line: np.ndarray, a: int, b: int) -> float:
    """Infinite for boxes whose discs do not overlap."""
    x, y, ray_x, ray_y, spread = 0, 1, 2, 3, 4
    east, north = line[x, b] - line[x, a], line[y, b] - line[y, a]
    if not east**2 + north**2 < (1.5 * (line[spread, a] + line[spread, b]) + 3) ** 2:
        return math.inf
    xx, yy, xy = 2 * SLACK**2, 2 * SLACK**2, 0.0
    for box in (a, b):
        along_x, along_y = (
            line[spread, box] * line[ray_x, box],
            line[spread, box] * line[ray_y, box],
        )
        xx, yy, xy = xx + along_x**2, yy + along_y**2, xy + along_x * along_y
    form = yy * east**2 + xx * north**2 - 2 * xy * east * north
    return math.sqrt(abs(form / (xx * yy - xy**2)))


@kernel("(i8[::1], b1[::1], f4[:, ::1])")
def plausible_pairs(
    slot: np.ndarray, usable: np.ndarray, line: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """[2, E] sorted pairs, and [E, 7] how they stand among their rivals."""
    boxes, slots = len(slot), slot[-1] + 1
    best, near = np.full((boxes, slots), np.inf), []
    for a in range(boxes):
        for b in range(a + 1, boxes):
            if slot[a] != slot[b] and usable[a] and usable[b]:
                distance = _mahalanobis(line, a, b)
                if distance < GATE:
                    near.append((a, b, distance, line[0, b] - line[0, a], line[1, b] - line[1, a]))
                    best[a, slot[b]] = min(best[a, slot[b]], distance)
                    best[b, slot[a]] = min(best[b, slot[a]], distance)

    votes = np.zeros((slots, slots, 4))
    for a, b, distance, east, north in near:
        if distance == min(best[a, slot[b]], best[b, slot[a]]):
            for k, vote in enumerate((distance, np.float64(east), np.float64(north), 1.0)):
                votes[slot[a], slot[b], k] += vote

    pairs, standing, kept = np.empty((2, len(near)), np.int64), np.empty((len(near), 7)), 0
    for a, b, distance, east, north in near:
        first, second = best[a, slot[b]], best[b, slot[a]]
        mutual, (total, sum_east, sum_north, count) = (
            distance == min(first, second),
            votes[slot[a], slot[b]],
        )
        share = 1 / (count - mutual + 1.5)
        usual = (total - mutual * distance + 1.5 * DOUBT) * share
        if mutual or distance < min(4.5 * usual, max(first, second) + 1.4 * usual) + 0.5:
            offset = (
                east - (sum_east - mutual * east) * share,
                north - (sum_north - mutual * north) * share,
            )
            pairs[0, kept], pairs[1, kept] = a, b
            for k, value in enumerate((distance, first, second, usual, count - mutual, *offset)):
                standing[kept, k] = value
            kept += 1
    return pairs[:, :kept].copy(), standing[:kept]
