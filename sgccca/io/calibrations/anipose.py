"""The TOML of Anipose, which Pose2Sim, FreeMoCap and Caliscope write too: one table a camera.

`rotation` and `translation` map world to camera. Caliscope numbers its cameras, and its newer files
keep the tables under `cameras`.
"""

from functools import partial

from sgccca.io.calibrations.fields import Fields, keys_of, names_in
from sgccca.io.calibrations.opencv import read_lens
from sgccca.io.calibrations.record import Calibration, Entry
from sgccca.io.settings import Setting

# Caliscope turns a picture by `rotation_count` only to find landmarks, and turns those back.
_HARMLESS = (
    "rotationcount|exposure|gridcount|ignore|verifiedresolutions|world(orientation|position)"
)


def cameras(root: Setting) -> list[Entry]:
    if not root.is_mapping:
        return []
    group = root.entries().get("cameras", root)
    return [
        Entry((*names_in(table, "name", "camid", "port"), key), partial(_read, table))
        for key, table in (group.entries() if group.is_mapping else {}).items()
        if "matrix" in (keys := keys_of(table)) and keys & {"distortions", "rotation"}
    ]


def _read(table: Setting) -> Calibration:
    fields = Fields(table)
    calibration = read_lens(fields) | Calibration(
        fields.size("size"),
        fields.matrix("K", "matrix"),
        R=fields.matrix("R", "rotation"),
        tvec=fields.matrix("tvec", "translation"),
        metric=True,
    )
    fields.finish(_HARMLESS)
    return calibration
