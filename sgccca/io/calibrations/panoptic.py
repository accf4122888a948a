"""CMU Panoptic's JSON: a list of cameras with x = K (R X + t), in centimetres, and with y down."""

from dataclasses import replace
from functools import partial

from sgccca.io.calibrations.fields import Fields, keys_of, names_in
from sgccca.io.calibrations.opencv import read_fields
from sgccca.io.calibrations.record import Calibration, Entry
from sgccca.io.settings import Setting


def cameras(root: Setting) -> list[Entry]:
    listed = root.entries().get("cameras", root) if root.is_mapping else root
    return [
        Entry(() if camera is root else names_in(camera, "name"), partial(_read, camera))
        for camera in listed.items()
        if {"name", "k", "distcoef"} <= keys_of(camera)
    ]


def _read(camera: Setting) -> Calibration:
    fields = Fields(camera)
    calibration = read_fields(fields)
    fields.finish("panel|node")
    return replace(calibration, metric=True)
