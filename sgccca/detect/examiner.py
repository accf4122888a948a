"""From a detector's raw boxes to the people of a picture, for files and for streams."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import torch

from sgccca.detect.detector import Detector, suppress_overlaps
from sgccca.detect.motion import MotionGate
from sgccca.geometry.boxes import to_corners, to_xywh
from sgccca.reid.colour import colour_encoder
from sgccca.video.crops import crop, windows
from sgccca.video.picture import Picture

COLOUR_VALUES = 128
_LONGEST_HOLD = 12.0  # seconds for which a detector's mistake in a still picture may last
_encoder = cache(colour_encoder)


@dataclass(frozen=True, eq=False)
class People:
    """Those of one picture."""

    boxes: np.ndarray  # [K, 5] xyxy in the picture's pixels, and the score
    colours: np.ndarray | None = None  # [K, 128] the features of the encoder `colour`
    held: bool = False  # whether nothing has changed, so that they repeat an earlier picture's


class Examiner:
    """Finds the people at each instant, as it comes, in the pictures that have changed."""

    def __init__(self, detector: Detector, min_score: float = 0.3, colours: bool = True) -> None:
        self._detector, self._min_score, self._colours = detector, min_score, colours
        self._gates = defaultdict[str, MotionGate](MotionGate)
        self._last: dict[str, tuple[float, People]] = {}

    def __call__(self, pictures: Mapping[str, Picture], seconds: float) -> dict[str, People]:
        """Both are by camera."""
        found, by_size = {}, defaultdict(list)
        for camera, picture in pictures.items():
            if camera not in self._last or abs(seconds - self._last[camera][0]) > _LONGEST_HOLD:
                self._gates.pop(camera, None)
            if self._gates[camera].changed(picture):
                self._last.pop(camera, None)
                by_size[picture.size].append(camera)
            else:
                found[camera] = replace(self._last[camera][1], held=True)
        for size, cameras in by_size.items():
            prepared = self._detector.prepare([pictures[camera] for camera in cameras])
            for camera, raw in zip(cameras, self._detector.find(prepared, size), strict=True):
                boxes = kept_boxes(raw, size, self._min_score)
                colours = colours_of([pictures[camera]], [boxes]) if self._colours else None
                found[camera] = People(boxes, colours)
                self._last[camera] = seconds, found[camera]
        return {camera: found[camera] for camera in pictures}


def kept_boxes(raw: np.ndarray, size: tuple[int, int], min_score: float) -> np.ndarray:
    """[K, 5] without weak and doubled boxes, clipped to the picture, and rounded as in a table."""
    boxes = raw.astype(float)
    boxes = suppress_overlaps(boxes[boxes[:, 4] >= min_score])
    corners = boxes[:, :4].clip(0, size * 2).round(1)
    whole = (to_xywh(corners)[:, 2:].round(1) >= 1).all(1)
    return np.column_stack([corners, boxes[:, 4].round(4)])[whole]


def colours_of(pictures: Sequence[Picture], boxes: Sequence[np.ndarray]) -> np.ndarray:
    """[K, 128] for each picture's `kept_boxes` in turn: what `embed` gives for their rows."""
    encoder, crops = _encoder(), []
    for picture, own in zip(pictures, boxes, strict=True):
        corners = to_corners(to_xywh(own[:, :4]).round(1))
        for window in windows(corners, np.array(picture.size)):
            crops.append(crop(picture, window, encoder.size))
    if not crops:
        return np.empty((0, COLOUR_VALUES), np.float32)
    return encoder(torch.from_numpy(np.stack(crops)).permute(0, 3, 1, 2)).numpy()
