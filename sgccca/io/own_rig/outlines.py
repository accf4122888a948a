"""Polygons in `rig.yaml`: a list of corners in metres, or `{camera: ..., pixels: ...}`."""

from collections.abc import Collection
from typing import Any

import shapely

from sgccca.errors import suggest, warn
from sgccca.geometry.outline import Outline
from sgccca.io.settings import Setting

_FORMS = "write [[x, y], ...] in metres, or {camera: NAME, pixels: [[x, y], ...]}"


def read_area(setting: Setting | None, cameras: Collection[str]) -> Outline | None:
    """A plain word or number is no polygon but a note, as rigs were free to have before."""
    if setting and setting.is_text and not set(",[") & set(setting.text()):
        warn(f"{setting.error('is no polygon, and is ignored', _FORMS)}")
        return None
    return read_polygon(setting, cameras) if setting else None


def read_polygon(setting: Setting, cameras: Collection[str]) -> Outline:
    if not setting.is_mapping:
        return Outline(_corners(setting))
    entries = setting.entries()
    if entries.keys() != {"camera", "pixels"}:
        raise setting.error(f"has the keys {', '.join(entries) or 'of an empty mapping'}", _FORMS)
    if (camera := entries["camera"].text()) not in cameras:
        raise setting.error(f'is drawn in the unknown camera "{camera}"', suggest(camera, cameras))
    return Outline(_corners(entries["pixels"]), camera)


def outline_entry(outline: Outline) -> Any:
    """What `read_polygon` reads back."""
    corners = [[float(x), float(y)] for x, y in outline.corners]
    return corners if outline.camera is None else {"camera": outline.camera, "pixels": corners}


def _corners(setting: Setting) -> tuple[tuple[float, float], ...]:
    if setting.is_text or (corners := setting.array()).shape[1:] != (2,) or len(corners) < 3:
        raise setting.error("is not a list of three or more corners", _FORMS)
    if not shapely.Polygon(corners).is_valid:
        fix = "list its corners in the order in which one would walk around it"
        raise setting.error("crosses itself or encloses nothing", fix)
    return tuple((x, y) for x, y in corners.tolist())
