"""The ground frames of fitted groups, of a rig, and of its owner.

Ground points are complex numbers, and a frame is a 4 × 4 matrix from old coordinates to new.
"""

import numpy as np
import torch

from sgccca.core.recording import Recording
from sgccca.geometry.projective import foot_points
from sgccca.geometry.rig import Rig

_CLEARLY_SKEWED = 0.4  # share of its error that a similarity must lose to an affine map
_NEGLIGIBLE = 0.2  # metres


def users_frame(rig: Rig) -> np.ndarray:
    """From the rig's metres to the coordinates that its calibration was given in."""
    frame = shifted(complex(*rig.origin[0].tolist()))
    frame[:3] *= float(rig.units_per_metre[0])
    return frame


def shifted(step: complex) -> np.ndarray:
    return _frame(1, 0, step)


def stated_ground(recording: Recording, rows: np.ndarray, rig: Rig | None = None) -> np.ndarray:
    """Where a rig, by default the recording's, puts these rows' foot points; NaN if nowhere."""
    boxes = recording.take(rows)
    ground = (rig or recording.rig).to_ground(foot_points(boxes.box), boxes.camera)
    return torch.view_as_complex(ground.contiguous()).numpy()


def fit_frame(
    own: np.ndarray, stated: np.ndarray, camera: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The frame that takes `own` points nearest to `stated` ones, and their errors in metres.

    It is a similarity, mirrored if need be, unless the stated ground is clearly skewed. Starting
    from each camera's points in turn keeps one very wrong camera from dragging it.
    """
    terms = np.column_stack([own, own.conj(), np.ones_like(own)])
    starts = [np.ones(len(own)), *(camera == index for index in np.unique(camera))]

    def fit(columns: list[int], weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        terms_used, found = terms[:, columns], np.zeros(3, complex)
        for _ in range(5):
            root = np.sqrt(weight.astype(float))
            found[columns] = np.linalg.lstsq(terms_used * root[:, None], stated * root, None)[0]
            error = abs(terms @ found - stated)
            weight = 1 / (1 + (error / (3 * np.median(error) + 1e-9)) ** 2) ** 2
        area = abs(abs(found[0]) ** 2 - abs(found[1]) ** 2)
        return error / np.sqrt(area + 1e-18), found

    similar = (fit(columns, weight) for columns in ([0, 2], [1, 2]) for weight in starts)
    error, found = min(similar, key=lambda result: float(np.median(result[0])))
    affine, usual = fit([0, 1, 2], starts[0]), np.median(error)
    if usual > _NEGLIGIBLE and np.median(affine[0]) < _CLEARLY_SKEWED * usual:
        error, found = affine
    return _frame(*found), error


def _frame(turn: complex, stretch: complex, step: complex) -> np.ndarray:
    """Of z -> turn z + stretch conj(z) + step. Heights scale as lengths do on average."""
    columns = np.array([turn + stretch, 1j * (turn - stretch), 0, step])
    rise = np.sqrt(abs(abs(turn) ** 2 - abs(stretch) ** 2))
    return np.array([columns.real, columns.imag, [0, 0, rise, 0], [0, 0, 0, 1]])
