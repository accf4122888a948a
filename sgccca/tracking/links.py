"""Step 1: within each camera, which box continues which.

A link's gain is the log-likelihood of the step in centre, top, bottom and width, in units of the
box's height, under a Student-t distribution. Its scale is learnt from the camera's own links.
"""

import math

import numpy as np

from sgccca.ops.compiled_assignment import assign, margin
from sgccca.tracking.records import NONE, ROUNDING, Settings
from sgccca.utils.jit import helper, kernel

CAMERA = np.dtype(
    [
        ("time", "f8"),  # of its last picture with a box
        ("interval", "f8"),  # seconds between its pictures
        ("scale", "f8", 4),  # of the variances that `_variance` expects
        ("links", "f8"),  # how many have gone into the two shares below
        ("kept_id", "f8"),  # the share of its links that keep their local id
        ("shared_id", "f8"),  # and the same for boxes that were not linked
    ],
    align=True,
)

_FREEDOM = 4.0  # of the Student-t distribution
_JITTER = 0.03  # box heights
_SPEED = np.array([0.5, 0.2, 0.2, 0.15])  # box heights a second, in each of the four measures
_LEAST_SCALE = 0.1
_MEMORY = 200  # links
_SMOOTHING = 0.4  # seconds, of the velocity
_MOST_ID_GAIN = 4.0


def new_cameras(count: int) -> np.ndarray:
    cameras = np.zeros(count, CAMERA)
    cameras["time"], cameras["interval"], cameras["scale"] = -np.inf, np.inf, 1
    cameras["links"], cameras["kept_id"], cameras["shared_id"] = 5, 0.8, 0.1
    return cameras


@kernel
def link(boxes: np.ndarray, start: int, cameras: np.ndarray, settings: Settings) -> None:
    """Fill `previous`, `next` and `strength` for the pictures from `boxes[start]` on."""
    waiting = np.empty(len(boxes), np.int64)  # the boxes that nothing continues yet
    count = 0
    for box in range(start):
        if boxes[box]["next"] == 0:
            waiting[count], count = box, count + 1
    candidates = np.empty(len(boxes), np.int64)
    while start < len(boxes):
        first, stop = boxes[start], start
        while stop < len(boxes) and _same_picture(boxes[stop], first):
            stop += 1
        camera, now = cameras[first["camera"]], first["time"]
        # It shrinks at once and grows slowly, so that a gap is not taken for the camera's rate.
        camera["interval"] = min(now - camera["time"], 1.1 * camera["interval"])
        camera["time"] = now
        gap = min(max(settings.link_gap, 2.5 * camera["interval"]), settings.max_absence) + ROUNDING
        found = kept = 0
        for box in waiting[:count]:
            age = now - boxes[box]["time"]
            if boxes[box]["next"] == 0 and age <= settings.max_absence + ROUNDING:
                waiting[kept], kept = box, kept + 1
                recent = age <= gap or boxes[box]["local_id"] >= 0
                if boxes[box]["camera"] == first["camera"] and recent:
                    candidates[found], found = box, found + 1
        _link_picture(boxes, start, stop, candidates[:found], camera, gap, settings)
        for box in range(start, stop):
            boxes[box]["interval"] = camera["interval"]
            waiting[kept], kept = box, kept + 1
        start, count = stop, kept


@helper
def _same_picture(a: np.void, b: np.void) -> bool:
    return a["frame"] == b["frame"] and a["camera"] == b["camera"]


