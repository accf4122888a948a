"""A rig's area, zones, lines and plan, all brought into the metres of `ground_x` and `ground_y`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import shapely
import torch
from PIL import Image, ImageOps
from shapely.geometry.base import BaseGeometry

from sgccca.errors import InputError
from sgccca.geometry.outline import Outline, Plan
from sgccca.geometry.rig import Rig
from sgccca.io.own_rig import RigConfig

_PIECES = 256  # of an outline's length, so that its straight edges follow a lens's bend
_BELOW_HORIZON = 0.1  # pixels, at which a shape that passes the horizon is cut


def mapped(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """[..., 2] points through a [3, 3] homography."""
    lifted = points @ matrix[:, :2].T + matrix[:, 2]
    return lifted[..., :2] / lifted[..., 2:]


@dataclass(frozen=True, eq=False)
class PlacedPlan:
    """The floor plan, with its place on the ground."""

    image: Path
    size: tuple[int, int]
    from_ground: np.ndarray  # [3, 3] affine, from metres to its pixels

    def picture(self, longest: int = 1600) -> Image.Image:
        return plan_picture(self.image, longest)


@dataclass(frozen=True, eq=False)
class Site:
    """The shapes that people are counted in. One from a camera may reach to its horizon."""

    area: BaseGeometry | None = None
    zones: Mapping[str, BaseGeometry] = field(default_factory=dict)
    lines: Mapping[str, np.ndarray] = field(default_factory=dict)  # [2, 2] first and second point
    plan: PlacedPlan | None = None
    handedness: int = 1  # -1 if the ground's y lies clockwise of its x, seen from above

    @classmethod
    def of(cls, config: RigConfig, rig: Rig) -> Self:
        """`rig` is the config's cameras in metres, as a recording has them."""
        area, zones, lines, placed = (
            config.area,
            config.zones,
            config.lines,
            _placed(config.plan, rig),
        )
        try:
            return cls(
                _polygon("the area", area, rig, placed) if area else None,
                {n: _polygon(f'zone "{n}"', own, rig, placed) for n, own in zones.items()},
                {n: _on_ground(f'line "{n}"', own, rig, placed) for n, own in lines.items()},
                placed,
                _handedness(rig),
            )
        except InputError as error:
            raise error.at(config.file) from None

    def holds(self, ground: np.ndarray) -> np.ndarray:
        """[N] whether each point lies in the area or on its edge. Without one, every point does."""
        if self.area is None:
            return np.ones(len(ground), bool)
        return shapely.intersects_xy(self.area, *ground.T)

    def outside(self, zone: BaseGeometry) -> float:
        """The share of it that lies outside the area, and so counts nobody."""
        return (zone - self.area).area / zone.area if self.area else 0.0

    def forward(self, line: str) -> np.ndarray:
        """[2] the unit vector that crosses the line from its left to its right."""
        x, y = self.lines[line][1] - self.lines[line][0]
        return self.handedness * np.array([y, -x]) / np.hypot(x, y)

    @property
    def to_map(self) -> np.ndarray:
        """[3, 3] from metres to a picture from above, with y down: the plan, if there is one."""
        return self.plan.from_ground if self.plan else np.diag([1.0, -self.handedness, 1.0])

    def drawing(self) -> dict[str, Any]:
        """The shapes as plain lists, for a page."""
        return {
            "area": _rings(self.area),
            "zones": {name: _rings(zone) for name, zone in self.zones.items()},
            "lines": {
                name: {"ends": ends.round(3).tolist(), "forward": self.forward(name).tolist()}
                for name, ends in self.lines.items()
            },
        }


def plan_picture(image: Path, longest: int) -> Image.Image:
    """In RGB, on white where it is transparent, and with no side over `longest` pixels."""
    try:
        with Image.open(image) as stored:
            picture = ImageOps.exif_transpose(stored).convert("RGBA")
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(f"cannot be read ({error})", "save it as a PNG", image) from None
    picture.thumbnail((longest, longest))
    return Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture).convert("RGB")


def _handedness(rig: Rig) -> int:
    """A picture's y lies clockwise of its x, and cameras look from above. Most of them decide."""
    return -1 if rig.homography[rig.has_homography].det().sign().sum() > 0 else 1


def _placed(plan: Plan | None, rig: Rig) -> PlacedPlan | None:
    if plan and plan.is_ground:
        scale = float(rig.units_per_metre[0])
        return PlacedPlan(plan.image, plan.size, np.diag([scale, scale, 1.0]))
    return PlacedPlan(plan.image, plan.size, plan.from_ground) if plan and plan.points else None


def _polygon(what: str, outline: Outline, rig: Rig, plan: PlacedPlan | None) -> BaseGeometry:
    if outline.camera is None:
        return shapely.Polygon(_on_ground(what, outline, rig, plan))
    drawn, camera = shapely.Polygon(outline.corners), _calibrated(what, outline.camera, rig)
    if rig.has_lens[camera]:
        edge = torch.from_numpy(shapely.get_coordinates(drawn.segmentize(drawn.length / _PIECES)))
        straight = rig.undistort(edge, torch.full((len(edge),), camera)).numpy()
        straight = straight[np.isfinite(straight).all(1)]
        drawn = shapely.Polygon(straight if len(straight) > 3 else None).buffer(0)
    homography = rig.homography[camera].numpy()
    floor = _below_horizon(drawn, homography[2])
    if not floor.area:
        raise _above_horizon(what, outline.camera)
    return shapely.transform(floor, lambda p: mapped(homography, p) + rig.origin[0].numpy())


def _below_horizon(drawn: BaseGeometry, horizon: np.ndarray) -> BaseGeometry:
    """The part of a shape in pixels where `horizon` · (u, v, 1) is positive."""
    corners, steepness = shapely.get_coordinates(drawn), np.hypot(*horizon[:2])
    depth = corners @ horizon[:2] + horizon[2] - _BELOW_HORIZON * steepness
    if (depth > 0).all():
        return drawn
    down = horizon[:2] / steepness
    foot, along = corners[0] - down * depth[0] / steepness, np.array([down[1], -down[0]])
    reach = drawn.length * np.array([-along, along, along + down, down - along])
    return drawn.intersection(shapely.Polygon(foot + reach))


def _on_ground(what: str, outline: Outline, rig: Rig, plan: PlacedPlan | None) -> np.ndarray:
    corners = np.array(outline.corners, float)
    if outline.camera is not None:
        camera = torch.full((len(corners),), _calibrated(what, outline.camera, rig))
        ground = (rig.to_ground(torch.from_numpy(corners), camera) + rig.origin[0]).numpy()
        if np.isnan(ground).any():
            raise _above_horizon(what, outline.camera)
        return ground
    if not outline.on_plan:
        return corners
    assert plan  # the rig's reader has seen to that
    return mapped(np.linalg.inv(plan.from_ground), corners)


def _above_horizon(what: str, camera: str) -> InputError:
    cause = f'{what} lies above the horizon of camera "{camera}"'
    return InputError(cause, "draw it on the floor, where people's feet are")


def _calibrated(what: str, camera: str, rig: Rig) -> int:
    if not rig.has_homography[index := rig.names.index(camera)]:
        cause = f'{what} is drawn in camera "{camera}", which has no calibration'
        raise InputError(cause, "calibrate it, or draw in another camera")
    return index


def _rings(shape: BaseGeometry | None) -> list[list[list[float]]]:
    rings = shapely.get_rings(shapely.get_parts(shape or shapely.Polygon()))
    return [shapely.get_coordinates(ring)[:-1].round(3).tolist() for ring in rings]
