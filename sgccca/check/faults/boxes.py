"""Boxes in another convention, or of other pictures, than the calibration's."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from sgccca.calibrate.problems import are_corners, are_fractions
from sgccca.calibrate.views import View
from sgccca.check.evidence import Correction, Evidence
from sgccca.check.faults.registry import fault
from sgccca.utils.arrays import thinned

OTHER_RESOLUTION = "its boxes are at another resolution than its calibration"
_COMMON_SIZES = np.array(
    [
        *[(320, 240), (352, 288), (360, 288), (640, 360), (640, 480), (704, 576), (720, 480)],
        *[(720, 576), (800, 600), (960, 540), (1024, 768), (1280, 720), (1280, 960), (1600, 1200)],
        *[(1920, 1080), (2560, 1440), (3840, 2160), (416, 416), (512, 512), (640, 640)],
    ]
)
_ROUND_FACTORS = np.array([1.2, 1.25, 4 / 3, 1.5, 1.6, 2, 2.5, 3, 4, 6, 8])
_OTHER_FACTORS = 1.08 ** np.arange(3, 18)
_MIN_FACTOR = 1.15  # a smaller one cannot be told from a poor calibration


@fault(factor=0)
def fractions(view: View, _: Evidence | None = None) -> Iterator[Correction]:
    if are_fractions(view):
        yield Correction(
            replace(view, box=view.box * np.tile(view.size, 2)),
            "wrong_resolution",
            f"its boxes are fractions of the picture, and not pixels of its {size_of(view.size)}",
            "multiply x and w by the picture's width, and y and h by its height",
            {"factor": (1 / view.size).tolist()},
            certain=True,
        )


@fault(factor=0)
def corners_as_size(view: View, _: Evidence) -> Iterator[Correction]:
    if are_corners(view):
        corner, size = view.box[:, :2], view.box[:, 2:] - view.box[:, :2]
        yield Correction(
            replace(view, box=np.hstack([corner, np.maximum(size, corner)])),
            "corners_as_size",
            "its boxes give the far corner (x2, y2) as width and height",
            "subtract x from w and y from h, or head the columns x1,y1,x2,y2",
            certain=True,
        )


@fault(factor=1.3)
def centres_as_corners(view: View, _: Evidence) -> Iterator[Correction]:
    yield Correction(
        replace(view, box=view.box - np.tile(view.box[:, 2:] - view.box[:, :2], 2) / 2),
        "centres_as_corners",
        "x and y are the centres of its boxes, and not their top left corners",
        "head those columns cx,cy",
    )


@fault()
def y_from_below(view: View, _: Evidence) -> Iterator[Correction]:
    yield Correction(
        replace(
            view,
            box=view.box[:, [0, 3, 2, 1]] * [1, -1, 1, -1] + view.size[1] * np.array([0, 1, 0, 1]),
        ),
        "y_from_below",
        "its boxes count y from the bottom of the picture",
        "give as y the picture's height less y + h",
    )


@fault()
def upside_down(view: View, _: Evidence) -> Iterator[Correction]:
    yield Correction(
        replace(view, box=np.tile(view.size, 2) - view.box[:, [2, 3, 0, 1]]),
        "upside_down",
        "its pictures are turned by 180° against those that were calibrated",
        "turn them back, as by the camera's setting for a ceiling mount, and detect again",
    )


@fault()
def axes_exchanged(view: View, _: Evidence) -> Iterator[Correction]:
    yield Correction(
        replace(view, box=view.box[:, [1, 0, 3, 2]]),
        "axes_exchanged",
        "its boxes give rows before columns, as TensorFlow's do",
        "exchange x with y, and w with h",
    )


@fault()
def wrong_resolution(view: View, _: Evidence) -> Iterator[Correction]:
    """The boxes' pictures are some factor times the calibration's; `size` is that of either."""
    rows, tried = thinned(view.box, 500), set()
    reach = np.quantile(rows[:, :2] + rows[:, 2:], 0.98, axis=0) / 2 / view.size
    kinds = (
        (_ROUND_FACTORS[:, None], 1.0),
        (_COMMON_SIZES / view.size, 0.93),
        (_OTHER_FACTORS[:, None], 0.75),
    )
    for factors, prior in kinds:
        for factor in np.concatenate([factors, 1 / factors]) * [1, 1]:
            size_is_of_boxes = (reach < 1.02).all() and (
                (factor > 1).all() or (reach > 1.02 * factor).any()
            )
            other = view.size / factor if size_is_of_boxes else view.size * factor
            usual = (
                abs(factor[0] / factor[1] - 1) < 1e-3
                or (abs(_COMMON_SIZES - other) < 0.1).all(1).any()
            )
            key = tuple(np.log(factor).round(3))
            fits = size_is_of_boxes or (reach < 1.1 * factor).all()
            if usual and fits and key not in tried and np.abs(key).max() > np.log(_MIN_FACTOR):
                tried.add(key)
                yield _resized(view, factor, other if size_is_of_boxes else view.size, prior)


def _resized(view: View, factor: np.ndarray, calibrated: np.ndarray, prior: float) -> Correction:
    boxes, about = calibrated * factor, "about " * (prior < 0.9)
    if (calibrated != view.size).any():
        view = replace(view, rig=replace(view.rig, size=view.rig.size.new_tensor(calibrated[None])))
    else:  # boxes that are cut at their picture's borders give its size away
        prior *= 1 + 0.15 * float(
            (abs(thinned(view.box, 2000)[:, 2:].max(0) / boxes - 1) < 0.01).sum()
        )
    return Correction(
        replace(view, box=view.box / np.tile(factor, 2)),
        "wrong_resolution",
        f"{OTHER_RESOLUTION}: {about}{size_of(boxes)} against {size_of(calibrated)}",
        f"multiply x and w by {1 / factor[0]:.4g} and y and h by {1 / factor[1]:.4g}, with size: "
        f"[{size_of(calibrated).replace('×', ', ')}], or calibrate at the boxes' resolution",
        {"factor": factor.round(4).tolist()},
        prior,
    )


def size_of(size: np.ndarray) -> str:
    return f"{size[0]:.0f}×{size[1]:.0f}"
