"""Draws the two kinds of panel. Their input is an array of `BOX` records."""

from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import shapely
import torch
from PIL import Image, ImageDraw

from sgccca.geometry.rig import Rig
from sgccca.report.render.captions import Captions
from sgccca.report.render.text import label, legible
from sgccca.site import Site

Style = tuple[str, str]  # a person's name and colour
Size = tuple[int, int]

BACKGROUND, TEXT = "#11151c", "#d5dae3"
_GROUND, _GRID, _UNTRACKED = "#1c222d", "#303949", "#8a92a0"
_AREA, _ZONE, _LINE = "#7a8496", "#14a899", "#b65ad9"
_FINE = 2  # what has slanted edges is drawn this many times larger, and averaged down


class CameraPanel:
    """A camera's picture with its boxes. Without a picture, figures stand on a grid of metres."""

    def __init__(self, rig: Rig, camera: int, name: str, size: Size, text: int) -> None:
        self.size, self._text = size, text
        self._scale = np.tile(np.divide(size, rig.size[camera].numpy()), 2)
        self._title = label(name, TEXT, BACKGROUND, text)
        self._rig, self._camera = rig, camera

    def draw(
        self, picture: Image.Image | None, boxes: np.ndarray, styles: dict[int, Style]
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
    """One of `ground_maps`: the plan or a grid of metres, with the site's shapes."""

    def __init__(
        self, ground: dict[str, Any], site: Site, names: list[str], size: Size, text: int
    ) -> None:
        self.size, self._text, self._ground = size, text, ground
        self.cameras = [index for index, camera in enumerate(ground["cameras"]) if camera]
        self._fine = _FINE * np.array(size)
        self._zoom = (1 if ground["on_plan"] else 0.86) * (self._fine / ground["size"]).min()
        self._base = Image.new("RGB", self._fine.tolist(), _GROUND)
        if ground["on_plan"] and site.plan:
            extent = (self._zoom * np.array(ground["size"])).round().clip(min=1).astype(int)
            plan = site.plan.picture(int(extent.max())).resize(extent.tolist())
            self._base.paste(plan, ((self._fine - extent) // 2).tolist())
        else:
            self._draw_grid()
        self._labelled = list(self._draw_shapes())
        if ground["name"]:
            title = legible(ground["name"], f"the place of {names[self.cameras[0]]}")
            self._base.paste(label(title, TEXT, BACKGROUND, _FINE * text))
        for camera in self.cameras:
            if place := ground["cameras"][camera]["place"]:
                tag = label(names[camera], TEXT, BACKGROUND, _FINE * text)
                _paste_around(self._base, tag, self._pixels(place)[0])

    def draw(
        self,
        recent: np.ndarray,
        now: np.ndarray,
        styles: dict[int, Style],
        captions: Captions,
        index: int,
    ) -> Image.Image:
        """`recent` has one record for each person and instant, in time order, up to `now`."""
        canvas, trails = self._base.copy(), np.concatenate([recent, now])
        pen, points = ImageDraw.Draw(canvas), self._pixels(trails["ground"]).clip(-1e5, 1e5)
        for person in np.unique(trails["person"]).tolist():
            trail = points[trails["person"] == person].ravel().tolist()
            pen.line(trail, styles[person][1], _FINE * max(self._text // 6, 2))
        for kind, name, point in self._labelled:
            words, colour = (captions.zone, _ZONE) if kind == "zone" else (captions.line, _LINE)
            tag = label(words(name, index), "#ffffff", colour, _FINE * self._text)
            _paste_around(canvas, tag, point)
        for person, point in zip(now["person"].tolist(), points[len(recent) :], strict=True):
            dot = _dot(*styles[person], _FINE * self._text)
            canvas.paste(dot, (point - dot.width / 2).astype(int).tolist(), dot)
        return canvas.reduce(_FINE)

    def _draw_grid(self) -> None:
        pen, (width, height) = ImageDraw.Draw(self._base, "RGBA"), self._base.size
        for camera in filter(None, self._ground["cameras"]):
            if len(camera["view"]) > 2:
                pen.polygon(self._pixels(camera["view"]).ravel().tolist(), f"{TEXT}06")
        metres = 10.0 ** max(np.ceil(np.log10(2 * self._text * _FINE / self._zoom)), 0)  # a square
        spacing = metres * self._zoom
        first = (self._fine / 2 - self._zoom * np.array(self._ground["middle"])) % spacing
        for x in np.arange(first[0], width, spacing):
            pen.line((x, 0, x, height), _GRID, _FINE)
        for y in np.arange(first[1], height, spacing):
            pen.line((0, y, width, y), _GRID, _FINE)
        tag = label(f"A square is {metres:g} m", TEXT, BACKGROUND, _FINE * self._text)
        self._base.paste(tag, (0, height - tag.height))

    def _draw_shapes(self) -> Iterator[tuple[str, str, np.ndarray]]:
        """Yields the kind and the name of each one in sight, and where its caption goes."""
        pen, panel = ImageDraw.Draw(self._base, "RGBA"), shapely.box(0, 0, *self._base.size)
        outlines = [(None, self._ground["area"]), *self._ground["zones"].items()]
        for name, rings in outlines:
            parts = [shapely.Polygon(self._pixels(ring)) for ring in rings]
            shape = shapely.MultiPolygon(parts).buffer(0) & panel
            for part in shapely.get_parts(shape):
                if part.area:
                    corners = shapely.get_coordinates(part.exterior).ravel().tolist()
                    pen.polygon(corners, f"{_ZONE}30" if name else f"{_AREA}00")
                    pen.line(corners, _ZONE if name else _AREA, 2 * _FINE)
            if name and shape.area:
                yield "zone", name, np.array([shape.centroid.x, shape.bounds[1]])  # on its top edge
        for name, line in self._ground["lines"].items():
            if (seen := shapely.LineString(self._pixels(line["ends"])) & panel).length:
                ends, forward = shapely.get_coordinates(seen), self._linear(line["forward"])[0]
                ahead = _FINE * self._text * forward / np.hypot(*forward)
                aside = 0.6 * np.array([ahead[1], -ahead[0]])
                pen.line(ends.ravel().tolist(), _LINE, 3 * _FINE)
                pen.polygon(
                    (ends.mean(0) + np.array([aside, ahead, -aside])).ravel().tolist(), _LINE
                )
                yield "line", name, ends[-1]

    def _pixels(self, metres: Any) -> np.ndarray:
        """[N, 2] fine pixels."""
        on_map = self._linear(metres) + np.array(self._ground["to_map"])[:, 2]
        return (self._fine / 2 + (on_map - self._ground["middle"]) * self._zoom).clip(-1e7, 1e7)

    def _linear(self, metres: Any) -> np.ndarray:
        return np.reshape(metres, (-1, 2)) @ np.array(self._ground["to_map"])[:, :2].T


def _paste_around(canvas: Image.Image, tag: Image.Image, point: np.ndarray) -> None:
    """As near to the point as it fits."""
    corner = (point - np.divide(tag.size, 2)).clip(0, np.subtract(canvas.size, tag.size))
    canvas.paste(tag, corner.astype(int).tolist())


@lru_cache(maxsize=1024)
def _dot(name: str, colour: str, size: int) -> Image.Image:
    side, name = int(1.7 * size), name[:4]
    dot, disc = (
        Image.new("RGBA", (side + 1, side + 1), colour),
        Image.new("L", (side + 1, side + 1)),
    )
    tag = label(name, BACKGROUND, colour, 2 * size // max(len(name), 2))
    dot.paste(tag, ((dot.width - tag.width) // 2, (dot.height - tag.height) // 2))
    ImageDraw.Draw(dot).ellipse((0, 0, side, side), None, BACKGROUND, _FINE)
    ImageDraw.Draw(disc).ellipse((0, 0, side, side), 255)
    dot.putalpha(disc)
    return dot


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
