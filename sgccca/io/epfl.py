"""The EPFL Laboratory, Terrace and Basketball sets, in GNN-CCA's layout and with its filter.

Videos and calibration: Fleuret et al. 2008, Berclaz et al. 2011. Boxes: Xu et al. 2016.

Each camera's folder has `Homography.txt` and `gt/gt.txt`, as Vatic or MOT text. Boxes marked lost
are dropped, as are frames in which nobody is seen twice. Basketball keeps frames up to 3,000.
Ground units per metre are 44.23 (Laboratory), 50.83 (Terrace) and 153.54 (Basketball).
"""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import torch

from sgccca.core.recording import Footage, Recording
from sgccca.errors import InputError, warn
from sgccca.geometry.rig import Camera, Rig
from sgccca.io.download import fetch
from sgccca.io.ground_truth import read_ground_truth
from sgccca.io.text import read_matrix
from sgccca.utils.files import image_files

_IMAGE_SIZE = (360, 288)
_CAMERAS = 4
_FPS = 25.0
_LICENCE = (
    "non-commercial research only (CC BY-NC 4.0). Videos and calibration: EPFL CVLab "
    "(Fleuret et al. 2008, Berclaz et al. 2011). Boxes: Xu et al. 2016, as redistributed by "
    "vpulab/GNN-CCA and realgump/MvMHAT."
)


@dataclass(frozen=True)
class _Environment:
    folder: str
    sequence: str
    units_per_metre: float
    last_identity: float = float("inf")
    last_frame: float = float("inf")
    published_as: str = ""  # the videos' name at EPFL, where it is not `sequence`


def laboratory(root: Path) -> Recording:
    """Six people in a room, in the frames where two cameras share one. Downloads into `root`."""
    return _read(root, _Environment("EPFL-Laboratory", "laboratory6", 44.23, published_as="6p"))


def terrace(root: Path) -> Recording:
    """Nine people outdoors, in the frames where two cameras share one. Downloads into `root`."""
    return _read(root, _Environment("EPFL-Terrace", "terrace1", 50.83))


def basketball(root: Path) -> Recording:
    """A match, with the identities up to 4: only those agree between cameras. See `terrace`."""
    return _read(root, _Environment("EPFL-Basketball", "match5", 153.54, 4, 3000))


def _read(root: Path, environment: _Environment) -> Recording:
    base = fetch(Path(root), environment.folder, _LICENCE)
    folders = [base / f"{environment.sequence}-c{index}" for index in range(_CAMERAS)]
    cameras = [_read_camera(folder) for folder in folders]
    boxes = pd.concat([_read_boxes(f).assign(camera=index) for index, f in enumerate(folders)])
    boxes = boxes[
        (boxes["id"] <= environment.last_identity) & (boxes["frame"] <= environment.last_frame)
    ]
    recording = Recording(
        Rig.from_cameras(cameras, environment.units_per_metre),
        boxes.drop(columns="id"),
        identity=torch.tensor(boxes["id"].to_numpy()),
        name=environment.folder,
        footage={
            camera.name: Footage(source)
            for camera, folder in zip(cameras, folders, strict=True)
            if (source := _find_pictures(folder, environment))
        },
        fps=_FPS,
    ).with_shared_people()
    if len(recording) == 0:
        raise InputError(
            "no person is seen by two cameras at once",
            "give a person the same id in every camera's gt.txt",
            base,
        )
    return recording


def _read_camera(folder: Path) -> Camera:
    if not folder.is_dir():
        raise InputError(
            "this camera's folder is missing",
            f"restore it with Homography.txt and gt/gt.txt, or move {folder.parent} away so "
            "that it is downloaded again",
            folder,
        )
    file = folder / "Homography.txt"
    homography = read_matrix(file, (3, 3))
    try:
        return Camera(folder.name.rpartition("-")[2], _IMAGE_SIZE, homography)
    except InputError as error:
        raise error.at(file, 1) from None


def _read_boxes(folder: Path) -> pd.DataFrame:
    file = folder / "gt" / "gt.txt"
    boxes = read_ground_truth(file)
    if boxes.empty:
        warn(f"{file} has no visible box, so the results are those of the other cameras")
    return boxes


def _find_pictures(folder: Path, environment: _Environment) -> Path | None:
    """The camera's img1/, else its video: in its folder, in the set's, or in the data root."""
    if image_files(folder / "img1"):
        return folder / "img1"
    published = folder.name.replace(
        environment.sequence, environment.published_as or environment.sequence
    )
    videos = (
        place / f"{name}{suffix}"
        for place in (folder, folder.parent, folder.parent.parent)
        for name in (folder.name, published)
        for suffix in (".avi", ".mp4")
    )
    return next((video for video in videos if video.is_file()), None)
