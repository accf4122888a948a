"""Cameras that lie on their side or hang upside down.

A recording stays in its owner's pixels, and `Rig.turns` says how to stand each picture upright.
Whatever takes a box's lower edge for the feet works on the turned rig and boxes.
"""

from dataclasses import replace
from functools import lru_cache

import numpy as np
import torch

from sgccca.core.recording import BOX_COLUMNS, Recording
from sgccca.geometry.projective import foot_points, homogeneous
from sgccca.geometry.rig import Rig

_QUARTER = np.array([[0.0, -1], [1, 0]])  # clockwise in a picture, whose y axis points down
_ROTATIONS = np.array([np.linalg.matrix_power(_QUARTER, turns) for turns in range(4)])
_LENS_VECTORS = [[3, 2], [8, 10], [9, 11]]  # (p2, p1), (s1, s3), (s2, s4) turn with the picture
_LYING = 1.15  # width over height of the boxes of people who lie across the picture
_MIN_CORRELATION = 0.4  # between a box's size and its nearness to the top, if upside down
_MIN_BOXES = 4  # for a correlation


def find_turns(recording: Recording) -> Rig:
    """The rig with its `turns`, where a camera's calibration and its boxes both call for one.

    A homography's w grows from the horizon towards the ground, which shows where down is. A faulty
    calibration says the same, so the boxes must lie on their side too, or grow towards the top.
    """
    rig, box, camera = recording.rig, recording.box, recording.camera
    pixels = homogeneous(rig.undistort(foot_points(box), camera))
    side = (rig.homography[camera, 2] * pixels).sum(1).sign().nan_to_num()
    side = torch.zeros(len(rig), dtype=side.dtype).index_add(0, camera, side).sign()
    east, south = (side[:, None] * rig.homography[:, 2, :2]).nan_to_num().T
    turns = (torch.atan2(east + 0.0, south + 0.0) / (torch.pi / 2)).round().long() % 4
    for index in turns.nonzero().flatten().tolist():
        left, top, right, bottom = box[camera == index].numpy().T
        if turns[index] == 2:
            row, size = top + bottom, bottom - top
            growth = np.cov(row, size)[0, 1] if len(row) >= _MIN_BOXES else 0
            shown = growth < -_MIN_CORRELATION * row.std() * size.std()
        else:
            shown = np.median(right - left) > _LYING * np.median(bottom - top)
        turns[index] *= bool(shown)
    if not turns.any():
        return rig
    sign = side.where(turns > 0, 1.0)[:, None, None]
    facing = {"homography": sign * rig.homography, "projection": sign * rig.projection}
    return replace(rig, turns=turns, **facing)


def upright(recording: Recording) -> Recording:
    """The same rows, as if every picture had been turned before its boxes were drawn."""
    rig, table = recording.rig, recording.table
    if not rig.turns.any():
        return recording
    corners = upright_boxes(rig, recording.box.numpy(), recording.camera.numpy())
    corners[:, 2:] -= corners[:, :2]
    table = table.assign(**dict(zip(BOX_COLUMNS, corners.T, strict=True)))
    return replace(recording, rig=upright_rig(rig), table=table, footage={})


def upright_boxes(rig: Rig, box: np.ndarray, camera: np.ndarray) -> np.ndarray:
    """[N, 4] xyxy in the turned pictures, of the boxes [N, 4] of the cameras [N]."""
    maps = _pixel_maps(rig)[camera]
    corners = box.reshape(-1, 2, 2) @ maps[:, :2, :2].transpose(0, 2, 1) + maps[:, None, :2, 2]
    return np.sort(corners, 1).reshape(-1, 4)


@lru_cache(4)
def upright_rig(rig: Rig) -> Rig:
    """The cameras that would have taken the turned pictures."""
    maps = torch.from_numpy(_pixel_maps(rig))
    turn = torch.eye(3, dtype=maps.dtype).repeat(len(rig), 1, 1)
    turn[:, :2, :2] = rotation = maps[:, :2, :2]
    stated = (rig.intrinsics != torch.eye(3)).flatten(1).any(1)[:, None, None]
    distortion, vectors = rig.distortion.clone(), torch.tensor(_LENS_VECTORS)
    distortion[:, vectors] = distortion[:, vectors] @ rotation.mT
    return replace(
        rig,
        size=(rotation.abs() @ rig.size[..., None]).squeeze(2),
        homography=rig.homography @ maps.inverse(),
        projection=maps @ rig.projection,
        intrinsics=(maps @ rig.intrinsics @ turn.mT).where(stated, rig.intrinsics),
        distortion=rig.distortion.where(rig.fisheye[:, None], distortion),
        turns=torch.zeros_like(rig.turns),
    )


def _pixel_maps(rig: Rig) -> np.ndarray:
    """[C, 3, 3] from a picture's pixels to those of the turned picture."""
    maps = np.tile(np.eye(3), (len(rig), 1, 1))
    maps[:, :2, :2] = rotation = _ROTATIONS[rig.turns.numpy()]
    maps[:, :2, 2:] = -rotation.clip(max=0) @ rig.size.numpy()[..., None]
    return maps
