"""What `raylink.confidence` measures of each box's group, and where the group stands."""

import math

import numpy as np

from sgccca.methods.raylink.compiled.jit import helper, kernel
from sgccca.methods.raylink.positions import in_rig_metres, mean_and_covariance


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


_in_rig_metres, _mean_and_covariance = helper(in_rig_metres), helper(mean_and_covariance)


@kernel("(f4[:, ::1], b1[::1], i8[::1], c16, f8)")
def positions(
    information: np.ndarray, usable: np.ndarray, cluster: np.ndarray, origin: complex, unit: float
) -> tuple[np.ndarray, np.ndarray]:
    """[N, 5] each box's information, and [N, 6] its group's mean and covariance."""
    boxes, groups = np.zeros((2, len(cluster), 5))
    moments = np.empty((len(cluster), 6))
    for box, group in enumerate(cluster):
        if usable[box]:
            xx, yy, xy, x, y, _ = information[:, box]
            own = _in_rig_metres(xx, yy, xy, x, y, origin.real, origin.imag, unit)
            for k, value in enumerate(own):
                boxes[box, k] = value
                groups[group, k] += value
    for box, group in enumerate(cluster):
        xx, yy, xy, x, y = groups[group]
        for k, value in enumerate(_mean_and_covariance(xx, yy, xy, x, y)):
            moments[box, k] = value
    return boxes, moments
