"""`raylink.sight` and `raylink.rays` for one scene."""

import math
from typing import NamedTuple

import numpy as np

from sgccca.core.batch import Batch
from sgccca.core.scale import PERSON_HEIGHT
from sgccca.methods.raylink.compiled.jit import helper, kernel
from sgccca.methods.raylink.rays import BIAS, BOX_FEATURES, GAIN, STOUTEST, TALLEST
from sgccca.methods.raylink.sight import MOST_LEAN, camera_tables, undistorted

_GAIN, _BIAS = GAIN.numpy().ravel(), BIAS.numpy().ravel()


class Rays(NamedTuple):
    """As `raylink.rays.Rays`, with one origin and one unit."""

    usable: np.ndarray
    line: np.ndarray
    body: np.ndarray
    features: np.ndarray
    information: np.ndarray
    origin: complex
    unit: float


def cast_rays(batch: Batch) -> Rays:
    centre, optics = (table.numpy()[batch.camera.numpy()] for table in camera_tables(batch.rig))
    box, ideal = (np.ascontiguousarray(b.numpy()) for b in (batch.box, undistorted(batch)))
    return Rays(*_cast(centre, optics, box, ideal))


@helper
def _sight(optics: np.ndarray, ideal: np.ndarray) -> tuple[float, ...]:
    """The ray's x and y, the slopes to head and foot, width, height, slim width and share."""
    x, y, least = (ideal[0] + ideal[2]) / 2, (ideal[1] + ideal[3]) / 2, 1e-3 * optics[12]
    wide, tall = max(ideal[2] - ideal[0], least), max(ideal[3] - ideal[1], least)
    lean = (optics[13] - x * optics[15]) / (optics[14] - y * optics[15]) * tall / wide
    lean = 0.0 if math.isnan(lean) else min(max(lean, -MOST_LEAN), MOST_LEAN) * wide
    head_slope = foot_slope = east = north = level = 0.0
    for half in (-0.5, 0.5):  # the head, and then the foot, whose ray stays
        u, v = x + half * lean, y + half * tall
        east = optics[0] * u + optics[1] * v + optics[2]
        north = optics[3] * u + optics[4] * v + optics[5]
        level = max(math.hypot(east, north), 1e-4)
        head_slope, foot_slope = foot_slope, (optics[6] * u + optics[7] * v + optics[8]) / level
    width, height = wide * optics[17] / level, tall * optics[17] / level
    slim, share = width * (1 - abs(lean) / (2 * wide)), tall / optics[12]
    return east / level, north / level, head_slope, foot_slope, width, height, slim, share


@helper
def _margin(optics: np.ndarray, box: np.ndarray, share: float, edge: int) -> float:
    return (optics[9 + edge] - box[edge]) * (-8 if edge < 2 else 8) / (share * optics[12])


@helper
def _cut(optics: np.ndarray, box: np.ndarray, share: float, edge: int) -> float:
    return min(max(1.2 - abs(_margin(optics, box, share, edge)), 0.0), 1.0)


@helper
def _scene_unit(log_stature: np.ndarray, trust: np.ndarray) -> float:
    weight = trust / (0.1 + (log_stature - (trust * log_stature).sum() / trust.sum()) ** 2)
    return math.exp((weight * log_stature).sum() / weight.sum()) / PERSON_HEIGHT


@kernel("(c16[::1], f4[:, ::1], f4[:, ::1], f4[:, ::1])")
def _cast(centres: np.ndarray, tables: np.ndarray, boxes: np.ndarray, ideal: np.ndarray) -> tuple:
    count = len(boxes)
    uprights, reaches, stature, trust = np.empty((4, count))
    for n in range(count):
        optics, box = tables[n], boxes[n]
        _, _, head_slope, foot_slope, _, height, slim, share = _sight(optics, ideal[n])
        top, bottom = _cut(optics, box, share, 1), _cut(optics, box, share, 3)
        uprights[n] = height * math.sqrt(min(max(1 + foot_slope * head_slope, 1), 3))
        missing = min(max(1 - STOUTEST * uprights[n] / slim, 0), 0.7) * (1 - top) + 0.12 * bottom
        reaches[n] = (1 - missing) * optics[16] / max(missing * head_slope - foot_slope, 1e-6)
        stature[n] = math.log(min(uprights[n] * reaches[n] / (1 - missing), 3 * optics[16]))
        trust[n] = (1 - missing) ** 2 * (1 - 0.8 * bottom) * (1 - 0.7 * top) * optics[20]
    unit, usable = _scene_unit(stature, trust), np.empty(count, np.bool_)

    line, body = np.empty((5, count), np.float32), np.empty((6, count), np.float32)
    features = np.empty((BOX_FEATURES, count), np.float32)
    information = np.empty((6, count), np.float32)
    for n in range(count):
        optics, box = tables[n], boxes[n]
        ray_x, ray_y, head_slope, foot_slope, width, height, _, share = _sight(optics, ideal[n])
        camera_height, bottom = optics[16] / unit, _cut(optics, box, share, 3)
        side = _cut(optics, box, share, 0) - _cut(optics, box, share, 2)
        foot_range = min(camera_height / max(-foot_slope, 1e-6), TALLEST / uprights[n])
        reach = min(reaches[n] / unit, foot_range)
        spread = 0.15 + reach * (0.08 / camera_height + 0.1 * bottom) + 0.7 * (foot_range - reach)
        camera = (centres[n] - centres[0]) / unit
        x, y = camera.real + reach * ray_x, camera.imag + reach * ray_y

        usable[n] = (foot_slope < -1e-6 or optics[19] > 0) and box[3] > box[1]
        for k, value in enumerate((x, y, ray_x, ray_y, spread)):
            line[k, n] = value
        slopes = reach, camera_height, head_slope, foot_slope
        for k, value in enumerate((*slopes, width, side * optics[18])):
            body[k, n] = value
        sizes = reach, camera_height, height * reach, width * reach, spread, share
        for k, value in enumerate((*sizes, foot_range / reach)):
            features[k, n] = math.log(value) * _GAIN[k] + _BIAS[k]
        margins = _margin(optics, box, share, 1), _margin(optics, box, share, 3)
        for k, value in enumerate((*margins, abs(side), np.float64(optics[19]))):
            features[len(_GAIN) + k, n] = min(max(value, -1.5), 1.5)

        across = (0.12 + 0.1 * abs(side)) ** -2
        excess = min(spread, 5) ** -2 - across
        xx, yy, xy = across + excess * ray_x**2, across + excess * ray_y**2, excess * ray_x * ray_y
        for k, value in enumerate((xx, yy, xy, xx * x + xy * y, xy * x + yy * y, 1.0)):
            information[k, n] = value
    return usable, line, body, features, information, centres[0], unit
