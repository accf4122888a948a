"""A decoded picture, which is converted only as far as it is needed."""

import math
from collections.abc import Sequence
from functools import cached_property

import av
import numpy as np
import torch
from av.sidedata.sidedata import SideDataContainer
from PIL import Image
from torch import Tensor
from torch.nn.functional import interpolate

_MOST_CELLS = 240  # along the longer side of a thumbnail
_PLANAR = ("yuv420p", "yuvj420p")  # what nearly all cameras write


class Picture:
    """A video's frame or an RGB image, as a player shows it. Making one costs nothing."""

    def __init__(self, source: av.VideoFrame | Image.Image) -> None:
        self._source, self._display = source, None
        if isinstance(source, av.VideoFrame):
            # `side_data` would tie the frame in a cycle, which holds its memory for long.
            self._display = SideDataContainer(source).get("DISPLAYMATRIX")  # type: ignore[call-arg]

    @property
    def size(self) -> tuple[int, int]:
        """Width and height."""
        shown = self._source if self._display is None else self.image
        return shown.width, shown.height

    @cached_property
    def rgb(self) -> np.ndarray:
        """[H, W, 3] uint8."""
        if isinstance(self._source, av.VideoFrame) and self._display is None:
            return _to_rgb(self._source)
        return np.array(self.image)

    @cached_property
    def image(self) -> Image.Image:
        """Turned and mirrored by the display matrix, which takes (x, y) to (ax + cy, bx + dy)."""
        if isinstance(self._source, Image.Image):
            return self._source
        if self._display is None:
            return Image.fromarray(self.rgb)
        image = Image.fromarray(_to_rgb(self._source))
        a, b, _, c, d = np.frombuffer(bytes(self._display), np.int32)[:5].tolist()
        if a * d < b * c:  # the angle is that of the x axis alone, so the mirror has to flip y
            image = image.transpose(Image.Transpose.FLIP_TOP_BOTTOM)
        return image.rotate(self._source.rotation, expand=True)

    def thumbnail(self) -> np.ndarray:
        """[3, rows, columns] the mean Y, U and V of square cells, from the decoder's own planes."""
        frame = self._source
        if isinstance(frame, Image.Image):
            frame = av.VideoFrame.from_ndarray(self.rgb, "rgb24")
        if frame.format.name not in _PLANAR:
            frame = frame.reformat(format=_PLANAR[0], threads=1)
        quarter = math.ceil(max(frame.width, frame.height) / _MOST_CELLS / 4)  # of a cell, pixels
        cells = []
        for plane, down in zip(frame.planes, (2 * quarter, quarter, quarter), strict=True):
            size = plane.width, max(plane.height // 2, 1)  # every other row is enough
            stride = plane.line_size * min(plane.height, 2)
            rows = Image.frombuffer("L", size, memoryview(plane), "raw", "L", stride, 1)  # type: ignore[arg-type]
            cells.append(np.asarray(rows.reduce((2 * down, down))))
        height = min(map(len, cells))
        return np.stack([plane[:height] for plane in cells])


def scaled(pictures: Sequence[Picture], size: tuple[int, int]) -> Tensor:
    """[N, 3, H, W] uint8 RGB at a width and height.

    This is Pillow's bilinear filter to within one grey level, in a fifth of its time. FFmpeg's
    scaler is slower too, and its pixels are not those that detectors were trained on.
    """
    batch = torch.empty(len(pictures), size[1], size[0], 3, dtype=torch.uint8).permute(0, 3, 1, 2)
    for place, picture in zip(batch, pictures, strict=True):
        whole = torch.from_numpy(picture.rgb)[None].permute(0, 3, 1, 2)
        place.copy_(interpolate(whole, size[::-1], mode="bilinear", antialias=True)[0])
    return batch


def _to_rgb(frame: av.VideoFrame) -> np.ndarray:
    return frame.to_ndarray(format="rgb24", threads=1)  # starting threads costs more than they save
