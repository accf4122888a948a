"""The faults of one camera's matrices and boxes, each with its correction where one is known."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from sgccca.check.agreement import BOXES, agreement, spoilt_by_hidden_feet
from sgccca.check.findings import Problem
from sgccca.check.lags import MAX_LAG
from sgccca.check.views import Correction, View
from sgccca.utils.arrays import thinned

_COMMON_SIZES = np.array(
    [
        *[(320, 240), (352, 288), (360, 288), (640, 360), (640, 480), (704, 576), (720, 480)],
        *[(720, 576), (800, 600), (960, 540), (1024, 768), (1280, 720), (1280, 960), (1600, 1200)],
        *[(1920, 1080), (2560, 1440), (3840, 2160), (416, 416), (512, 512), (640, 640), (1, 1)],
    ]
)
_ROUND_FACTORS = np.array([1.2, 1.25, 4 / 3, 1.5, 1.6, 2, 2.5, 3, 4, 6, 8])
_OTHER_FACTORS = 1.05 ** np.arange(4, 29)
_MIN_FACTOR = 1.15  # a smaller one cannot be told from a poor calibration
_MIN_QUICK_FACTOR = 1.4  # nor can this, unless a rough ground frame is tried beside it
_MIN_EVIDENCE = 30  # independent boxes, to say that something never happens
_LOOSE = (0.6, 1.0)  # person heights of slack, which forgive a poor calibration
_OTHER_RESOLUTION = "its boxes are at another resolution than its calibration"


def candidate_faults(
    size: np.ndarray, thorough: bool
) -> Iterator[Callable[[View], Correction | None]]:
    """What may be wrong with a camera of this picture size. Each gives None if it cannot be."""
    yield from (_inverted, _transposed, _inverted_pose)
    least = _MIN_FACTOR if thorough else _MIN_QUICK_FACTOR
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


def _inverted(view: View) -> Correction | None:
    if np.isfinite(view.projection).all():
        return None
    cause = "its homography is inverted: it maps the ground to the image"
    fix = "give the inverse matrix, which maps the image to the ground"
    corrected = replace(view, homography=np.linalg.inv(view.homography))
    return Correction(corrected, view.problem("inverted_homography", cause, fix))


def _transposed(view: View) -> Correction:
    cause = "its homography is transposed, as MATLAB's projective2d has it"
    problem = view.problem("transposed_homography", cause, "exchange its rows and columns")
    return Correction(replace(view, homography=view.homography.T.copy()), problem)


def _inverted_pose(view: View) -> Correction | None:
    if not np.isfinite(view.projection).all() or (view.intrinsics == np.eye(3)).all():
        return None
    pose = np.linalg.solve(view.intrinsics, view.projection)
    pose /= np.cbrt(np.linalg.det(pose[:, :3]))
    projection = view.intrinsics @ np.linalg.inv(np.vstack([pose, [0, 0, 0, 1]]))[:3]
    cause = "its pose is inverted: R and t lead from the camera to the world"
    fix = "give the transpose of R, and as t minus that transpose times t"
    homography = np.linalg.pinv(projection[:, [0, 1, 3]])
    corrected = replace(view, projection=projection, homography=homography)
    return Correction(corrected, view.problem("inverted_pose", cause, fix))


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


def corners_as_size(view: View) -> Correction | None:
    """No other camera is needed: a true box is wider than its x only at the picture's left edge."""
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
    own = {name: getattr(view, name) for name in ("name", "frame_offset", "frame", "box")}
    problem = view.problem("swapped_cameras", cause, fix, other=other.name)
    return Correction(replace(other, **own), problem)


def single_view_problem(view: View) -> Problem | None:
    """What a camera's boxes and its calibration say of each other."""
    view = view.sample(1000)
    if len(view) < 10:
        return None
    reach = np.quantile(view.box[:, 2:], 0.99, axis=0)
    if view.outside > 0.2 or reach.max() < 2 < view.size.min():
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


def no_overlap(view: View, partners: Sequence[View], independent: float) -> Problem | None:
    if independent < _MIN_EVIDENCE or agreement(view, partners, BOXES, independent).shared > 0.02:
        return None
    return view.problem(
        "no_overlap",
        "it overlaps no other camera: nobody that it sees stands where another has seen anybody",
        "check its calibration's origin and unit; if it does watch other ground, take it out of "
        "the rig, or add a camera in between",
    )


def no_agreement(
    view: View, partners: Sequence[View], independent: float, typical: float
) -> Problem | None:
    """If it surely does far worse than the `typical` quality of the other cameras."""
    if spoilt_by_hidden_feet([view, *partners], typical):
        return None
    for slack in _LOOSE:
        loose = agreement(view, partners, 1000, independent, slack)
        enough = independent * min(loose.shared, 1) >= _MIN_EVIDENCE
        if not enough or loose.excess + 2 * loose.error >= 0.4 * typical * loose.possible:
            return None
    return view.problem(
        "no_agreement",
        "its people do not appear where the other cameras see people: its ground frame disagrees "
        f"with the rest, it overlaps no other camera, or it is over {MAX_LAG} frames out of "
        "step",
        "check that its calibration and its boxes are its own, and of this recording; "
        "sgccca calibrate can place it anew",
    )


def _height_spread(view: View) -> float:
    """By how much its people's heights differ, in logarithms: little under a sound calibration."""
    if len(view.heights) < 0.9 * len(view):
        return np.inf
    return float(np.median(abs(np.log(view.heights / view.height))))


def _size(size: np.ndarray) -> str:
    return f"{size[0]:.0f}×{size[1]:.0f}"
