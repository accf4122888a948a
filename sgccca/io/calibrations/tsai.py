"""Tsai's model (1987) in the XML of ETISEO, PETS and EPFL. Lengths are millimetres.

R = Rz Ry Rx and t map world to camera. `kappa1` undistorts: a point at the radius r on the sensor
belongs at r (1 + κ r²).
"""

from functools import partial

from scipy.spatial.transform import Rotation

from sgccca.io.calibrations.fields import Fields, keys_of
from sgccca.io.calibrations.lens_models import GRID, RADIUS, fitted
from sgccca.io.calibrations.record import Calibration, Entry, camera_matrix
from sgccca.io.settings import Setting


def cameras(root: Setting) -> list[Entry]:
    return [Entry((), partial(_read, root))] if {"geometry", "intrinsic"} <= keys_of(root) else []


def _read(root: Setting) -> Calibration:
    fields = Fields(root)
    fields.unfold("geometry|intrinsic|extrinsic")
    size = fields.size(width="width", height="height")
    focal, kappa, sx, dpx, dpy = fields.numbers("focal", "kappa1", "sx", "dpx", "dpy")
    if size is None or min(dpx, dpy) <= 0:
        raise root.error("has no size of its picture or pixels", "give width, height, dpx and dpy")
    K = camera_matrix(focal * sx / dpx, focal / dpy, *fields.numbers("cx", "cy"))
    ideal = GRID * (1 + kappa * (focal * RADIUS) ** 2)
    lens = fitted(ideal, GRID, K, size, root) if kappa else Calibration(size, K)
    rotation = Rotation.from_euler("xyz", fields.numbers("rx", "ry", "rz")).as_matrix()
    pose = Calibration(R=rotation, tvec=fields.numbers("tx", "ty", "tz"), metric=True)
    fields.finish("n[cf]x|d[xy]")  # dpx and dpy follow from these
    return lens | pose
