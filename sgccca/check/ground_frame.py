"""A camera that was calibrated in a ground frame of its own."""

from collections.abc import Iterator, Sequence

import numpy as np

from sgccca.check.agreement import agreement
from sgccca.check.alignment import similarities
from sgccca.check.findings import Problem
from sgccca.check.slips import Mend
from sgccca.check.views import View
from sgccca.scale import PERSON_HEIGHT

_LEAST_DISTANCE = 0.5  # person heights; sound rigs differ by nearly as much
_PRIOR = 0.85


def other_frames(view: View, sample: View, partners: Sequence[View]) -> Iterator[Mend]:
    """The view in the partners' ground frame, if its `sample` suggests that it is not in it."""
    if not partners or not np.isfinite(sample.height):
        return
    unit = float(np.median([partner.height for partner in partners]))
    apart = agreement(sample, partners, 200, np.inf).shared < 0.05
    for matrix in similarities(sample, partners):
        distance = np.nanmedian(np.append(abs(sample.moved(matrix).ground - sample.ground), 0))
        if distance > _LEAST_DISTANCE * unit:
            difference = _difference(matrix, distance / unit * PERSON_HEIGHT)
            problem = Problem(
                view.name,
                "ground_frame",
                f"its ground frame disagrees with the rest: it is {difference}"
                + (", so that it overlaps no other camera" if apart else ""),
                "calibrate it with the same origin, axes and unit as the others, or multiply its "
                f"homography from the left by {_written(matrix)}",
                {"correction": matrix.tolist(), "overlaps": not apart},
            )
            yield Mend(view.moved(matrix), problem, _PRIOR)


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
