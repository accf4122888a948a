"""Hides the faces of everyone whom the detector saw, also in the pictures that it skipped."""

import math

import numpy as np
from PIL import Image

from sgccca.geometry.person import full_projection
from sgccca.geometry.rig import Rig
from sgccca.report.render.between import Glide, usual_gap

_HEAD = 0.3  # of a standing person's height; a wide box shows more head, and is hidden further down
_MARGIN = 0.15  # of a box's width
_CUT = 0.01  # of the picture's width: a box that ends so near its side is cut by it
_RUNNING = 1.8  # heights of the body a second
_HELD = 0.4  # seconds before and after its picture in which a box is hidden, in case of a miss
_BRIDGED = 2.0  # seconds between two boxes of one track, over which its head is followed
_CELLS = 2.5  # of colour that are left across a box's width
_STEEP = 0.8  # the sine of a camera's tilt, above which a head may be anywhere in its box


def stands_upright(rig: Rig, camera: int) -> bool:
    """Whether the calibration shows that heads are at the top of the camera's boxes."""
    if not rig.has_homography[camera] or rig.turns[camera] or rig.fisheye[camera]:
        return False
    axis = full_projection(rig)[camera, 2, :3]
    return bool(axis[2].abs() < _STEEP * axis.norm())


class Faces:
    """Those of one camera. Where unsure, it hides more.

    Args:
        boxes: `BOX` records in time order, with and without tracks.
        numbers: [N] their pictures.
        rate: The camera's pictures a second.
        upright: Whether heads are at the top of their boxes. If not, whole boxes are hidden.
    """

    def __init__(self, boxes: np.ndarray, numbers: np.ndarray, rate: float, upright: bool) -> None:
        self._corners, self._numbers = boxes["corners"], numbers
        self._rate, self._upright, self._gap = rate, upright, usual_gap(numbers)
        self._tracked = Glide(boxes, numbers, 1, _BRIDGED * rate)

    def hidden(self, picture: Image.Image, number: int) -> Image.Image:
        """A copy of the camera's picture with this number."""
        picture, regions = picture.copy(), self._regions(number, picture.width)
        regions[:, :4] = regions[:, :4].clip(0, picture.size * 2)
        # The coarsest last, so that nothing finer is drawn over a near face.
        for *corners, cell in regions[regions[:, 4].argsort()].tolist():
            left, top, right, bottom = map(round, corners)
            if right > left and bottom > top:
                size = right - left, bottom - top
                coarse = math.ceil(size[0] / cell), math.ceil(size[1] / cell)
                cells = picture.resize(coarse, Image.Resampling.BOX, (left, top, right, bottom))
                picture.paste(cells.resize(size, Image.Resampling.BILINEAR), (left, top))
        return picture

    def _regions(self, number: int, side: int) -> np.ndarray:
        """[K, 5] xyxy, and the side of a cell, in a picture that is `side` pixels wide."""
        reach = max(_HELD * self._rate, self._gap)
        near = slice(*self._numbers.searchsorted([number - reach, number + reach + 0.5]))
        followed = self._tracked.at(number)["corners"]
        # In a picture between two examined ones, a head is within half the gap's run of either.
        seconds = np.minimum(abs(self._numbers[near] - number), self._gap // 2) / self._rate
        seconds = np.append(seconds, np.zeros(len(followed)))
        left, top, right, bottom = np.vstack([self._corners[near], followed]).astype(float).T
        width, height = right - left, bottom - top
        # A sliver of someone at the picture's side may be mostly face.
        has_width = self._upright & (left > _CUT * side) & (right < (1 - _CUT) * side)
        head = np.where(has_width, np.maximum(_HEAD * height, width), np.inf)
        bottom = np.minimum(bottom, top + head)
        pad = _MARGIN * width + _RUNNING * seconds * np.maximum(height, width)
        cell = np.maximum(np.minimum(width, height) / _CELLS, 6)
        return np.column_stack([left - pad, top - pad, right + pad, bottom + pad, cell])
