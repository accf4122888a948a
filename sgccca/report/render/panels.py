"""Draws the two kinds of panel. Their input is an array of `BOX` records."""

from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont

from sgccca.geometry.rig import Rig

BOX = np.dtype(
    [
        ("frame", np.int64),
        ("camera", np.int64),
        ("person", np.int64),  # index into the styles; -1 for a box without a track
        ("corners", np.float64, 4),  # xyxy pixels
        ("ground", np.float64, 2),  # metres in the user's frame, or NaN
    ]
)
Style = tuple[str, str]  # a person's name and colour
Size = tuple[int, int]

BACKGROUND = "#11151c"
_GROUND, _GRID, _TEXT, _UNTRACKED = "#1c222d", "#303949", "#d5dae3", "#8a92a0"
_FINE = 2  # what has slanted edges is drawn this many times larger, and averaged down


class CameraPanel:
    """A camera's picture with its boxes. Without a picture, figures stand on a grid of metres."""

    def __init__(self, rig: Rig, camera: int, size: Size, text: int) -> None:
        self.size, self._text = size, text
        self._scale = np.tile(np.divide(size, rig.size[camera].numpy()), 2)
        self._title = label(rig.names[camera], _TEXT, BACKGROUND, text)
        self._rig, self._camera = rig, camera

    def draw(
        self, picture: Image.Image | None, boxes: np.ndarray, styles: list[Style]
    ) -> Image.Image:
        boxes = boxes[np.lexsort([boxes["corners"][:, 3], boxes["person"] >= 0])]  # nearest last
        reach = 4 * max(self.size)  # Pillow would walk along every pixel of a huge box
        corners = (boxes["corners"] * self._scale).clip(-reach, reach).tolist()
        people = list(zip(boxes["person"].tolist(), corners, strict=True))
        if picture is None:
            canvas = self._figures([(styles[p][1], box) for p, box in people if p >= 0])
        else:
            canvas = picture.resize(self.size, Image.Resampling.BILINEAR, reducing_gap=1.5)
        pen, width = ImageDraw.Draw(canvas), 1 if picture is None else max(self._text // 6, 2)
        for person, box in people:
            outline = (_UNTRACKED, 1) if person < 0 else (styles[person][1], width)
            pen.rectangle(box, None, *outline)
        for person, (left, top, *_) in people:
            if person >= 0:
                tag = label(styles[person][0], BACKGROUND, styles[person][1], self._text)
                canvas.paste(tag, (max(int(left), 0), max(int(top) - tag.height, 0)))
        canvas.paste(self._title, (0, canvas.height - self._title.height))
        return canvas

    @cached_property
    def _stage(self) -> Image.Image:
        return _ground_grid(self._rig, self._camera, (_FINE * self.size[0], _FINE * self.size[1]))

    def _figures(self, people: list[tuple[str, list[float]]]) -> Image.Image:
        canvas = self._stage.copy()
        pen = ImageDraw.Draw(canvas)
        for colour, box in people:
            left, top, right, bottom = (_FINE * side for side in box)
            middle, height = (left + right) / 2, bottom - top
            head, half = 0.08 * height, min(0.12 * height, (right - left) / 2)
            pen.ellipse((middle - head, top, middle + head, top + 2 * head), colour)
            body = middle - half, top + 2.2 * head, middle + half, bottom
            pen.rounded_rectangle(body, int(0.8 * half), colour)
        return canvas.reduce(_FINE)


class MapPanel:
    """The ground from above, with y upwards. `ground` is the result of `ground_map`."""

    def __init__(
        self, ground: dict[str, Any], names: tuple[str, ...], size: Size, text: int
    ) -> None:
        self.size, self._text = size, text
        self._middle, self._fine = np.array(ground["middle"]), _FINE * np.array(size)
        self._zoom = 0.86 * (self._fine / ground["size"]).min()  # fine pixels to a metre
        self._base = Image.new("RGB", self._fine.tolist(), _GROUND)
        pen = ImageDraw.Draw(self._base, "RGBA")
        for camera in ground["cameras"]:
            if len(camera["view"]) > 2:
                pen.polygon(self._pixels(camera["view"]).ravel().tolist(), f"{_TEXT}06")
        metres = 10.0 ** max(np.ceil(np.log10(2 * text * _FINE / self._zoom)), 0)  # to a square
        spacing, (width, height) = metres * self._zoom, self._base.size
        first = self._pixels(np.round(self._middle / metres) * metres)[0] % spacing
        for x in np.arange(first[0], width, spacing):
            pen.line((x, 0, x, height), _GRID, _FINE)
        for y in np.arange(first[1], height, spacing):
            pen.line((0, y, width, y), _GRID, _FINE)
        for name, camera in zip(names, ground["cameras"], strict=True):
            if camera["place"]:
                tag = label(name, _TEXT, BACKGROUND, _FINE * text)
                corner = self._pixels(camera["place"])[0] - np.divide(tag.size, 2)
                self._base.paste(tag, corner.astype(int).tolist())
        tag = label(f"A square is {metres:g} m", _TEXT, BACKGROUND, _FINE * text)
        self._base.paste(tag, (0, height - tag.height))

    def draw(self, recent: np.ndarray, frame: int, styles: list[Style]) -> Image.Image:
        """`recent` has one record for each person and frame, in time order and up to `frame`."""
        canvas, points = self._base.copy(), self._pixels(recent["ground"])
        pen, now = ImageDraw.Draw(canvas), recent["frame"] == frame
        for person in np.unique(recent["person"]).tolist():
            trail = points[recent["person"] == person].ravel().tolist()
            pen.line(trail, styles[person][1], _FINE * max(self._text // 6, 2))
        for person, point in zip(recent["person"][now].tolist(), points[now], strict=True):
            dot = _dot(*styles[person], _FINE * self._text)
            canvas.paste(dot, (point - dot.width / 2).astype(int).tolist(), dot)
        return canvas.reduce(_FINE)

    def _pixels(self, metres: Any) -> np.ndarray:
        """[N, 2] fine pixels."""
        offset = (np.reshape(metres, (-1, 2)) - self._middle) * (self._zoom, -self._zoom)
        return (self._fine / 2 + offset).clip(-1e5, 1e5)


@lru_cache(maxsize=1024)
def label(text: str, colour: str, background: str, size: int) -> Image.Image:
    """One line of text on a plate, which is far quicker to paste than to write again."""
    text, font = " ".join(text.split())[:40], _font(size)
    plate = Image.new("RGB", (int(font.getlength(text) + 0.5 * size), int(1.25 * size)), background)
    ImageDraw.Draw(plate).text((plate.width / 2, plate.height / 2), text, colour, font, "mm")
    return plate


@lru_cache(maxsize=1024)
def _dot(name: str, colour: str, size: int) -> Image.Image:
    side, name = int(1.7 * size), " ".join(name.split())[:4]
    dot = Image.new("RGBA", (side + 1, side + 1))
    pen = ImageDraw.Draw(dot)
    pen.ellipse((0, 0, side, side), colour, BACKGROUND, _FINE)
    pen.text((side / 2, side / 2), name, BACKGROUND, _font(2 * size // max(len(name), 2)), "mm")
    return dot


@cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    """Pillow's own font lacks most alphabets."""
    return ImageFont.truetype(
        Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans-Bold.ttf"), size
    )


def _ground_grid(rig: Rig, camera: int, size: Size) -> Image.Image:
    """The ground as the camera sees it: with a line at each whole metre."""
    centres = np.mgrid[: size[1], : size[0]][::-1].reshape(2, -1).T + 0.5
    pixels = torch.from_numpy(centres) * rig.size[camera] / torch.tensor(size)
    ground = rig.to_ground(pixels, torch.full((len(pixels),), camera)) + rig.origin[camera]
    metres = ground.numpy().reshape(size[1], size[0], 2)
    step = np.maximum(*map(np.abs, np.gradient(metres, axis=(0, 1))))  # metres to a pixel
    on_line = (abs(metres - metres.round()) < step).any(2)
    clear = np.nan_to_num(1 - 6 * step.max(2)).clip(0, 1)  # fades where the lines would merge
    stage = Image.new("RGB", size, BACKGROUND)
    for colour, share in ((_GROUND, clear), (_GRID, clear * on_line)):
        stage.paste(colour, mask=Image.fromarray((255 * share).astype(np.uint8)))
    return stage
