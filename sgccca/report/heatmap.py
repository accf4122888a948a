"""Where people spent their time: a layer for the summary's map, and `heatmap.png`."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from PIL import Image, ImageDraw
from scipy.ndimage import gaussian_filter

from sgccca.geometry.rig import Rig
from sgccca.report.floor_map import FloorMap, floor_maps
from sgccca.report.render.text import label, legible
from sgccca.report.spans import spoken
from sgccca.site import Site
from sgccca.site.answers import Answers
from sgccca.site.layout import mapped
from sgccca.utils.files import atomic

ZONE_COLOURS = ["#2563c9", "#0d8a6a", "#c23b8b", "#7c4dcc", "#8a7400", "#0b8fb0", "#7a5240"]
RAMP = [
    (255, 224, 130, 0),
    (255, 208, 97, 150),
    (251, 154, 60, 195),
    (226, 80, 43, 220),
    (150, 22, 44, 235),
]
_BLUR = 0.2  # metres, about a body's radius
_GAMMA = 0.7  # under 1, or the ways that people walk would pale beside a queue
_GRID = 2  # of the map's units in a pixel of the layer
_LABEL = 170, 42  # the room that one needs, in the map's units
_INK, _MUTED, _GROUND = "#1b2230", "#5d6878", "#f7f8fa"
_FINE, _LEGEND = 2, 70  # pixels of the PNG in a unit of the map; and units below it


@dataclass(frozen=True, eq=False)
class HeatMap:
    """One place."""

    frame: FloorMap
    layer: Image.Image  # RGBA
    most: float  # seconds in a square metre, at the ramp's end
    shapes: dict[str, Any]  # in the map's coordinates

    def picture(self) -> Image.Image:
        width, height = (round(side * _FINE) for side in self.frame.size)
        plan = self.frame.picture()
        floor = plan.resize((width, height)) if plan else Image.new("RGB", (width, height), _GROUND)
        heat = self.layer.resize((width, height), Image.Resampling.BICUBIC)
        floor.paste(heat, mask=heat)
        picture = Image.new("RGB", (max(width, 700 * _FINE), height + _LEGEND * _FINE), "white")
        self._draw_shapes(floor)
        picture.paste(floor, ((picture.width - width) // 2, 0))
        self._draw_legend(picture, self.frame.size[1])
        return picture

    def _draw_shapes(self, floor: Image.Image) -> None:
        for ring in self.shapes["area"]:
            _stroke(floor, ring, _MUTED, 1.5)
        for zone in self.shapes["zones"]:
            for ring in zone["rings"]:
                _stroke(floor, ring, zone["colour"], 3)
        for line in self.shapes["lines"]:
            for points in (line["ends"], line["arrow"]):
                _stroke(floor, points, _INK, 3.5)
        for kind in ("zones", "lines"):
            for number, shape in enumerate(self.shapes[kind], 1):
                name = legible(shape["name"], f"{kind[:-1]} {number}")
                _write(floor, name, shape["middle"], "white", shape.get("colour", _INK))
        for number, (name, place) in enumerate(self.frame.cameras.items(), 1):
            _write(floor, legible(name, f"camera {number}"), place, _MUTED, "#e4e7ec", 14)

    def _draw_legend(self, picture: Image.Image, top: float) -> None:
        bar = _coloured(np.linspace(0, 1, 420 * _FINE)[None].repeat(12 * _FINE, 0))
        picture.paste(bar, (20 * _FINE, round((top + 14) * _FINE)), bar)
        words = f"Time spent, from none to {spoken(self.most)} in a square metre"
        _write(picture, words, (230, top + 46), _MUTED, "white", 14)
        metres, length = self.frame.scale_bar()
        right = picture.width / _FINE - 20
        _stroke(picture, [(right - length, top + 20), (right, top + 20)], _INK, 3)
        place = self.frame.place and f"{legible(self.frame.place, 'a place')} · "
        _write(picture, f"{place}{metres:g} m", (right - length / 2, top + 46), _MUTED, "white", 14)


def heat_maps(answers: Answers, rig: Rig) -> list[HeatMap]:
    maps, empty = [], shapely.get_coordinates(answers.site.area)
    for frame in floor_maps(answers.site, rig, answers.cells if len(answers.cells) else empty):
        shape = [max(round(side / _GRID), 1) for side in frame.size]
        x, y = mapped(frame.from_ground, answers.cells).T
        reach = [(0, side) for side in frame.size]
        seconds = np.histogram2d(x, y, shape, reach, weights=answers.seconds)[0].T
        pixels = frame.metre / _GRID  # in a metre
        density = gaussian_filter(seconds, max(_BLUR * pixels, 1), mode="constant") * pixels**2
        most = float(np.quantile(density[seconds > 0], 0.995)) if seconds.any() else 0.0
        layer = _coloured((density / (most or 1)) ** _GAMMA)
        maps.append(HeatMap(frame, layer, most, _shapes(answers.site, frame)))
    return maps


def write_heatmap(path: Path, maps: list[HeatMap]) -> None:
    """Several places lie one below the other."""
    parts = [own.picture() for own in maps]
    tops = np.cumsum([0, *(part.height for part in parts)]).tolist()
    whole = Image.new("RGB", (max(part.width for part in parts), tops[-1]), "white")
    for part, top in zip(parts, tops, strict=False):
        whole.paste(part, (0, top))
    with atomic(path) as file:
        whole.save(file, "PNG")


def zone_colours(site: Site) -> dict[str, str]:
    return {name: ZONE_COLOURS[k % len(ZONE_COLOURS)] for k, name in enumerate(site.zones)}


def _shapes(site: Site, frame: FloorMap) -> dict[str, Any]:
    def rings(shape: Any) -> list[list[list[float]]]:
        found = shapely.get_rings(shapely.get_parts(shape))
        return [shapely.get_coordinates(ring).round(1).tolist() for ring in found]

    zones, lines, taken = [], [], list(frame.cameras.values())

    def label_at(spots: np.ndarray) -> list[float]:
        """The first of these that is clear of the labels so far, or else the clearest."""
        gaps = abs(spots[:, None] - np.array([*taken, (np.inf, np.inf)])) / _LABEL
        taken.append(spots[gaps.max(2).min(1).clip(max=1).argmax()])
        return taken[-1].round(1).tolist()

    for name, colour in zone_colours(site).items():
        if (shown := frame.of(site.zones[name])).area:
            left, top, right, bottom = shown.bounds
            levels = np.linspace(top, bottom, int((bottom - top) // 60) + 2)
            strips = [shown & shapely.box(left, a, right, b) for a, b in pairwise(levels)]
            middle = label_at(shapely.get_coordinates(shapely.point_on_surface(strips)))
            zones.append({"name": name, "colour": colour, "rings": rings(shown), "middle": middle})
    for name, ends in site.lines.items():
        if (shown := frame.of(shapely.LineString(ends))).length:
            first, second = ends = shapely.get_coordinates(shown)
            along = (second - first) / shown.length
            forward = frame.from_ground[:2, :2] @ site.forward(name)
            forward, foot = forward / np.hypot(*forward), (first + second) / 2
            tip = foot + 34 * forward
            barbs = [tip - 11 * forward + side * along for side in (8, -8)]
            arrow = np.array([foot, tip, barbs[0], tip, barbs[1]]).round(1).tolist()
            behind = forward * (min(14 + 8 * len(name), 90), 26)
            spots = first + np.outer([0.5, 0.25, 0.75, 0.1, 0.9], second - first) - behind
            drawn = {"ends": ends.round(1).tolist(), "arrow": arrow, "middle": label_at(spots)}
            lines.append({"name": name, **drawn})
    return {"area": rings(frame.of(site.area)) if site.area else [], "zones": zones, "lines": lines}


def _coloured(level: np.ndarray) -> Image.Image:
    stops = np.linspace(0, 1, len(RAMP))
    channels = [np.interp(level, stops, channel) for channel in zip(*RAMP, strict=True)]
    return Image.fromarray(np.dstack(channels).astype(np.uint8))


def _stroke(picture: Image.Image, points: Any, colour: str, width: float) -> None:
    path = (np.array(points) * _FINE).ravel().tolist()
    ImageDraw.Draw(picture).line(path, colour, round(width * _FINE), "curve")


def _write(
    picture: Image.Image, text: str, middle: Any, colour: str, ground: str, size: int = 18
) -> None:
    plate = label(text, colour, ground, size * _FINE)
    corner = np.multiply(middle, _FINE) - np.divide(plate.size, 2)
    corner = np.minimum(corner, np.subtract(picture.size, plate.size)).clip(0)
    picture.paste(plate, tuple(corner.astype(int).tolist()))
