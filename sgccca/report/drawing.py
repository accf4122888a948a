"""`draw.html`: the cameras' empty views and the floor, to draw shapes on and get their YAML.

It is a page of its own because it shows the premises, and maybe someone who sat still all day.
"""

from dataclasses import replace
from pathlib import Path
from tempfile import gettempdir
from typing import Any

import numpy as np
import torch

from sgccca.geometry.outline import Outline, Plan
from sgccca.geometry.rig import Rig
from sgccca.io.own_rig import RigConfig
from sgccca.io.own_rig.footage import read_stamps
from sgccca.io.own_rig.writer import reach
from sgccca.pipeline.overview import Overview
from sgccca.report.floor_map import floor_maps
from sgccca.report.heatmap import ZONE_COLOURS
from sgccca.report.page import data_url, write_page
from sgccca.site import Site
from sgccca.site.layout import plan_picture
from sgccca.utils.files import protect_inputs
from sgccca.video.empty_view import empty_view

_FEET = 1500  # dots that show where people walked
_MESH = 33  # points along each side of a picture, between which its lens is interpolated


def write_drawing_page(config: RigConfig, page: Path) -> dict[str, Any]:
    """It needs neither boxes nor a calibration. Returns the cameras that have a picture."""
    protect_inputs(page, config.inputs)
    overview = Overview.of(config, page.parent if page.parent.is_dir() else Path(gettempdir()))
    sample, plan = overview.sample, config.plan
    rig, frames = sample.rig, sample.frames if len(sample) else _frames_of_footage(config)
    has_unit = bool(len(sample) or config.units_per_metre or (plan and plan.is_ground))
    site = Site.of(replace(config, area=None, zones={}, lines={}), rig)
    feet = overview.feet()
    feet = feet[:: len(feet) // _FEET + 1]
    cameras = []
    for index, name in enumerate(rig.names):
        view = empty_view(sample, index, frames)
        known = has_unit and bool(rig.has_homography[index])
        to_ground = rig.reframed(-rig.origin[0]).homography[index].tolist()
        cameras.append(
            {
                "name": name,
                "size": rig.size[index].tolist(),
                "place": rig.places[index],
                "picture": view and data_url(view),
                "to_ground": to_ground if known else None,
                "mesh": _mesh(rig, index),
            }
        )
    maps = floor_maps(replace(site, plan=None), rig, feet) if len(feet) else ()
    shapes = [
        *([_shape("area", "area", config.area)] if config.area else []),
        *(_shape("zone", name, own) for name, own in config.zones.items()),
        *(_shape("line", name, own) for name, own in config.lines.items()),
    ]
    data = {
        "cameras": cameras,
        "maps": [
            {"place": m.place, "size": m.size, "from_ground": m.from_ground.tolist()} for m in maps
        ],
        "plan": plan and _plan(plan, config.file.parent, rig),
        "shapes": shapes,
        "feet": feet.round(2).tolist(),
        "colours": ZONE_COLOURS,
    }
    write_page(
        page, "site/draw.html", config.inputs, title="Draw the site", rig=config.file, data=data
    )
    return {"output": str(page), "pictured": [own["name"] for own in cameras if own["picture"]]}


def _frames_of_footage(config: RigConfig) -> np.ndarray:
    stamps = read_stamps(config)
    shortest = min((own.length for own in stamps.cameras if own.length), default=0)
    return np.unique(np.linspace(0, max(shortest - 1, 0), 50).astype(int))


def _mesh(rig: Rig, camera: int) -> list[list[float] | None] | None:
    """Row by row, where a grid over the picture lies without the lens; None if there is no lens."""
    if not rig.has_lens[camera]:
        return None
    steps = torch.linspace(0, 1, _MESH)
    grid = torch.cartesian_prod(steps, steps).flip(1) * rig.size[camera]
    straight = rig.undistort(grid, torch.full((len(grid),), camera)).numpy().round(2)
    return [point.tolist() if np.isfinite(point).all() else None for point in straight]


def _shape(kind: str, name: str, outline: Outline) -> dict[str, Any]:
    drawn = {"camera": outline.camera, "on_plan": outline.on_plan, "points": outline.corners}
    return {"kind": kind, "name": name} | drawn


def _plan(plan: Plan, folder: Path, rig: Rig) -> dict[str, Any]:
    return {
        "image": reach(plan.image, folder),
        "size": plan.size,
        "picture": data_url(plan_picture(plan.image, 2000)),
        "points": plan.points,
        "scale": float(rig.units_per_metre[0]) if plan.is_ground else None,
    }
