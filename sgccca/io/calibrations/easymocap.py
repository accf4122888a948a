"""EasyMocap's `intri.yml` and `extri.yml`: OpenCV's matrices, with a camera's name in each key."""

import re
from collections import defaultdict
from functools import partial

from sgccca.io.calibrations.fields import Fields
from sgccca.io.calibrations.opencv import read_lens
from sgccca.io.calibrations.record import Calibration, Entry
from sgccca.io.settings import Setting


def cameras(root: Setting) -> list[Entry]:
    entries = root.entries() if root.is_mapping else {}
    if "names" not in entries or not any(re.match("(K|R|Rot|T)_", key) for key in entries):
        return []
    del entries["names"]  # it may list only some of the cameras, or write "01" as 1
    by_camera: dict[str, dict[str, Setting]] = defaultdict(dict)
    names = {key.partition("_")[2] for key in entries if re.match("(K|R|Rot|T)_", key)}
    for key, entry in entries.items():
        quantity, _, name = key.partition("_")
        by_camera[name if name in names else ""][quantity if name in names else key] = entry
    Fields(root, by_camera.pop("", {})).finish()
    return [Entry((name,), partial(_read, root, own)) for name, own in by_camera.items()]


def _read(root: Setting, entries: dict[str, Setting]) -> Calibration:
    fields = Fields(root, entries)
    calibration = read_lens(fields) | Calibration(
        fields.size(width="w", height="h"),
        fields.matrix("K", "k"),
        R=fields.matrix("R", "r", "rot"),
        tvec=fields.matrix("tvec", "t"),
        metric=True,
    )
    fields.finish("rot")  # the same rotation as a matrix, which EasyMocap does not read either
    return calibration
