"""A stereo pair, as OpenCV's `stereoCalibrate` gives it, in one file or in its sample's two.

Each camera has a matrix and a lens, such as M1 and D1. R and T lead from the first camera to the
second, so the world is the first's. R1, R2, P1, P2 and Q describe rectified pictures.
"""

from functools import partial

import numpy as np

from sgccca.io.calibrations.fields import Fields
from sgccca.io.calibrations.opencv import DISTORTION, NAMES, SIZES, read_lens
from sgccca.io.calibrations.record import Calibration, Entry
from sgccca.io.settings import Setting

_SIDES = {("1", "left"): "1|l|left", ("2", "right"): "2|r|right"}
_MATRIX = "|".join([*NAMES["K"], "m", "cm"])
_DERIVED = r"[rp][12lr]|q|e|f|(essential|fundamental)(matrix)?|(valid)?(pix)?roi[12lr]"


def cameras(root: Setting) -> list[Entry]:
    if not root.is_mapping:
        return []
    fields = Fields(root)

    def has(pattern: str) -> bool:
        return (found := fields.find(pattern)) is not None and not found.is_text

    lenses = all(has(_of(side, _MATRIX)) for side in _SIDES.values())
    pose = has("r") and has("t") and has(_DERIVED) and not has(_MATRIX)
    if not (lenses or pose) or has(_of("0|3", _MATRIX)):
        return []
    return [Entry(names, partial(_read, root, side)) for names, side in _SIDES.items()]


def _read(root: Setting, side: str) -> Calibration:
    fields, terms = Fields(root), "|".join(DISTORTION)
    own = Calibration(
        fields.size(*SIZES) or fields.size("size", "width", "height"),
        fields.matrix("K", _of(side, _MATRIX)),
        fields.matrix("distortion", _of(side, terms)),
    )
    R, tvec = fields.matrix("R", *NAMES["R"]), fields.matrix("tvec", *NAMES["tvec"])
    if tvec is None and fields.find(shift := _of(side, "|".join(NAMES["tvec"]))):
        R, tvec = fields.matrix("R", _of(side, "|".join(NAMES["R"]))), fields.matrix("tvec", shift)
    elif tvec is not None and side == _SIDES["1", "left"]:
        R, tvec = np.eye(3), np.zeros(3)
    either, every = (
        "|".join(_SIDES.values()),
        "|".join([_MATRIX, terms, *NAMES["R"], *NAMES["tvec"]]),
    )
    while fields.take(_of(either, every), _DERIVED):  # the other camera's, and P1, which is no p1
        pass
    model = Calibration(fisheye=read_lens(fields).fisheye)
    fields.finish()
    return own | model | Calibration(R=R, tvec=tvec)


def _of(side: str, quantity: str) -> str:
    """The pattern of a key such as K1, K_left or left_camera_matrix."""
    return f"({quantity})({side})|({side})({quantity})"
