"""The faults of one camera's matrices and boxes, each with its correction where one is known."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.linalg import rq

from sgccca.check.findings import Problem
from sgccca.check.views import Correction, View
from sgccca.utils.arrays import thinned

_COMMON_SIZES = np.array(
    [
        *[(320, 240), (352, 288), (360, 288), (640, 360), (640, 480), (704, 576), (720, 480)],
        *[(720, 576), (800, 600), (960, 540), (1024, 768), (1280, 720), (1280, 960), (1600, 1200)],
        *[(1920, 1080), (2560, 1440), (3840, 2160), (416, 416), (512, 512), (640, 640)],
    ]
)
_ROUND_FACTORS = np.array([1.2, 1.25, 4 / 3, 1.5, 1.6, 2, 2.5, 3, 4, 6, 8])
_OTHER_FACTORS = 1.05 ** np.arange(4, 29)
_MIN_FACTOR = 1.15  # a smaller one cannot be told from a poor calibration
_OTHER_RESOLUTION = "its boxes are at another resolution than its calibration"
_OPENGL = np.diag([1.0, -1, -1])  # from its camera's axes to OpenCV's

Fault = Callable[[View], Correction | None]  # undoes one; None if the camera cannot have it


def gross_faults() -> list[Fault]:
    """Conventions of other tools that leave a camera with hardly any agreement."""
    poses = [partial(_other_pose, *pose) for pose in _POSES]
    return [_inverted, _transposed, *poses, _rows_from_below, _axes_exchanged]


def subtle_faults() -> list[Fault]:
    """Those that only make it worse."""
    return [_centres_as_corners, _lens_twice]


def resolution_faults(size: np.ndarray) -> Iterator[Fault]:
    """Each other size that the boxes' pictures, or the calibration's, may have."""
    tried = set()
    kinds = [
        (_ROUND_FACTORS[:, None] * [1, 1], 1.0),
        (_COMMON_SIZES / size, 0.93),
        (_OTHER_FACTORS[:, None] * [1, 1], 0.75),
    ]
    for factors, prior in kinds:
        for factor in np.concatenate([factors, 1 / factors]):
            key = tuple(np.log(factor).round(3))
            if key not in tried and np.abs(key).max() > np.log(_MIN_FACTOR):
                tried.add(key)
                yield partial(_resized, factor=factor, prior=prior)


def _inverted(view: View) -> Correction | None:
    if view.has_projection:
        return None
    cause = "its homography is inverted: it maps the ground to the image"
    fix = "give the inverse matrix, which maps the image to the ground"
    corrected = replace(view, homography=np.linalg.inv(view.homography))
    return Correction(corrected, view.problem("inverted_homography", cause, fix))


def _transposed(view: View) -> Correction | None:
    if view.has_projection:
        return None
    cause = "its homography is transposed, as MATLAB's projective2d has it"
    problem = view.problem("transposed_homography", cause, "exchange its rows and columns")
    return Correction(replace(view, homography=view.homography.T.copy()), problem)


# From the R and t that were given to the true ones; and the kind, the cause and the fix.
_POSES = [
    (
        lambda r, t: (r.T, -r.T @ t),
        "inverted_pose",
        "its pose is inverted: R and t lead from the camera to the world",
        "give the transpose of R, and as t minus that transpose times t",
    ),
    (
        lambda r, t: (r, -r @ t),
        "position_as_t",
        "its t holds the camera's position C",
        "give t = -R C",
    ),
    (
        lambda r, t: (r.T, t),
        "transposed_rotation",
        "its R is transposed, as MATLAB's older functions have it",
        "exchange the rows and columns of R, and keep t",
    ),
    (
        lambda r, t: (_OPENGL @ r, _OPENGL @ t),
        "opengl_axes",
        "its axes are OpenGL's and Blender's: y points up, and it looks along -z",
        "change the signs of the second and third rows of R and t",
    ),
    (
        lambda r, t: (_OPENGL @ r.T, -_OPENGL @ r.T @ t),
        "opengl_axes",
        "R and t lead from the camera to the world, with OpenGL's and Blender's axes",
        "transpose R and change the signs of its second and third rows; as t give minus that R "
        "times t",
    ),
]


def _other_pose(change: Callable, kind: str, cause: str, fix: str, view: View) -> Correction | None:
    if not view.has_projection:
        return None
    intrinsics = view.intrinsics
    if (intrinsics == np.eye(3)).all():
        intrinsics = rq(view.projection[:, :3])[0]
        intrinsics = intrinsics * np.sign(intrinsics.diagonal())
    pose = np.linalg.solve(intrinsics, view.projection @ view.floor)
    pose /= np.cbrt(np.linalg.det(pose[:, :3]))
    projection = intrinsics @ np.column_stack(change(pose[:, :3], pose[:, 3]))
    return Correction(
        view.projected(projection @ np.linalg.inv(view.floor)), view.problem(kind, cause, fix)
    )


def _centres_as_corners(view: View) -> Correction:
    cause = "x and y are the centres of its boxes, and not their top left corners"
    problem = view.problem("centres_as_corners", cause, "head those columns cx,cy")
    half = np.tile(view.box[:, 2:] - view.box[:, :2], 2) / 2
    return Correction(replace(view, box=view.box - half), problem)


def _rows_from_below(view: View) -> Correction:
    cause = "its boxes count y from the bottom of the picture"
    problem = view.problem("y_from_below", cause, "give as y the picture's height less y + h")
    box = view.box[:, [0, 3, 2, 1]] * [1, -1, 1, -1] + [0, view.size[1], 0, view.size[1]]
    return Correction(replace(view, box=box), problem)


def _axes_exchanged(view: View) -> Correction:
    cause = "its boxes give rows before columns, as TensorFlow's do"
    problem = view.problem("axes_exchanged", cause, "exchange x with y, and w with h")
    return Correction(replace(view, box=view.box[:, [1, 0, 3, 2]]), problem)


def _lens_twice(view: View) -> Correction | None:
    if not (view.distortion.any() or view.fisheye):
        return None
    cause = "its pictures are already undistorted, so its lens is undone twice"
    problem = view.problem("lens_applied_twice", cause, "remove distortion from its calibration")
    pinhole = replace(view, distortion=0 * view.distortion, fisheye=np.array(False))
    return Correction(pinhole, problem)


def _resized(view: View, factor: np.ndarray, prior: float) -> Correction | None:
    """The boxes' pictures are `factor` [2] times the calibration's; `size` is that of either."""
    rows = thinned(view.box, 500)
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
    problem = view.problem(
        "wrong_resolution",
        f"{_OTHER_RESOLUTION}: {about}{_size(boxes)} against {_size(calibrated)}",
        f"multiply x and w by {1 / factor[0]:.4g} and y and h by {1 / factor[1]:.4g}, with size: "
        f"[{_size(calibrated).replace('×', ', ')}], or calibrate at the boxes' resolution",
        factor=factor.round(4).tolist(),
    )
    corrected = replace(view, size=calibrated, box=view.box / np.tile(factor, 2))
    return Correction(corrected, problem, prior)


def evident_fault(view: View) -> Correction | None:
    """One that shows in the numbers of a camera's boxes alone."""
    return fractions(view) or _corners_as_size(view)


