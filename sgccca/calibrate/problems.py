"""Why a camera could not be calibrated, or should not be trusted, and what to record instead."""

from enum import Enum

import numpy as np

from sgccca.calibrate.agreement import Agreement
from sgccca.calibrate.views import People, View
from sgccca.geometry.person import BORDER

_MIN_BOXES, _MIN_VISITS = 60, 64
_FROM_ABOVE, _FROM_NEARLY_ABOVE = 1.1, 1.4  # a box's height over its width
_RECORD = "record two minutes or more in which several people walk all over the shared ground"
_POINTS = "or give ground points with --points"


class ProblemKind(Enum):
    """A cause and a fix. The name, in lower case, is the code that `--json` gives."""

    ODD_BOXES = (
        "has boxes that do not fit its picture",
        "give x, y, w, h as the top-left corner, width and height, in pixels of the stated size",
    )
    FEW_PEOPLE = ("saw too few people", _RECORD)
    NO_MOVEMENT = ("saw people who hardly move", _RECORD)
    SINGLE_LINE = (
        "saw people only along a single line, which leaves the ground beside it unknown",
        "record people who cross the shared ground in several directions",
    )
    TOP_DOWN = (
        "seems to look straight down, so that its boxes do not show people's height",
        f"tilt the camera until people appear upright, {_POINTS}",
    )
    ALONE = (
        "has no usable camera to compare with",
        f"record with two or more cameras that see the same ground, {_POINTS}",
    )
    NO_SHARED_GROUND = (
        "shares no ground with another camera, as far as its boxes show",
        "record more people where its view overlaps another's, raise --max-offset if the "
        f"cameras did not start together, {_POINTS}",
    )
    WEAK = (
        "is only weakly confirmed by the other cameras, and may be inaccurate",
        "record for longer, with fewer people at once and their feet in view",
    )
    HIDDEN_FEET = (
        "seems to see hardly anybody's feet, which leaves the floor in doubt",
        f"record people who walk with their feet in view, {_POINTS}",
    )
    ADRIFT = (
        "shares no ground with a calibrated camera, so its positions are not in your ground frame",
        f"record people where its view meets a calibrated camera's, {_POINTS}",
    )
    DISPUTED = ("has a calibration that the boxes contradict", "run again with --refine")
    OUT_OF_STEP = (
        "is out of step with another calibrated camera",
        "run again with --refine, which also corrects frame offsets",
    )


def unusable(view: View) -> ProblemKind | None:
    """What rules the camera out before any fit."""
    if len(view) and (share_outside(view) > 0.2 or are_fractions(view) or are_corners(view)):
        return ProblemKind.ODD_BOXES
    if len(view) < _MIN_BOXES:
        return ProblemKind.FEW_PEOPLE
    return ProblemKind.TOP_DOWN if _looks_down(view, _FROM_ABOVE) else None


def why_alone(view: View, people: People, on_a_line: bool) -> ProblemKind:
    """The likeliest reason that a usable camera, which sees these `people`, joined no other."""
    with_itself = Agreement.of(people, [people])
    if (with_itself.chance > 0.4).mean() > 0.75:
        return ProblemKind.NO_MOVEMENT
    if _looks_down(view, _FROM_NEARLY_ABOVE):
        return ProblemKind.TOP_DOWN
    if on_a_line:
        return ProblemKind.SINGLE_LINE
    few = with_itself.visits(4).sum() < _MIN_VISITS
    return ProblemKind.FEW_PEOPLE if few else ProblemKind.NO_SHARED_GROUND


def share_outside(view: View) -> float:
    """Of boxes that lie wholly to the right of the picture, or below it."""
    return float((view.box[:, :2] > view.size).any(1).mean())


def are_fractions(view: View) -> bool:
    """Whether the boxes are fractions of the picture, and not pixels."""
    return bool((view.box[:, 2:] > view.box[:, :2]).any() and view.box.max() <= 2 < view.size.min())


def are_corners(view: View) -> bool:
    """Whether w and h hold x2 and y2. A true box is wider than its x only at the left edge."""
    corner, size = view.box[:, :2], view.box[:, 2:] - view.box[:, :2]
    inward = (corner > 0.25 * size).any(1)  # the boxes that tell the two readings apart
    if inward.sum() < 3 or (size >= corner).all(1).mean() < 0.98:
        return False
    overflowing = (view.box[:, 2:] > 1.05 * view.size).any(1).mean() >= 0.05
    # Otherwise they may be of a few people who stand at the top left.
    return bool(overflowing or len(np.unique(corner[inward] // 20, axis=0)) >= 30)


def _looks_down(view: View, slimmest: float) -> bool:
    """From above, boxes are as wide as they are tall, and no larger low in the picture."""
    place = view.box / np.tile(view.size, 2)
    left, top, right, bottom = view.box[(abs(place - 0.5) < 0.5 - BORDER).all(1)].T
    width, height = (right - left).clip(1e-9), (bottom - top).clip(1e-9)
    if len(top) < _MIN_BOXES or np.median(height / width) > slimmest:
        return False
    row, size = (top + bottom) / 2 / view.size.max(), np.log(np.minimum(width, height))
    return bool(abs(np.cov(row, size)[0, 1]) < 0.4 * (row.var() + 1e-6))
