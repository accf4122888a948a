"""WILDTRACK (Chavdarova et al. 2018), with its own boxes or with a detector's.

Its own boxes were projected from ground positions, so they flatter any geometric method.

The split is Self-MVA's, 72 / 18 / 10%, where "Ranking vs. Assignment" says 70 / 20 / 10.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from sgccca.core.recording import BOX_COLUMNS, FALSE_DETECTION, Footage, Recording, only_labelled
from sgccca.errors import InputError
from sgccca.geometry.projective import foot_points
from sgccca.geometry.rig import Camera, Rig
from sgccca.io.calibrations import CalibrationFiles
from sgccca.io.download import fetch
from sgccca.io.ground_truth import true_identities
from sgccca.io.text import laid_out_as, read_json

_LICENCE = (
    "non-commercial research only (CC BY-NC 4.0). WILDTRACK: Chavdarova et al. 2018, as "
    "redistributed by crowdbotp/OpenTraj. Detector boxes: CAMMA-public/Self-MVA "
    "(CC BY-NC-SA 4.0) and chengche6230/ReST."
)
_CAMERAS = ["CVLab1", "CVLab2", "CVLab3", "CVLab4", "IDIAP1", "IDIAP2", "IDIAP3"]
_DETECTIONS = ["detections_train.json", "MVDeTr_test.json"]
_SIZE = (1920, 1080)
_FRAMES, _FPS = 400, 2.0
_FILE_STEP = 5  # frame n is in the files numbered 5n
_CENTIMETRES = 100
_GRID_COLUMNS, _GRID_STEP, _GRID_CORNER = 480, 0.025, (-3.0, -9.0)  # metres
_GRID_SIZE = (12.0, 36.0)  # metres


def wildtrack(root: Path) -> Recording:
    """The published boxes of all 400 frames."""
    base = fetch(Path(root), "Wildtrack", _LICENCE)
    rig = Rig.from_cameras([_camera(base, index) for index in range(len(_CAMERAS))], _CENTIMETRES)
    rows = [row for frame in range(_FRAMES) for row in _annotations(base, frame)]
    table = pd.DataFrame(rows, columns=["frame", "camera", *BOX_COLUMNS, "id"])
    return Recording(
        rig,
        table.drop(columns="id"),
        identity=torch.tensor(table["id"].to_numpy()),
        name="WILDTRACK",
        footage={
            name: Footage({n: folder / f"{n * _FILE_STEP:08d}.png" for n in range(_FRAMES)})
            for name in rig.names
            if (folder := base / "Image_subsets" / name).is_dir()
        },
        fps=_FPS,
    )


def wildtrack_detections(root: Path, clip: bool = False, ignore_outside: bool = False) -> Recording:
    """Frames 0 to 287 and 360 to 399, with identities from `true_identities`.

    One detector made the boxes up to frame 287, and another the rest. Three quarters of the
    unmatched boxes stand outside the labelled area. A method that trains without identities does
    not get those for training.

    Args:
        root: The data root.
        clip: Cut both kinds of box at the border before matching. True ones reach far beyond it.
        ignore_outside: A box without a match that stands outside the labelled 12 × 36 m may well
            show a person. Mark it as unlabelled, by an identity of its own below -1, not as false.
    """
    truth = wildtrack(root)
    folder = Path(root) / "Wildtrack" / "detections"
    table = pd.concat([_detections(folder / name) for name in _DETECTIONS], ignore_index=True)
    found = replace(truth, table=table, identity=None, name="WILDTRACK detections")
    identity = true_identities(found, truth, clip)
    if ignore_outside:
        rig = found.rig
        ground = rig.to_ground(foot_points(found.box), found.camera) + rig.origin[0]
        offset = ground - torch.tensor(_GRID_CORNER)
        inside = ((offset >= 0) & (offset <= torch.tensor(_GRID_SIZE))).all(1)
        identity = only_labelled(identity, (identity != FALSE_DETECTION) | inside)
    return replace(found, identity=identity)


def true_positions(root: Path, recording: Recording) -> Tensor:
    """[rows, 2] metres: where each box's person stood; NaN for a false detection.

    `recording` comes from either reader above, whole or in part.
    """
    assert recording.identity is not None
    cells: dict[tuple[int, int], int] = {}
    for frame in recording.frames:
        path = _annotation_file(Path(root) / "Wildtrack", frame)
        with laid_out_as("WILDTRACK's annotations", path):
            cells |= {(frame, p["personID"]): int(p["positionID"]) for p in read_json(path)}
    people = zip(recording.table["frame"], recording.identity.tolist(), strict=True)
    row, column = np.divmod([cells.get(person, np.nan) for person in people], _GRID_COLUMNS)
    return torch.from_numpy(np.column_stack([column, row]) * _GRID_STEP + _GRID_CORNER)


def _camera(base: Path, index: int) -> Camera:
    inner = base / "calibrations" / "intrinsic_zero" / f"intr_{_CAMERAS[index]}.xml"
    outer = base / "calibrations" / "extrinsic" / f"extr_{_CAMERAS[index]}.xml"
    name = f"C{index + 1}"
    (_, lens), (_, pose) = CalibrationFiles().read([inner, outer], name)
    if (projection := (lens | pose).full_projection) is None:
        cause = "does not hold OpenCV's camera_matrix, or its rvec and tvec"
        raise InputError(cause, "restore the published file", inner if lens.K is None else outer)
    with laid_out_as("a camera", outer):
        return Camera(name, _SIZE, projection=projection, intrinsics=lens.K)


def _annotation_file(base: Path, frame: int) -> Path:
    return base / "annotations_positions" / f"{frame * _FILE_STEP:08d}.json"


def _annotations(base: Path, frame: int) -> list[tuple[float, ...]]:
    """Rows of frame, camera, x, y, w, h, id."""
    rows: list[tuple[float, ...]] = []
    with laid_out_as("WILDTRACK's annotations", path := _annotation_file(base, frame)):
        for person in read_json(path):
            for view in person["views"]:
                x, y, x2, y2 = (float(view[key]) for key in ("xmin", "ymin", "xmax", "ymax"))
                if (x, y, x2, y2) != (-1, -1, -1, -1):
                    camera, identity = int(view["viewNum"]), int(person["personID"])
                    rows.append((frame, camera, x, y, x2 - x, y2 - y, identity))
    return rows


def _detections(path: Path) -> pd.DataFrame:
    with laid_out_as("{frame: [[x, y, w, h, id, camera], ...]}", path):
        rows = [
            (int(frame), int(camera), float(x), float(y), float(w), float(h))
            for frame, boxes in read_json(path).items()
            for x, y, w, h, _, camera in boxes
        ]
    return pd.DataFrame(rows, columns=["frame", "camera", *BOX_COLUMNS])