def fractions(view: View) -> Correction | None:
    size = view.box[:, 2:] - view.box[:, :2]
    if not (size.any() and view.box.max() <= 2 < view.size.min()):
        return None
    cause = f"its boxes are fractions of the picture, and not pixels of its {_size(view.size)}"
    fix = "multiply x and w by the picture's width, and y and h by its height"
    problem = view.problem("wrong_resolution", cause, fix, factor=(1 / view.size).tolist())
    return Correction(replace(view, box=view.box * np.tile(view.size, 2)), problem)


def _corners_as_size(view: View) -> Correction | None:
    """A true box is wider than its x only at the picture's left edge."""
    corner, size = view.box[:, :2], view.box[:, 2:] - view.box[:, :2]
    inward = (corner > 0.25 * size).any(1)  # the boxes that tell the two readings apart
    if inward.sum() < 3 or (size >= corner).all(1).mean() < 0.98:
        return None
    overflowing = (view.box[:, 2:] > 1.05 * view.size).any(1)
    if overflowing.mean() < 0.05 and len(np.unique(corner[inward] // 20, axis=0)) < 30:
        return None  # they may be of a few people who stand at the top left
    cause = "its boxes give the far corner (x2, y2) as width and height"
    fix = "subtract x from w and y from h, or head the columns x1,y1,x2,y2"
    corrected = replace(view, box=np.hstack([corner, np.maximum(size, corner)]))
    return Correction(corrected, view.problem("corners_as_size", cause, fix))


def swapped(view: View, other: View) -> Correction:
    """The view's boxes under the other's calibration."""
    why = "the boxes of each fit the calibration of the other"
    cause = f'it is swapped with camera "{other.name}": {why}'
    fix = "exchange the two names in rig.yaml, or in the detections"
    own = {name: getattr(view, name) for name in ("name", "frame_offset", "frame", "box", "stride")}
    problem = view.problem("swapped_cameras", cause, fix, other=other.name)
    return Correction(replace(other, **own), problem)


def single_view_problem(view: View) -> Problem | None:
    """What a camera's boxes and its calibration say of each other."""
    view = view.sample(1000)
    if len(view) < 10:
        return None
    reach = np.quantile(view.box[:, 2:], 0.99, axis=0)
    if view.outside > 0.2:
        sizes = f"they reach to {_size(reach)}, and its size is {_size(view.size)}"
        fix = "scale the boxes to the pictures that were calibrated"
        return view.problem("wrong_resolution", f"{_OTHER_RESOLUTION}: {sizes}", fix)
    inverse = _inverted(view)
    if inverse and _height_spread(view) > max(0.2, 3 * _height_spread(inverse.view)):
        return inverse.problem
    if (above := 1 - len(view.heights) / len(view)) > 0.5:
        cause = f"its calibration puts {above:.0%} of its boxes above the horizon"
        fix = "check that the calibration is this camera's, and for pictures of this size"
        return view.problem("above_horizon", cause, fix)
    return None


def _height_spread(view: View) -> float:
    """By how much its people's heights differ, in logarithms: little under a sound calibration."""
    if len(view.heights) < 0.9 * len(view):
        return np.inf
    return float(np.median(abs(np.log(view.heights / view.height))))


def _size(size: np.ndarray) -> str:
    return f"{size[0]:.0f}×{size[1]:.0f}"
