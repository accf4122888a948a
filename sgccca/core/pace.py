"""How many frames make a second, judged by how fast people move. It is a guess, never a time."""

import numpy as np
from scipy.spatial import KDTree

from sgccca.core.batch import Batch
from sgccca.errors import warn
from sgccca.geometry.person import PERSON_HEIGHT
from sgccca.utils.arrays import thinned

_WALKING = 0.7  # m/s across the line of sight, which a quarter of those who move exceed
_STRIDE = 0.5  # box heights of movement, which jitter cannot explain
_FARTHEST_STEP = 3.0  # box heights to the next picture, with vertical ones counted four times
_LONGEST_GAP = 4  # pictures to a box's successor, if the detector has missed it in between
_LONGEST_WAIT = 250  # pictures for a stride
_MOST_BOXES, _FOLLOWED, _LEAST_STRIDES = 50_000, 5_000, 20  # boxes
_PLAUSIBLE = 1 / 5, 4.0  # the stated rate over that of the motion


def rate_of_motion(batch: Batch) -> float | None:
    """Frames a second, if people walk at the usual pace; None if hardly anybody moves.

    Each box is followed in its camera until it has moved sideways by half its height.
    """
    if batch.num_scenes < 2:
        return None
    frame = batch.frame.numpy()[batch.scene.numpy()][:_MOST_BOXES]
    box = batch.box.numpy()[:_MOST_BOXES].astype(float)
    middle, height = (box[:, 0] + box[:, 2]) / 2, box[:, 3] - box[:, 1]
    successor = _successors(box, frame, batch.camera.numpy()[:_MOST_BOXES])
    start = now = thinned(np.flatnonzero(height > 0), _FOLLOWED)
    least, speeds = max(_LEAST_STRIDES, 0.1 * len(start)), [np.empty(0)]
    for _ in range(_LONGEST_WAIT):
        goes_on = successor[now] >= 0
        start, now = start[goes_on], successor[now[goes_on]]
        moved = 2 * abs(middle[now] - middle[start]) / (height[now] + height[start])
        far = moved > _STRIDE
        speeds.append((PERSON_HEIGHT * moved / (frame[now] - frame[start]))[far])
        start, now = start[~far], now[~far]
        if not len(now):
            break
    speed = np.concatenate(speeds)  # metres a frame
    return float(_WALKING / np.quantile(speed, 0.75)) if len(speed) >= least else None


def _successors(box: np.ndarray, frame: np.ndarray, camera: np.ndarray) -> np.ndarray:
    """[N] each box's mutual nearest in one of its camera's next pictures, or -1."""
    picture = np.unique(np.stack([camera, frame]), axis=1, return_inverse=True)[1]
    place = np.column_stack([(box[:, 0] + box[:, 2]) / 2, 4 * box[:, 1], 4 * box[:, 3]])
    apart = 3 * (np.ptp(place) + 1)  # keeps each search within one picture
    points = np.column_stack([place, picture * apart])
    successor, reach = np.full(len(box), -1), _FARTHEST_STEP * (box[:, 3] - box[:, 1])
    for gap in range(1, _LONGEST_GAP + 1):
        ends, starts = np.flatnonzero(successor < 0), np.setdiff1d(np.arange(len(box)), successor)
        later = np.array([0, 0, 0, gap * apart])
        distance, nearest = KDTree(points[starts]).query(points[ends] + later)
        ahead = starts[nearest]
        mutual = ends[KDTree(points[ends]).query(points[ahead] - later)[1]] == ends
        linked = mutual & (distance < reach[ends]) & (picture[ahead] == picture[ends] + gap)
        linked &= camera[ahead] == camera[ends]
        successor[ends[linked]] = ahead[linked]
    return successor


def warn_if_contradicted(stated: float, moving: float | None, said_by: str) -> None:
    """Compare the rate that `said_by` gives with that of the motion."""
    if moving is not None and not _PLAUSIBLE[0] < stated / moving < _PLAUSIBLE[1]:
        warn(
            f"the rate is {stated:.3g} frames a second by {said_by}, but how fast people move "
            f"suggests about {moving:.3g}; correct the rate, and check that times are in seconds "
            "and that the frames are one sequence"
        )


def warn_of_estimated_rate(moving: float | None, fix: str) -> None:
    how = f"{moving:.2g} frames a second are estimated from how people move" if moving else ""
    how = how or "people move too little to estimate one"
    warn(f"no frame rate is given, and {how}; people are followed, but for times in seconds {fix}")
