"""What `raylink.confidence` measures of each box's group, and where the group stands."""

import math

import numpy as np

from sgccca.methods.raylink.compiled.jit import helper, kernel


@kernel("(i8[:, ::1], f4[::1], i8[::1])")
def doubts(pairs: np.ndarray, logits: np.ndarray, cluster: np.ndarray) -> np.ndarray:
    """[N, 7] the input of `Confidence`."""
    boxes = len(cluster)
    within, without, links, sizes = np.zeros((4, boxes))
    for pair, logit in enumerate(logits):
        ends = cluster[pairs[0, pair]], cluster[pairs[1, pair]]
        inside = ends[0] == ends[1]
        doubt = np.logaddexp(0.0, -logit if inside else logit)
        for group in ends:
            (within if inside else without)[group] += doubt
            links[group] += inside
    for group in cluster:
        sizes[group] += 1
    usual, rows = 0.0, np.empty((boxes, 7), np.float32)
    for group in cluster:
        usual += min((within[group] + without[group]) / sizes[group], 1) / boxes
    for box, group in enumerate(cluster):
        size, objections = sizes[group], (within[group], without[group])
        counts = size * (size - 1) - links[group] + 1, size, links[group] + 1
        for k, value in enumerate((*objections, sum(objections) / size, usual, *counts)):
            rows[box, k] = math.log(value + 1e-3) / 2
    return rows


@helper
def locate(information: np.ndarray) -> tuple[float, float]:
    xx, yy, xy, x, y, _ = information
    determinant = max(xx * yy - xy**2, 1e-6)
    return (yy * x - xy * y) / determinant, (xx * y - xy * x) / determinant


@kernel("(f4[:, ::1], b1[::1], i8[::1], c16, f8)")
def positions(
    information: np.ndarray, usable: np.ndarray, cluster: np.ndarray, origin: complex, unit: float
) -> np.ndarray:
    """[N, 2] in the rig's metres."""
    groups, found = np.zeros((len(cluster), 6)), np.full((len(cluster), 2), np.nan)
    for box, group in enumerate(cluster):
        for k in range(6):
            groups[group, k] += information[k, box]
    for box, group in enumerate(cluster):
        if usable[box]:
            east, north = locate(groups[group])
            found[box, 0], found[box, 1] = origin.real + unit * east, origin.imag + unit * north
    return found
