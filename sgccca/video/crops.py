"""The one way in which a box becomes pixels: clip to the picture, cut, resize bilinearly."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike
from PIL import Image
from torch import Tensor

from sgccca.core.recording import Recording
from sgccca.errors import InputError, warn
from sgccca.video.picture import Picture
from sgccca.video.pictures import CameraPictures

_MOST_OUTSIDE = 0.05  # of a camera's boxes; more than this is a wrong size, not a stray box


@dataclass(frozen=True, eq=False)
class CropPlan:
    """One camera's boxes in time order, with the pictures to cut them from."""

    pictures: CameraPictures
    row: np.ndarray  # [K] in the recording's table
    frame: np.ndarray  # [K] rising
    window: np.ndarray  # [K, 4] whole xyxy pixels inside the picture, never empty

    def crops(self, part: slice, size: tuple[int, int]) -> Iterator[np.ndarray]:
        """[H, W, 3] for each box of `part`."""
        shown, picture = None, None
        for frame, window in zip(self.frame[part].tolist(), self.window[part], strict=True):
            if picture is None or frame != shown:
                shown, picture = frame, self.pictures.read(frame)
            yield crop(picture, window, size)


def windows(corners: np.ndarray, size: np.ndarray) -> np.ndarray:
    """[K, 4] boxes widened to whole xyxy pixels, inside pictures of `size` and never empty."""
    low = np.floor(corners[:, :2]).clip(0, size - 1)
    return np.hstack([low, np.ceil(corners[:, 2:]).clip(low + 1, size)]).astype(np.int64)


def crop(picture: Picture, window: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """[H, W, 3] where `size` is (H, W)."""
    left, top, right, bottom = window.tolist()
    cut = Image.fromarray(np.ascontiguousarray(picture.rgb[top:bottom, left:right]))
    return np.asarray(cut.resize(size[::-1], Image.Resampling.BILINEAR))


def load_crops(recording: Recording, rows: ArrayLike, size: tuple[int, int]) -> Tensor:
    """[N, 3, H, W] uint8 RGB crops of the given rows, in that order; `size` is (H, W)."""
    chosen = recording.take(np.asarray(rows, np.int64))
    crops = np.empty((len(chosen), *size, 3), np.uint8)
    for plan in plan_crops(chosen):
        with closing(plan.pictures):
            for row, pixels in zip(plan.row, plan.crops(slice(None), size), strict=True):
                crops[row] = pixels
    return torch.from_numpy(crops).permute(0, 3, 1, 2)


def plan_crops(recording: Recording) -> list[CropPlan]:
    """A plan for each camera that has a box. Its order does not depend on that of the rows."""
    frame, camera = (recording.table[name].to_numpy(np.int64) for name in ("frame", "camera"))
    window = windows(recording.box.numpy(), recording.rig.size.round().cpu().numpy()[camera])
    order = np.lexsort([*window.T, frame])
    rows = {index: order[camera[order] == index] for index in np.unique(camera).tolist()}
    return [
        CropPlan(CameraPictures(recording, index, frame[row]), row, frame[row], window[row])
        for index, row in rows.items()
    ]


def check_footage(recording: Recording) -> list[CropPlan]:
    """`plan_crops`, with the faults found now that long work would meet one camera at a time."""
    plans = plan_crops(recording)
    for plan in plans:
        with closing(plan.pictures):
            plan.pictures.read(int(plan.frame[0]))  # which checks its size
    check_boxes(recording)
    return plans


def check_boxes(recording: Recording) -> None:
    """Stop if many of a camera's boxes lie wholly outside its picture, and warn if a few do."""
    box, camera, rig = recording.box, recording.camera, recording.rig
    outside = ((box[:, 2:] <= 0) | (box[:, :2] >= rig.size[camera])).any(1)
    for index in camera[outside].unique().tolist():
        own = camera == index
        rows, (width, height) = (outside & own).nonzero()[:, 0].tolist(), rig.size[index].tolist()
        first = recording.table.iloc[rows[0]]
        cause = (
            f'{len(rows):,} of the {int(own.sum()):,} boxes of camera "{rig.names[index]}" lie '
            f"outside its {width:g}×{height:g} picture, the first in frame {first['frame']:.0f} "
            f"at x {first['x']:g}, y {first['y']:g}"
        )
        if len(rows) > _MOST_OUTSIDE * own.sum():
            raise InputError(
                cause, "give boxes in pixels of that picture, or remove those", recording.name
            )
        warn(f"{recording.name}: {cause}; their features show only the picture's nearest edge")
