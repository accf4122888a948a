"""MVOR (Srivastav et al. 2018): an operating room, with Self-MVA's identities and filter.

Feet are mostly hidden, so ground positions mislead. The published calibration has z = 0 at hip
height. The floor is lowered by 1.1 m, which puts the median head keypoint of the training frames
1.6 m above it. The published lens distortion is ignored.
"""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from sgccca.core.recording import BOX_COLUMNS, Footage, Recording
from sgccca.geometry.rig import Camera, Rig
from sgccca.io.download import fetch
from sgccca.io.text import laid_out_as, read_json

_LICENCE = (
    "non-commercial research only (CC BY-NC-SA 4.0). MVOR: Srivastav et al. 2018, University of "
    "Strasbourg. Identities: CAMMA-public/Self-MVA."
)
_MILLIMETRES = 1000
# The room's published frame has z = 0 at hip height. The floor is not published: this depth puts
# the median head keypoint of the training part 1.6 m above it.
_FLOOR = -1100


def mvor(root: Path) -> Recording:
    """The 712 instants with identified boxes in two cameras, numbered as in the file."""
    base = fetch(Path(root), "MVOR", _LICENCE)
    path = base / "camma_mvor_2018_v2.json"
    with laid_out_as("MVOR's annotations", path):
        content = read_json(path)
        cameras = [_camera(content["cameras_info"]["camParams"], index) for index in range(3)]
        views, pictures = {}, [dict[int, Path]() for _ in cameras]
        for frame, instant in enumerate(content["multiview_images"]):
            for image in instant["images"]:
                views[image["id"]] = (frame, image["cam_id"] - 1)
                pictures[image["cam_id"] - 1][frame] = base / image["file_name"]
        rows = [
            (*views[box["image_id"]], *map(float, box["bbox"]), int(box["person_id"]))
            for box in content["annotations"]
            if box["person_id"] != -1
        ]
        table = pd.DataFrame(rows, columns=["frame", "camera", *BOX_COLUMNS, "id"])
    table = table[table.groupby("frame")["camera"].transform("nunique") >= 2]
    return Recording(
        Rig.from_cameras(cameras, _MILLIMETRES),
        table.drop(columns="id").reset_index(drop=True),
        identity=torch.tensor(table["id"].to_numpy()),
        name="MVOR",
        footage={
            camera.name: Footage(files)
            for camera, files in zip(cameras, pictures, strict=True)
            if any(file.parent.is_dir() for file in files.values())
        },
    )


def _camera(parameters: dict[str, Any], index: int) -> Camera:
    lens = parameters["intrinsics"][index]
    intrinsics = np.diag([*lens["focallength"], 1.0])
    intrinsics[:2, 2] = lens["principalpoint"]
    to_first = np.reshape(parameters["extrinsics"][index], (4, 4))
    to_room = np.reshape(parameters["firstCamToRoomRef"], (4, 4)) @ to_first
    to_room[2, 3] -= _FLOOR
    # Its lens terms are left out: they diverge towards the picture's edges.
    projection = intrinsics @ np.linalg.inv(to_room)[:3]
    width, height = lens["imagesize"]
    return Camera(f"cam{index + 1}", (width, height), projection=projection, intrinsics=intrinsics)
