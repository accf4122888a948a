"""Labelled boxes: read from Vatic or MOT text, and matched with a detector's boxes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy.optimize import linear_sum_assignment

from sgccca.core.recording import BOX_COLUMNS, FALSE_DETECTION, Recording
from sgccca.core.upright import upright
from sgccca.errors import InputError
from sgccca.geometry.boxes import box_iou, to_xywh
from sgccca.geometry.person import full_projection, undistorted_boxes
from sgccca.geometry.projective import foot_points
from sgccca.io.box_files import Request, is_person, open_boxes
from sgccca.io.own_rig.boxes import read_boxes

_LEAST_IOU = 0.5
# The person who is put on a true point, in metres. A real one's box fits theirs only roughly.
_HEIGHT, _RADIUS = 1.7, 0.25
_LEAST_IOU_WITH_A_MODEL = 0.3


@dataclass(frozen=True)
class Area:
    """Where people were labelled: a rectangle in the metres of `ground_x` and `ground_y`."""

    x0: float
    y0: float
    x1: float
    y1: float

    def __post_init__(self) -> None:
        if not (self.x0 < self.x1 and self.y0 < self.y1):
            raise InputError("the area is empty", "give the least x and y, then the greatest")

    def holds(self, point: np.ndarray) -> np.ndarray:
        """[N] for points [N, 2]."""
        x, y = point.T
        return (self.x0 <= x) & (x <= self.x1) & (self.y0 <= y) & (y <= self.y1)

    def holds_boxes(self, recording: Recording) -> np.ndarray:
        """[rows] whether each box's feet stand in it."""
        rotated = upright(recording)
        feet = rotated.rig.to_ground(foot_points(rotated.box), rotated.camera)
        return self.holds((feet + recording.rig.origin[0]).numpy())


def true_identities(found: Recording, truth: Recording, clip: bool = False) -> torch.Tensor:
    """[rows] the identity of the true box that each one matches one-to-one at IoU ≥ 0.5, else -1.

    Both recordings have the same cameras. `clip` cuts all boxes at the picture's border first.
    """

    def boxes(recording: Recording) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        frame, camera = recording.table[["frame", "camera"]].to_numpy(np.int64).T
        size = recording.rig.size[recording.camera].numpy() if clip else None
        return frame, camera, _with_sizes(recording.box.numpy(), size)

    assert truth.identity is not None
    match = matching_boxes(*boxes(found), *boxes(truth))
    return torch.from_numpy(np.append(truth.identity.numpy(), FALSE_DETECTION)[match])


def matching_boxes(
    frame: np.ndarray,
    camera: np.ndarray,
    box: np.ndarray,
    true_frame: np.ndarray,
    true_camera: np.ndarray,
    true_box: np.ndarray,
    least: float = _LEAST_IOU,
) -> np.ndarray:
    """[N] the true box that each one matches one-to-one at an IoU of `least` or more, else -1."""
    views, true_views = (
        pd.Series(frames).groupby([frames, cameras]).indices
        for frames, cameras in ((frame, camera), (true_frame, true_camera))
    )
    match = np.full(len(frame), -1)
    for view in views.keys() & true_views.keys():
        rows, true_rows = views[view], true_views[view]
        overlap = box_iou(box[rows, None], true_box[true_rows])
        own, true = linear_sum_assignment(overlap * (overlap >= least), maximize=True)
        close = overlap[own, true] >= least
        match[rows[own[close]]] = true_rows[true[close]]
    return match


def matching_points(found: Recording, true_frame: np.ndarray, point: np.ndarray) -> np.ndarray:
    """[rows] the true point [P, 2] that each box shows, else -1.

    An upright cylinder stands on each point, and the boxes around its pictures are matched.
    """
    if not found.rig.has_homography.all():
        cause = "has a camera without a calibration, which positions on the ground need"
        raise InputError(cause, "calibrate it in the truth's ground frame", found.name)
    found = upright(found)
    rig, turn = found.rig, np.exp(2j * np.pi * np.arange(12) / 12)
    rim = np.array([(_RADIUS * t.real, _RADIUS * t.imag, z, 0) for t in turn for z in (0, _HEIGHT)])
    feet = np.column_stack([point - rig.origin[0].numpy(), np.tile([0, 1], (len(point), 1))])
    pixel = np.einsum("cij,prj->cpri", full_projection(rig).numpy(), feet[:, None] + rim)
    camera, person = (pixel[..., 2] > 0).all(2).nonzero()  # wholly in front of the camera
    pixel = pixel[camera, person, :, :2] / pixel[camera, person, :, 2:]  # [K, rim, 2]
    size = rig.size.numpy()
    model = _with_sizes(np.hstack([pixel.min(1), pixel.max(1)]), size[camera])
    frame, own_camera = found.table[["frame", "camera"]].to_numpy(np.int64).T
    box = _with_sizes(undistorted_boxes(rig, found.box, found.camera).numpy(), size[own_camera])
    true = true_frame[person], camera, model
    return np.append(person, -1)[
        matching_boxes(frame, own_camera, box, *true, _LEAST_IOU_WITH_A_MODEL)
    ]


def _with_sizes(corners: np.ndarray, picture: np.ndarray | None) -> np.ndarray:
    """[N, 4] x, y, w, h, cut at the border of pictures [N, 2] if they are given."""
    return to_xywh(corners if picture is None else corners.clip(0, np.tile(picture, 2)))


def read_ground_truth(path: Path) -> pd.DataFrame:
    """The visible boxes of one camera's Vatic or MOT text: frame, id, x, y, w, h as written."""
    parts = []
    for rows in open_boxes(path, Request(path.name, (1, 1), classes=["all"])).chunks():
        if "lost" in rows:
            rows = rows.take(is_person(rows))
        boxes = pd.DataFrame({name: rows.integers(name) for name in ("frame", "id")})
        identity, fix = boxes["id"], "correct or remove the line"
        rows.refuse(identity < FALSE_DETECTION, "the id is below -1, which marks a false box", fix)
        twice = boxes.duplicated() & (identity >= 0)
        rows.refuse(twice, "this id already has a box in this frame", fix)
        boxes[BOX_COLUMNS] = read_boxes(rows)
        parts.append(boxes.set_axis(rows.lines))
    return pd.concat(parts)
