"""Slips of the pen in one camera's matrices and boxes, each with the camera as it was meant."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from sgccca.check.findings import Problem
from sgccca.check.views import View

_COMMON_SIZES = np.array(
    [
        *[(320, 240), (352, 288), (360, 288), (640, 360), (640, 480), (704, 576), (720, 480)],
        *[(720, 576), (800, 600), (960, 540), (1024, 768), (1280, 720), (1280, 960), (1600, 1200)],
        *[(1920, 1080), (2560, 1440), (3840, 2160), (416, 416), (512, 512), (640, 640), (1, 1)],
    ]
)
_ROUND_FACTORS = np.array([1.2, 1.25, 4 / 3, 1.5, 1.6, 2, 2.5, 3, 4, 6, 8])
_OTHER_FACTORS = 1.05 ** np.arange(4, 29)
_LEAST_FACTOR = 1.15  # a smaller one cannot be told from a poor calibration
_LEAST_QUICK_FACTOR = 1.4  # nor can this, unless a rough ground frame is tried beside it


@dataclass(frozen=True)
class Mend:
    """A camera with one fault undone."""

    view: View
    problem: Problem
    prior: float = 1.0  # below 1 for a looser explanation, which must do better to be chosen


def slips(size: np.ndarray, thorough: bool) -> Iterator[Callable[[View], Mend | None]]:
    """What may have gone wrong with a camera of this picture size."""
    yield from (inverted, _transposed, _inverted_pose)
    least = _LEAST_FACTOR if thorough else _LEAST_QUICK_FACTOR
    tried = set()
    kinds = [
        (_ROUND_FACTORS[:, None] * [1, 1], 1.0),
        (_COMMON_SIZES / size, 0.93),
        (_OTHER_FACTORS[:, None] * [1, 1], 0.75),
    ]
    for factors, prior in kinds if thorough else kinds[:1]:
        for factor in np.concatenate([factors, 1 / factors]):
            key = tuple(np.log(factor).round(3))
            if key not in tried and np.abs(key).max() > np.log(least):
                tried.add(key)
                yield partial(_resized, factor=factor, prior=prior)


def inverted(view: View) -> Mend | None:
    if np.isfinite(view.projection).all():
        return None
    problem = Problem(
        view.name,
        "inverted_homography",
        "its homography is inverted: it maps the ground to the image",
        "give the inverse matrix, which maps the image to the ground",
    )
    return Mend(replace(view, homography=np.linalg.inv(view.homography)), problem)


def corners(view: View) -> Mend | None:
    """No other camera is needed: a true box is wider than its x only at the picture's left edge."""
    corner, size = view.box[:, :2], view.box[:, 2:] - view.box[:, :2]
    inward = (corner > 0.25 * size).any(1)  # the boxes that tell the two readings apart
    if inward.sum() < 3 or (size >= corner).all(1).mean() < 0.98:
        return None
    overflowing = (view.box[:, 2:] > 1.05 * view.size).any(1)
    if overflowing.mean() < 0.05 and len(np.unique(corner[inward] // 20, axis=0)) < 30:
        return None  # they may be of a few people who stand at the top left
    problem = Problem(
        view.name,
        "corners_as_size",
        "its boxes give the far corner (x2, y2) as width and height",
        "subtract x from w and y from h, or head the columns x1,y1,x2,y2",
    )
    return Mend(replace(view, box=np.hstack([corner, np.maximum(size, corner)])), problem)


def swapped(view: View, other: View) -> Mend:
    """The view's boxes under the other's calibration."""
    problem = Problem(
        view.name,
        "swapped_cameras",
        f'it is swapped with camera "{other.name}": the boxes of each fit the calibration of the '
        "other",
        "exchange the two names in rig.yaml, or in the detections",
        {"other": other.name},
    )
    own = {name: getattr(view, name) for name in ("name", "frame_offset", "frame", "box")}
    return Mend(replace(other, **own), problem)


def _transposed(view: View) -> Mend | None:
    problem = Problem(
        view.name,
        "transposed_homography",
        "its homography is transposed, as MATLAB's projective2d has it",
        "exchange its rows and columns",
    )
    return Mend(replace(view, homography=view.homography.T.copy()), problem)


def _inverted_pose(view: View) -> Mend | None:
    if not np.isfinite(view.projection).all() or (view.intrinsics == np.eye(3)).all():
        return None
    pose = np.linalg.solve(view.intrinsics, view.projection)
    pose /= np.cbrt(np.linalg.det(pose[:, :3]))
    projection = view.intrinsics @ np.linalg.inv(np.vstack([pose, [0, 0, 0, 1]]))[:3]
    problem = Problem(
        view.name,
        "inverted_pose",
        "its pose is inverted: R and t lead from the camera to the world",
        "give the transpose of R, and as t minus that transpose times t",
    )
    homography = np.linalg.pinv(projection[:, [0, 1, 3]])
    return Mend(replace(view, projection=projection, homography=homography), problem)


def _resized(view: View, factor: np.ndarray, prior: float) -> Mend | None:
    """The boxes' pictures are `factor` [2] times the calibration's; `size` is that of either."""
    rows = view.box[:: len(view) // 500 + 1]
    reach = np.quantile(rows[:, :2] + rows[:, 2:], 0.98, axis=0) / 2 / view.size
    size_is_of_boxes = (reach < 1.02).all() and (
        (factor > 1).all() or (reach > 1.02 * factor).any()
    )
    calibrated = view.size / factor if size_is_of_boxes else view.size
    boxes = calibrated * factor
    stretched = abs(factor[0] / factor[1] - 1) > 1e-3
    other = calibrated if size_is_of_boxes else boxes
    if stretched and not np.isclose(_COMMON_SIZES, other).all(1).any():
        return None
    about = "about " if prior < 0.9 else ""
    if not size_is_of_boxes:  # boxes that are cut at their picture's borders give its size away
        prior *= 1 + 0.15 * float((abs(view.box[:, 2:].max(0) / boxes - 1) < 0.01).sum())
    problem = Problem(
        view.name,
        "wrong_resolution",
        f"its boxes are at another resolution than its calibration: {about}{_size(boxes)} "
        f"against {_size(calibrated)}",
        f"multiply x and w by {1 / factor[0]:.4g} and y and h by {1 / factor[1]:.4g}, with size: "
        f"[{_size(calibrated).replace('×', ', ')}], or calibrate at the boxes' resolution",
        {"factor": factor.round(4).tolist()},
    )
    return Mend(replace(view, size=calibrated, box=view.box / np.tile(factor, 2)), problem, prior)


def _size(size: np.ndarray) -> str:
    return f"{size[0]:.0f}×{size[1]:.0f}"
