"""Lines of YOLO labels: a class, then the box's centre and size as fractions of the picture.

Ultralytics may add 17 keypoints, then the confidence, then the tracker's id. It numbers a video's
pictures from 1, and writes no file for a picture without boxes. Other tools put one value before
the box: the id in `labels_with_ids` of FairMOT and JDE, or a confidence. YOLOv5 can write corners.
All lines together show which it is.
"""

import numpy as np

from sgccca.errors import note
from sgccca.io.box_files.record import Labels, Line, are_corners

_KEYPOINT_VALUES = (0, 17 * 2, 17 * 3)
_FARTHEST = 2.0  # pictures; a box may reach beyond the border
_SLACK = 0.01  # of the picture: how far rounding takes a clipped box beyond it
_LAYOUT = "write class cx cy w h on each line, and at most a confidence and an id after them"


def read(lines: list[Line], size: tuple[float, float]) -> Labels:
    rows: np.ndarray = np.fromiter(map(_values, lines), np.dtype((float, 7)), len(lines))
    if before := _value_before_box(rows, size):
        note(f"{lines[0].file.parent}: each line has {before} before its box")
        rows = rows[:, [0, 2, 3, 4, 5, 6, 1] if before == "an id" else [0, 2, 3, 4, 5, 1, 6]]
    box, (score, track) = rows[:, 1:5], rows[:, 5:].T
    if (wrong := ~(abs(box) <= _FARTHEST).all(1) | (box[:, 2:] < 0).any(1)).any():
        raise lines[wrong.argmax()].error(
            "has a box that is no fractions of the picture, so it is not YOLO's",
            f"{_LAYOUT}; or give pixels in a table whose header says what they are",
        )
    # One value after the box is the confidence, unless it is a whole number above 1: then an id.
    if np.isnan(track).all() and (score > 1).any() and not (score % 1 > 0).any():
        score, track = track, score
    if are_corners(box):
        note(f"{lines[0].file.parent}: its boxes are two corners, and no centre and size")
        box[:, 2:] -= box[:, :2]
    else:
        box[:, :2] -= box[:, 2:] / 2
    ids = [f"{number:.15g}" if number >= 0 else None for number in track.tolist()]
    return Labels(
        [f"{kind:.0f}" for kind in rows[:, 0].tolist()], box * np.tile(size, 2), score, ids
    )


def _values(line: Line) -> list[float]:
    """The class, and six values without any keypoints; NaN for those that it lacks."""
    try:
        values = [float(word) for word in line.words]
    except ValueError:
        cause = "has a word, and is neither a line of YOLO's numbers nor one of KITTI's 15 values"
        raise line.error(cause, _LAYOUT) from None
    extra = next((n for n in _KEYPOINT_VALUES if 0 <= len(values) - 5 - n <= 2), None)
    if extra is None or not (0 <= values[0] < 1e9 and values[0].is_integer()):
        cause = f"has {len(values)} numbers that are no class and box, as an outline has"
        raise line.error(cause, _LAYOUT)
    return [*values[:5], *values[5 + extra :], np.nan, np.nan][:7]


def _value_before_box(rows: np.ndarray, size: tuple[float, float]) -> str | None:
    """An id is whole in every line, as no centre is. A confidence makes upright boxes flat."""
    usual, later = rows[:, 1:5], rows[:, 2:6]
    if not len(rows) or np.isnan(later).any():
        return None
    if (rows[:, 1] == rows[:, 1].round()).all():
        return "an id"
    flat, upright = usual[:, 2:] * size @ (1, -1) > 0, later[:, 2:] * size @ (1, -1) < 0
    inside = (abs(later[:, :2] - 0.5) + later[:, 2:] / 2 <= 0.5 + _SLACK).all(1)
    is_shifted = (flat & upright & inside).mean() > 0.5 and not are_corners(usual)
    return "a confidence" if is_shifted else None
