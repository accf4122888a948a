"""Cameras that are rolled far from upright: on their side, upside down, or in between.

A recording stays in its owner's pixels, and `Rig.turns` says how to stand each picture upright.
Whatever takes a box's lower edge for the feet works on the turned rig and boxes.
"""

from dataclasses import replace
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from sgccca.core.recording import BOX_COLUMNS, Recording
from sgccca.geometry.person import full_projection
from sgccca.geometry.projective import foot_points, homogeneous
from sgccca.geometry.rig import Rig

_LENS_VECTORS = [[3, 2], [8, 10], [9, 11]]  # (p2, p1), (s1, s3), (s2, s4) turn with the picture
_NOT_UPRIGHT, _LYING = 0.7, 1.5  # width over height of the boxes of people who lean, or lie
_MIN_CORRELATION = 0.4  # between a box's size and its nearness to the top, if upside down
_MIN_BOXES = 4  # for a correlation
_LEAN = 1 / 3  # quarter turns from upright that methods cope with
_STEEP = 0.8  # the sine of a camera's tilt, above which boxes are square however it is rolled
_WIDTH_RATIO = 0.3  # a body's width over its height


def find_turns(recording: Recording) -> Rig:
    """The rig with its `turns`, where a camera's calibration and its boxes both call for one.

    A homography's w grows from the horizon towards the ground, which shows where down is. A faulty
    calibration says the same, so the boxes must lie or lean too, or grow towards the top.
    """
    rig, box, camera = recording.rig, recording.box, recording.camera
    pixels = homogeneous(rig.undistort(foot_points(box), camera))
    side = (rig.homography[camera, 2] * pixels).sum(1).sign().nan_to_num()
    side = torch.zeros(len(rig), dtype=side.dtype).index_add(0, camera, side).sign()
    east, south = (side[:, None] * rig.homography[:, 2, :2]).nan_to_num().T
    roll = torch.atan2(east + 0.0, south + 0.0) / (torch.pi / 2)
    rolled, turns = (roll.abs() > _LEAN).nonzero().flatten().tolist(), torch.zeros_like(roll)
    if not rolled:
        return rig
    steep = (
        torch.nn.functional.normalize(full_projection(rig)[:, 2, :3], eps=0)[:, 2].abs() > _STEEP
    )
    for index in rolled:
        own = box[camera == index].numpy()
        turns[index] = _shown_turns(float(roll[index]), own, bool(steep[index])) % 4
    if not turns.any():
        return rig
    sign = side.where(turns > 0, 1.0)[:, None, None]
    homography, projection = sign * rig.homography, sign * rig.projection
    return replace(rig, turns=turns, homography=homography, projection=projection)


def _shown_turns(roll: float, box: np.ndarray, steep: bool) -> float:
    """The calibration's `roll`, rounded if that is near enough; 0 if the boxes contradict it."""
    left, top, right, bottom = box.T
    row, size = top + bottom, bottom - top
    wide = np.median(right - left) / max(np.median(size), 1e-9)
    if abs(roll - round(roll)) > _LEAN and not steep and _NOT_UPRIGHT < wide < _LYING:
        return roll
    if round(roll) % 2:
        return round(roll) * (wide > (_LYING if steep else 1))
    growth = np.cov(row, size)[0, 1] if len(row) >= _MIN_BOXES else 0
    return round(roll) * (growth < -_MIN_CORRELATION * row.std() * size.std())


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
    """[N, 4] xyxy in the turned pictures, of the boxes [N, 4] of the cameras [N].

    Around a body that lies diagonally, a box shows only its length; its width is then a guess.
    """
    maps, size = _pixel_maps(rig)[camera], box[:, 2:] - box[:, :2]
    middle = (maps[:, :2, :2] @ (box[:, :2] + size / 2)[..., None])[..., 0] + maps[:, :2, 2]
    spans = abs(maps[:, :2, :2])
    length = size.sum(1) / ((1 - _WIDTH_RATIO) * spans[:, 0].sum(1) + 2 * _WIDTH_RATIO)
    diagonal = spans.min((1, 2))[:, None] > 0
    half = (
        np.where(diagonal, length[:, None] * [_WIDTH_RATIO, 1], (spans @ size[..., None])[..., 0])
        / 2
    )
    return np.hstack([middle - half, middle + half])


@lru_cache(4)
def upright_rig(rig: Rig) -> Rig:
    """The cameras that would have taken the turned pictures."""
    maps = torch.from_numpy(_pixel_maps(rig))
    return _mapped(rig, maps, (maps[:, :2, :2].abs() @ rig.size[..., None]).squeeze(2))


def turned_back(cameras: Rig, given: Rig) -> Rig:
    """Cameras of the turned pictures of the `given` rig, as cameras of its own pictures."""
    return _mapped(cameras, torch.from_numpy(_pixel_maps(given)).inverse(), given.size)


def _mapped(rig: Rig, maps: Tensor, size: Tensor) -> Rig:
    """For pictures of this `size`, whose pixels the rigid `maps` [C, 3, 3] lead to."""
    turn = torch.eye(3, dtype=maps.dtype).repeat(len(rig), 1, 1)
    turn[:, :2, :2] = rotation = maps[:, :2, :2]
    stated = (rig.intrinsics != torch.eye(3)).flatten(1).any(1)[:, None, None]
    distortion, vectors = rig.distortion.clone(), torch.tensor(_LENS_VECTORS)
    distortion[:, vectors] = distortion[:, vectors] @ rotation.mT
    return replace(
        rig,
        size=size,
        homography=rig.homography @ maps.inverse(),
        projection=maps @ rig.projection,
        intrinsics=(maps @ rig.intrinsics @ turn.mT).where(stated, rig.intrinsics),
        distortion=rig.distortion.where(rig.fisheye[:, None], distortion),
        turns=torch.zeros_like(rig.turns),
    )


def _pixel_maps(rig: Rig) -> np.ndarray:
    """[C, 3, 3] from a picture's pixels to those of the turned picture, whose y points down."""
    turn = np.exp(0.5j * np.pi * rig.turns.numpy()).round(15)
    maps = np.tile(np.eye(3), (len(rig), 1, 1))
    rotation = np.array([[turn.real, -turn.imag], [turn.imag, turn.real]]).transpose(2, 0, 1)
    maps[:, :2, :2], maps[:, :2, 2:] = rotation, -rotation.clip(max=0) @ rig.size.numpy()[..., None]
    return maps
