"""A camera that was calibrated in a ground frame of its own."""

from collections.abc import Iterator, Sequence

import numpy as np

from sgccca.check.agreement import agreement, spoilt_by_hidden_feet
from sgccca.check.alignment import similarities
from sgccca.check.findings import Problem
from sgccca.check.slips import Mend
from sgccca.check.views import View
from sgccca.core.scale import PERSON_HEIGHT

ROUGH = "rough_calibration"  # the kind of a mend that is too small to be a fault's

_LEAST_DISTANCE = 0.5  # person heights; fine rigs differ by nearly as much
_LEAST_WITHOUT_FEET = 3.0
_USUAL_QUALITY, _FORGIVEN = (0.2, 0.4), (1.5, 0.8)  # person heights, at each such quality
_GROSS = 0.45  # as of a turn by 26°: no careless calibration turns or scales by as much
_PRIOR = 0.85


def other_frames(
    view: View, sample: View, partners: Sequence[View], usual: float
) -> Iterator[Mend]:
    """The view in the partners' ground frame, if its `sample` suggests that it is not in it.

    The lower the `usual` quality, the farther off a camera may be and still be only rough.
    """
    if not partners or not np.isfinite(sample.height):
        return
    unit = float(np.median([partner.height for partner in partners]))
    apart = agreement(sample, partners, 200, np.inf).shared < 0.05
    forgiven = np.interp(usual, _USUAL_QUALITY, _FORGIVEN)
    legless = spoilt_by_hidden_feet([sample, *partners], usual)
    for matrix in similarities(sample, partners):
        moves = abs(sample.moved(matrix).ground - sample.ground)
        distance = float(np.nanmedian(np.append(moves, 0))) / unit
        gross = np.linalg.norm(matrix[:2, :2] - np.eye(2), 2) > _GROSS
        if distance <= (_LEAST_WITHOUT_FEET if legless and not gross else _LEAST_DISTANCE):
            continue
        metres = distance * PERSON_HEIGHT
        if gross or distance > forgiven:
            problem = _other_frame(view.name, matrix, metres, apart)
        else:
            cause = f"its calibration is about {metres:.1f} m off"
            problem = Problem(view.name, ROUGH, cause, "sgccca calibrate --refine improves it")
        yield Mend(view.moved(matrix), problem, _PRIOR)


def _other_frame(camera: str, matrix: np.ndarray, metres: float, apart: bool) -> Problem:
    return Problem(
        camera,
        "ground_frame",
        f"its ground frame disagrees with the rest: it is {_difference(matrix, metres)}"
        + (", so that it overlaps no other camera" if apart else ""),
        "calibrate it with the same origin, axes and unit as the others, or multiply its "
        f"homography from the left by {_written(matrix)}",
        {"correction": matrix.tolist(), "overlaps": not apart},
    )


def _difference(matrix: np.ndarray, metres: float) -> str:
    determinant = np.linalg.det(matrix)
    scale = abs(determinant) ** -0.5
    angle = abs(np.degrees(np.arctan2(matrix[1, 0], matrix[0, 0])))
    ways = []
    if determinant < 0:
        ways.append("mirrored (one axis has the other sign, or x and y are exchanged)")
    elif angle > 7:
        ways.append(f"turned by {angle:.0f}°")
    if abs(np.log(scale)) > 0.2:
        ways.append(f"in another unit (its lengths are {scale:.3g} times theirs)")
    return " and ".join(ways) or f"shifted by about {metres:,.1f} m"


def _written(matrix: np.ndarray) -> str:
    """With digits enough for map coordinates."""
    digits = 4 if abs(matrix).max() < 1e4 else 11
    rows = (", ".join(f"{value:.{digits}g}" for value in row) for row in matrix.round(12) + 0.0)
    return f"[[{'], ['.join(rows)}]]"
