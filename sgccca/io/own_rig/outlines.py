"""The shapes in `rig.yaml`, which are its area, zones and lines, and its floor plan."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import shapely
from PIL import ExifTags, Image
from pydantic import BaseModel, BeforeValidator, Field

from sgccca.errors import InputError, suggest, warn
from sgccca.geometry.outline import Outline, Plan
from sgccca.io.settings import File, Setting, Unparsed

_FORMS = (
    "write [[x, y], ...] in metres, {camera: NAME, pixels: [[x, y], ...]} or {plan: [[x, y], ...]}"
)
_PLAN = "write {image: floor.png, points: [[pixel x, pixel y, ground x, ground y], ...]}"
_FARTHEST = 1e9  # metres or pixels
_THINNEST = 0.02  # the breadth of the plan's points over their length
_MISS = 0.5  # metres by which one of them may be off
_STRETCH = 1.25  # of the plan along one axis, against the other


class _PlanSettings(BaseModel):
    image: File = None
    points: Unparsed = None
    is_ground: Annotated[
        bool, Field(description="write true or false"), BeforeValidator(Setting.text)
    ] = False


@dataclass(frozen=True)
class ShapeReader:
    """Words where shapes belong are a note, as rigs were free to have before, and are ignored."""

    cameras: Collection[str]
    plan: Plan | None

    def area(self, setting: Setting | None) -> Outline | None:
        return self._polygon(setting) if _is_meant(setting, "polygon", _FORMS) and setting else None

    def zones(self, setting: Setting | None) -> dict[str, Outline]:
        return {name: self._polygon(own) for name, own in _named(setting, "zone").items()}

    def lines(self, setting: Setting | None) -> dict[str, Outline]:
        return {name: self._line(own) for name, own in _named(setting, "line").items()}

    def _polygon(self, setting: Setting) -> Outline:
        outline = self._outline(setting)
        if len(outline.corners) < 3:
            raise setting.error("is not a list of three or more corners", _FORMS)
        if not shapely.Polygon(outline.corners).is_valid:
            fix = "list its corners in the order in which one would walk around it"
            raise setting.error("crosses itself or encloses nothing", fix)
        return outline

    def _line(self, setting: Setting) -> Outline:
        outline = self._outline(setting)
        if len(outline.corners) != 2 or len(set(outline.corners)) < 2:
            raise setting.error("is not a list of two different points", _FORMS)
        return outline

    def _outline(self, setting: Setting) -> Outline:
        if not setting.is_mapping:
            return Outline(_pairs(setting))
        entries = {key.lower(): entry for key, entry in setting.entries().items()}
        if entries.keys() == {"plan"}:
            if not (self.plan and self.plan.is_placed):
                lacks = "has no points" if self.plan else "is not named"
                raise setting.error(f"is drawn on the plan, which {lacks}", f"under plan, {_PLAN}")
            return Outline(_pairs(entries["plan"]), on_plan=True)
        if entries.keys() != {"camera", "pixels"}:
            keys = ", ".join(entries) or "of an empty mapping"
            raise setting.error(f"has the keys {keys}", _FORMS)
        if (camera := entries["camera"].text()) not in self.cameras:
            cause = f'is drawn in the unknown camera "{camera}"'
            raise setting.error(cause, suggest(camera, self.cameras))
        return Outline(_pairs(entries["pixels"]), camera)


def read_plan(setting: Setting | None) -> Plan | None:
    if setting and setting.is_text and re.search(r"\.[a-zA-Z]{3,4}$", setting.text()):
        return open_plan(setting.path())
    if not (_is_meant(setting, "floor plan", _PLAN) and setting):
        return None
    stated = setting.validated(_PlanSettings)
    if not stated.image or (stated.points and stated.is_ground):
        raise setting.error(
            "has both points and is_ground" if stated.image else "has no image", _PLAN
        )
    plan = open_plan(stated.image, _plan_points(stated.points), stated.is_ground)
    if stated.points:
        _warn_of_misfit(plan, stated.points)
    return plan


def open_plan(image: Path, points: Any = (), is_ground: bool = False) -> Plan:
    """Its pixels are those that a viewer shows, which turns a photograph upright."""
    try:
        with Image.open(image) as picture:
            turned = picture.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
            size = (picture.height, picture.width) if turned else picture.size
    except FileNotFoundError:
        raise InputError("does not exist", "put the floor plan there", image) from None
    except (OSError, Image.DecompressionBombError):
        cause = "is no picture that can be read as a floor plan"
        raise InputError(
            cause, "save it as PNG or JPEG, a few thousand pixels wide", image
        ) from None
    return Plan(image, size, points, is_ground)


def outline_entry(outline: Outline) -> Any:
    """What `ShapeReader` reads back."""
    corners = [[float(x), float(y)] for x, y in outline.corners]
    if outline.camera is not None:
        return {"camera": outline.camera, "pixels": corners}
    return {"plan": corners} if outline.on_plan else corners


def plan_entry(plan: Plan, image: str) -> dict[str, Any]:
    """What `read_plan` reads back."""
    points = [[*map(float, point)] for point in plan.points]
    given = {"image": image, "points": points, "is_ground": plan.is_ground}
    return {key: value for key, value in given.items() if value}


def _is_meant(setting: Setting | None, what: str, fix: str) -> bool:
    if setting and setting.is_text and not set(",[") & set(setting.text()):
        warn(f"{setting.error(f'is no {what}, and is ignored', fix)}")
        return False
    return setting is not None


def _named(setting: Setting | None, kind: str) -> dict[str, Setting]:
    fix = f"give each {kind} an indented line, as in `name: [[x, y], ...]`"
    if not (_is_meant(setting, f"list of {kind}s", fix) and setting):
        return {}
    if not setting.is_mapping:
        if all(item.is_text and not re.search(r"\d", item.text()) for item in setting.items()):
            if setting.items():
                warn(f"{setting.error('has no shapes, and is ignored', fix)}")
            return {}
        raise setting.error("have no names", fix)
    entries = setting.entries()
    if "" in entries:
        raise setting.error(f"has a {kind} without a name", fix)
    return {name: Setting(f'{kind} "{name}"', own.node, own.file) for name, own in entries.items()}


def _pairs(setting: Setting) -> tuple[tuple[float, float], ...]:
    """Empty for anything but a list of [x, y]."""
    if setting.is_text or (pairs := setting.array()).shape[1:] != (2,):
        return ()
    if abs(pairs).max() > _FARTHEST:
        raise setting.error("has a point that lies beyond any floor", "correct its numbers")
    return tuple((x, y) for x, y in pairs.tolist())


def _plan_points(setting: Setting | None) -> tuple[tuple[float, ...], ...]:
    if setting is None:
        return ()
    points: np.ndarray = np.empty(0) if setting.is_text else setting.array()
    if points.shape[1:] != (4,) or len(points) < 3 or abs(points).max() > _FARTHEST:
        raise setting.error("is not a list of three or more rows of four numbers", _PLAN)
    for half in np.hsplit(points - points.mean(0), 2):
        length, breadth = np.linalg.svd(half, compute_uv=False)
        if breadth <= _THINNEST * length:
            raise setting.error("lie on one line", "choose points as far apart as a room's corners")
    return tuple(tuple(map(float, row)) for row in points)


def _warn_of_misfit(plan: Plan, setting: Setting) -> None:
    points, matrix = np.array(plan.points), plan.from_ground
    most, least = np.linalg.svd(matrix[:2, :2], compute_uv=False)
    fix = "pair each pixel with its own point on the ground, in metres"
    if least <= _THINNEST * most:
        raise setting.error("fit no plan", fix)
    gaps = points[:, 2:] @ matrix[:2, :2].T + matrix[:2, 2] - points[:, :2]
    if (miss := np.hypot(*gaps.T).max() / np.sqrt(most * least)) > _MISS:
        warn(f"{setting.error(f'of the plan disagree by up to {miss:.1f} m', fix)}")
    elif most > _STRETCH * least:
        warn(f"{setting.error(f'stretch the plan {most / least:.1f} times along one side', fix)}")