@helper
def _link_picture(
    boxes: np.ndarray,
    start: int,
    stop: int,
    candidates: np.ndarray,
    camera: np.void,
    gap: float,
    settings: Settings,
) -> None:
    gain, step = np.zeros((stop - start, len(candidates))), np.empty(4)
    kept, shared = camera["kept_id"], camera["shared_id"]
    same_id = min(math.log((kept + 0.01) / (shared + 0.01)), _MOST_ID_GAIN)
    other_id = max(math.log((1.01 - kept) / (1.01 - shared)), -_MOST_ID_GAIN)
    for column in range(len(candidates)):
        old = boxes[candidates[column]]
        elapsed, volume = boxes[start]["time"] - old["time"], 1.0
        for k in range(4):
            volume *= camera["scale"][k] * _variance(k, elapsed)
        prior = -0.5 * math.log(volume)
        for row in range(stop - start):
            new = boxes[start + row]
            has_ids = min(new["local_id"], old["local_id"]) >= 0
            if elapsed <= gap or (has_ids and new["local_id"] == old["local_id"]):
                distance = _squared_step(old, new, camera, step)
                gain[row, column] = prior - (_FREEDOM + 4) / 2 * math.log1p(distance / _FREEDOM)
                gain[row, column] -= settings.score_change_cost * abs(new["real"] - old["real"])
                if has_ids:
                    gain[row, column] += same_id if new["local_id"] == old["local_id"] else other_id

    match = assign(gain)
    for row in range(stop - start):
        if match[row] != NONE:
            new, old = boxes[start + row], boxes[candidates[match[row]]]
            new["previous"] = old["next"] = start + row - candidates[match[row]]
            new["strength"] = margin(gain, match, row)
            elapsed = new["time"] - old["time"]
            share = 1 - math.exp(-elapsed / _SMOOTHING)
            for axis in range(2):
                moved = _centre(new, axis) - _centre(old, axis)
                surprise = moved / elapsed - old["velocity"][axis]
                new["velocity"][axis] = old["velocity"][axis] + share * surprise
            rival = boxes[candidates[(match[row] + 1) % len(candidates)]]
            _learn(camera, old, new, rival, step)


@helper
def _learn(camera: np.void, old: np.void, new: np.void, rival: np.void, step: np.ndarray) -> None:
    """One step of the EM algorithm for the Student-t scale, and of the local ids' record."""
    camera["links"] = min(camera["links"] + 1, _MEMORY)
    rate = 1 / camera["links"]
    weight = (_FREEDOM + 4) / (_FREEDOM + _squared_step(old, new, camera, step))
    for k in range(4):
        scale = camera["scale"][k] * (1 + rate * (weight * step[k] - 1))
        camera["scale"][k] = max(scale, _LEAST_SCALE)
    if min(new["local_id"], old["local_id"]) >= 0:
        camera["kept_id"] += rate * ((new["local_id"] == old["local_id"]) - camera["kept_id"])
        if rival["local_id"] >= 0 and rival["next"] != old["next"]:
            alike = new["local_id"] == rival["local_id"]
            camera["shared_id"] += rate * (alike - camera["shared_id"])


@helper
def _squared_step(old: np.void, new: np.void, camera: np.void, step: np.ndarray) -> float:
    """The squared Mahalanobis distance from the predicted box. `step` gets its four terms."""
    a, b, elapsed = old["corners"], new["corners"], new["time"] - old["time"]
    step[0] = _centre(new, 0) - _centre(old, 0) - elapsed * old["velocity"][0]
    step[1] = b[1] - a[1] - elapsed * old["velocity"][1]
    step[2] = b[3] - a[3] - elapsed * old["velocity"][1]
    step[3] = (b[2] - b[0]) - (a[2] - a[0])
    height, total = max((a[3] - a[1] + b[3] - b[1]) / 2, 1e-3), 0.0
    for k in range(4):
        step[k] = (step[k] / height) ** 2 / (camera["scale"][k] * _variance(k, elapsed))
        total += step[k]
    return total


@helper
def _variance(measure: int, elapsed: float) -> float:
    return _JITTER**2 + (_SPEED[measure] * elapsed) ** 2


@helper
def _centre(box: np.void, axis: int) -> float:
    return (box["corners"][axis] + box["corners"][axis + 2]) / 2
