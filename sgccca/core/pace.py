"""How many frames make a second, judged by how fast people move. It is a guess, never a time."""

import numpy as np
from scipy.spatial import KDTree

from sgccca.core.batch import Batch
from sgccca.errors import warn
from sgccca.geometry.person import PERSON_HEIGHT
from sgccca.utils.arrays import thinned

_WALKING = 0.7  # m/s across the line of sight, which a quarter of those who move exceed
_STRIDE = 0.5  # box heights of movement, which jitter cannot explain
_FARTHEST_STEP = 1.2  # box heights from one picture to the next
_CLEAR = 2.0  # times as far as the nearest box, which the second nearest has to be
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
    """[N] the box of the camera's next picture that clearly shows the same person, or -1."""
    views, picture = np.unique(np.stack([camera, frame]), axis=1, return_inverse=True)
    height = box[:, 3] - box[:, 1]
    apart = 10 * (np.ptp(box) + 1)  # keeps each search within one picture
    place = [(box[:, 0] + box[:, 2]) / 2, box[:, 1], box[:, 3], 2 * height]
    points, step = np.column_stack([*place, picture * apart]), np.array([0, 0, 0, 0, apart])
    tree = KDTree(points)
    distance, ahead = tree.query(points + step, 2)
    ahead, behind = ahead[:, 0], tree.query(points - step)[1]
    near = distance[:, 0] < np.minimum(_FARTHEST_STEP * height, distance[:, 1] / _CLEAR)
    mutual = (behind[ahead] == np.arange(len(box))) & (views[0, picture[ahead]] == camera)
    return np.where(near & mutual, ahead, -1)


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
