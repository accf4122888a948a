"""A reader for a data set with a layout of its own, here one JSON file.

python examples/own_data_set.py plaza.json   # writes a simulated file of that layout
python train.py --config-dir examples/conf setup=plaza setup.recordings.plaza.file=plaza.json
"""

import json
import sys
from pathlib import Path

import pandas as pd
import torch

from sgccca import Camera, Recording, Rig
from sgccca.simulate import simulate


def read_plaza(file: str) -> Recording:
    content = json.loads(Path(file).read_text(encoding="utf-8"))
    cameras = [
        Camera(name, tuple(camera["size"]), homography=camera["image_to_ground"])
        for name, camera in content["cameras"].items()
    ]
    rig = Rig.from_cameras(cameras, units_per_metre=1)
    boxes = pd.DataFrame(content["boxes"])
    table = boxes[["frame", "x", "y", "w", "h"]].assign(camera=boxes["view"].map(rig.names.index))
    identity = torch.tensor(boxes["person"].to_numpy())  # one for each row; -1 for a false box
    return Recording(rig, table, identity, name="plaza", fps=content["fps"])


def write_sample(file: str) -> None:
    recording = simulate(seed=0, frames=100)
    rig, table = recording.rig, recording.table
    cameras = {
        name: {"size": size.tolist(), "image_to_ground": homography.tolist()}
        for name, size, homography in zip(rig.names, rig.size, rig.homography, strict=True)
    }
    boxes = table[["frame", "x", "y", "w", "h"]].assign(
        view=[rig.names[index] for index in table["camera"]], person=recording.identity.numpy()
    )
    content = {"fps": recording.fps, "cameras": cameras, "boxes": boxes.to_dict("records")}
    Path(file).write_text(json.dumps(content), encoding="utf-8")


if __name__ == "__main__":
    write_sample(sys.argv[1])
