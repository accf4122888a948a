"""Shelf and Campus as VoxelPose has them: x = R (X − T), with T the position in millimetres."""

from functools import partial

import numpy as np

from sgccca.io.calibrations.fields import Fields, checked, listed, names_in
from sgccca.io.calibrations.record import Calibration, Entry, camera_matrix
from sgccca.io.settings import Setting

_KEYS = {"R", "T", "fx", "k"}


def cameras(root: Setting) -> list[Entry]:
    if _is_camera(root):
        return [Entry((), partial(_read, root))]
    members = root.entries() if root.is_mapping else dict(enumerate(root.items()))
    return [
        Entry((*names_in(camera, "name", "id"), str(key)), partial(_read, camera))
        for key, camera in members.items()
        if _is_camera(camera)
    ]


def _is_camera(entry: Setting) -> bool:
    """Case matters: with K or t, the entry is in OpenCV's conventions."""
    return entry.is_mapping and entry.entries().keys() >= _KEYS


def _read(camera: Setting) -> Calibration:
    fields = Fields(camera)
    rotation = checked(listed(matrix := fields.need("R"), 9), "R", matrix)
    k1, k2, k3 = listed(fields.need("k"), 3)
    p1, p2 = listed(tangential, 2) if (tangential := fields.take("p")) else (0, 0)
    calibration = Calibration(
        fields.size("size|resolution", "width", "height"),
        camera_matrix(*fields.numbers("fx", "fy", "cx", "cy")),
        np.array([k1, k2, p1, p2, k3]),
        R=rotation,
        tvec=-rotation @ listed(fields.need("T"), 3),
        metric=True,
    )
    fields.finish()
    return calibration
