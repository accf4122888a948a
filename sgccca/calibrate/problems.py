"""Why a camera could not be calibrated, or should not be trusted, and what to record instead."""

from enum import Enum

import numpy as np

from sgccca.calibrate.bundle_adjustment import MAX_NOISE
from sgccca.calibrate.matching import Confirmation
from sgccca.calibrate.observations import Observations
from sgccca.calibrate.pinholes import body_size
from sgccca.check.agreement import SHIFTS
from sgccca.check.faults import evident_fault
from sgccca.check.views import View
from sgccca.utils.arrays import equal_pairs

_MIN_BOXES, _MIN_STRIDES = 60, 64
_SURE_VISITS, _SURE_QUALITY = 40, 0.35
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


def unusable(view: View, obs: Observations, camera: int) -> ProblemKind | None:
    """What rules the camera out before any fit."""
    if len(view) and (view.outside > 0.2 or evident_fault(view)):
        return ProblemKind.ODD_BOXES
    if len(obs.of(camera)) < _MIN_BOXES:
        return ProblemKind.FEW_PEOPLE
    return ProblemKind.TOP_DOWN if _looks_down(obs, camera, _FROM_ABOVE) else None


def why_alone(obs: Observations, camera: int, on_a_line: bool) -> ProblemKind:
    """The likeliest reason that a usable camera joined no other."""
    instant, box = obs.at(camera, obs.spread_ticks(2000, 0.5))
    if len(box) < _MIN_BOXES:
        return ProblemKind.FEW_PEOPLE
    edges = obs.edges[:, box]
    head, size = edges[0] + 1j * edges[1], body_size(edges)
    if _share_still(instant, head, size) > 0.75:
        return ProblemKind.NO_MOVEMENT
    if _looks_down(obs, camera, _FROM_NEARLY_ABOVE):
        return ProblemKind.TOP_DOWN
    if on_a_line:
        return ProblemKind.SINGLE_LINE
    strides = np.column_stack([edges[0] / size * 2.5, np.log(size) * 8, instant * 4 / instant[-1]])
    if len(np.unique(strides.astype(int), axis=0)) < _MIN_STRIDES:
        return ProblemKind.FEW_PEOPLE
    return ProblemKind.NO_SHARED_GROUND


def is_weak(confirmed: Confirmation, noise: float) -> bool:
    sure = confirmed.visits >= _SURE_VISITS and confirmed.quality >= _SURE_QUALITY
    return not (sure and noise < MAX_NOISE)


def _looks_down(obs: Observations, camera: int, slimmest: float) -> bool:
    """From above, boxes are as wide as they are tall, and no larger low in the picture."""
    boxes = obs.of(camera)
    _, top, bottom, width = obs.edges[:, boxes[~obs.cut[:, boxes].any(0)]]
    if len(top) < _MIN_BOXES or np.median((bottom - top) / width) > slimmest:
        return False
    row, size = (top + bottom) / 2, np.log(np.minimum(width, bottom - top))
    growth = np.cov(row, size)[0, 1] / (row.var() + 1e-6)  # per picture side
    return bool(abs(growth) < 0.4)


def _share_still(instant: np.ndarray, head: np.ndarray, size: np.ndarray) -> float:
    """Of the boxes, those that have one in the same place at a quite different time."""
    instants, still = instant[-1] + 1, np.zeros(len(head), bool)
    for share in SHIFTS[1:]:
        i, j = equal_pairs((instant + round(share * instants)) % instants, instant)
        near = abs(head[i] - head[j]) < 0.12 * size[i]
        still[i[near & (abs(np.log(size[i] / size[j])) < 0.12)]] = True
    return float(still.mean())
