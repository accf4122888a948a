"""A `Recording` as a rig's folder."""

from pathlib import Path

import numpy as np
from torch import Tensor

from sgccca.errors import InputError
from sgccca.io.own_rig.description import RIG_FILE, Description, write_description
from sgccca.io.tables import write_table
from sgccca.recording import BOX_COLUMNS, Recording
from sgccca.rig import Camera, Rig


def write_rig(recording: Recording, folder: Path, calibrated: bool = True) -> None:
    """Write the cameras, in metres, and the boxes, to a hundredth of a pixel, with their ids."""
    rig, table = recording.rig, folder / "detections.csv"
    for path in (table, folder / RIG_FILE):
        if path.exists():
            raise InputError("exists already", "choose a new folder", path)
    rows = recording.table[["frame", "camera", *BOX_COLUMNS]].round(2)
    rows["camera"] = np.array(rig.names, dtype=object)[rows["camera"]]
    if recording.identity is not None:
        rows["id"] = recording.identity.numpy()
    write_table(table, rows)
    metric = rig.reframed(centre=-rig.origin[0])
    cameras = tuple(_camera(metric, index, calibrated) for index in range(len(rig)))
    unit = 1.0 if calibrated else None
    write_description(Description(folder / RIG_FILE, cameras, table, units_per_metre=unit), folder)


def _camera(rig: Rig, index: int, calibrated: bool) -> Camera:
    def known(matrices: Tensor) -> np.ndarray | None:
        return matrices[index].numpy() if calibrated and matrices[index].isfinite().all() else None

    width, height = rig.size[index].tolist()
    bent, projection = bool(rig.distortion[index].any()), known(rig.projection)
    return Camera(
        rig.names[index],
        (width, height),
        homography=known(rig.homography) if projection is None else None,
        projection=projection,
        intrinsics=known(rig.intrinsics) if bent else None,
        distortion=known(rig.distortion) if bent else None,
    )
