"""What calibrating does to a rig's plan and shapes, which are tied to its ground frame."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sgccca.calibrate.points import PointFit, fit_points
from sgccca.errors import InputError, note, warn
from sgccca.geometry.outline import Plan
from sgccca.geometry.rig import Camera
from sgccca.io.own_rig import RigConfig, read_rig

_OVERHANG = 0.1  # of the plan's side, by which a point may lie beyond it
_HUDDLE = 0.03  # of that side: points that span less are no pixels of it


def with_points(
    config: RigConfig, path: Path, afresh: bool = False
) -> tuple[RigConfig, list[dict[str, Any]]]:
    """The rig with the cameras of a table of points, and each point's fit.

    In a rig with a plan, x and y are its pixels, unless their headings name a unit. A plan that
    has no place yet becomes the ground itself, so nobody needs to know its scale. `afresh` says
    that the rig has been calibrated before, in a frame that is given up.
    """
    fit, plan = fit_points(config.cameras, path), config.plan
    if not (plan and _are_pixels(fit, plan, config.units_per_metre or 1.0, path)):
        unit = (
            fit.units_per_metre or config.units_per_metre or (1.0 if plan and plan.points else None)
        )
        if plan and plan.is_ground:
            cause = "is not in pixels of the plan, to which the rig is calibrated"
            raise InputError(cause, "give pixels, or take is_ground out of the rig's plan", path)
        return replace(config, cameras=fit.cameras, units_per_metre=unit), fit.points
    note(f"x and y in {path.name} are taken as pixels of {plan.image.name}")
    fitted = {point["camera"] for point in fit.points}
    if plan.points:
        unit = config.units_per_metre or 1.0
        if not config.units_per_metre and len(config.uncalibrated) < len(config.cameras):
            unit = float(read_rig(config, embeddings=False).rig.units_per_metre[0])
        to_ground = np.diag([unit, unit, 1]) @ np.linalg.inv(plan.from_ground)
        cameras = tuple(
            replace(camera, homography=to_ground @ np.asarray(camera.homography))
            if camera.name in fitted
            else camera
            for camera in fit.cameras
        )
        return replace(config, cameras=cameras, units_per_metre=unit), fit.points
    if plan.is_ground:
        return replace(config, cameras=fit.cameras), fit.points
    # Cameras without points lie in the old frame, so they are recovered anew in the plan's.
    had_frame = afresh or len(config.uncalibrated) < len(config.cameras)
    cameras = tuple(c if c.name in fitted else _without_pose(c) for c in fit.cameras)
    config = replace(
        without_ground_frame(config),
        cameras=cameras,
        plan=replace(plan, is_ground=True),
        metric=False,
        units_per_metre=None if had_frame else config.units_per_metre,
    )
    return config, fit.points


def without_ground_frame(config: RigConfig) -> RigConfig:
    """For cameras that get a frame of their own: only shapes in their pixels still hold."""
    zones, lines = (
        {name: own for name, own in shapes.items() if own.camera is not None}
        for shapes in (config.zones, config.lines)
    )
    area = config.area if config.area and config.area.camera is not None else None
    plan = config.plan and Plan(config.plan.image, config.plan.size)
    lost = [
        *["its area"] * (area != config.area),
        *(f'zone "{name}"' for name in config.zones if name not in zones),
        *(f'line "{name}"' for name in config.lines if name not in lines),
        *["the place of its plan"] * (plan != config.plan),
    ]
    if lost:
        warn(
            f"{config.file}: {', '.join(lost)} {'is' if len(lost) == 1 else 'are'} left out, "
            "because the cameras get a ground frame of their own; draw in a camera's pixels, or "
            "anew in the new rig"
        )
    return replace(config, area=area, zones=zones, lines=lines, plan=plan)


def _are_pixels(fit: PointFit, plan: Plan, unit: float, path: Path) -> bool:
    def lie_on_plan(pixels: np.ndarray) -> bool:
        within = (abs(pixels / plan.size - 0.5) <= 0.5 + _OVERHANG).all()
        return bool(within and np.ptp(pixels, axis=0).max() >= _HUDDLE * max(plan.size))

    if fit.units_per_metre:
        return False
    given = np.array([[p["x"], p["y"]] for p in fit.points if p["inlier"]])
    if plan.points and not fit.in_pixels:
        matrix = plan.from_ground
        if lie_on_plan(given / unit @ matrix[:2, :2].T + matrix[:2, 2]):
            return False
    if not (fit.in_pixels or lie_on_plan(given)):
        raise InputError(
            f"its x and y do not look like pixels of the {plan.size[0]}×{plan.size[1]} plan",
            "name their unit in the headings, as in x (m), x (cm) or x (px)",
            path,
        )
    return True


def _without_pose(camera: Camera) -> Camera:
    return replace(camera, homography=None, projection=None)
