"""Homographies from points that were clicked in a picture and measured on the ground."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from sgccca.calibrate.homography import HomographyFit, collinear, fit_homography
from sgccca.errors import InputError, warn
from sgccca.geometry.rig import Camera, Rig
from sgccca.io.own_rig.boxes import CameraNames
from sgccca.io.tables import Table, read_table

_COLUMNS = ["u", "v", "x", "y"]
_TOLERANCE = 0.015  # of the picture's diagonal: a point that misses by more is left out
_THINNEST = {"on the ground": 0.02, "in the picture": 0.005}  # breadth over length, of a line
_MOST_POINTS = 2000  # for one camera


@dataclass(frozen=True)
class PointFit:
    cameras: tuple[Camera, ...]  # one without points is unchanged
    points: list[dict[str, Any]]  # camera, line, u, v, x, y, error (ground units), pixels, inlier


def fit_points(cameras: Sequence[Camera], path: Path) -> PointFit:
    """Fit each camera that has rows in a table of camera, u, v (pixels), x, y (any ground unit)."""
    table = read_table(path, required=["camera", *_COLUMNS])
    if not len(table):
        raise InputError("has no points", "give each camera at least four rows", path)
    owner = CameraNames([camera.name for camera in cameras]).indices(table)
    fitted, points = list(cameras), []
    for index in np.unique(owner):
        fitted[index], own = _fit_camera(cameras[index], table.take(owner == index))
        points += own
    return PointFit(tuple(fitted), points)


def _fit_camera(camera: Camera, table: Table) -> tuple[Camera, list[dict[str, Any]]]:
    values = _read_values(camera, table)
    clicked, first = torch.tensor(values[:, :2]), torch.zeros(len(table), dtype=torch.long)
    pixels, ground = Rig.from_cameras([camera]).undistort(clicked, first).numpy(), values[:, 2:]
    fit = _trusted_fit(camera, table, pixels, ground)
    if len(table) == 4:
        warn(f'camera "{camera.name}": four points always fit exactly, so add more to see errors')
    if not fit.inlier.all():
        lines = ", ".join(map(str, table.lines[~fit.inlier]))
        warn(f'{table.path}: camera "{camera.name}" was fitted without its point in line {lines}')
    columns = dict(zip(_COLUMNS, values.T, strict=True)) | {
        "line": table.lines,
        "error": fit.ground_error,
        "pixels": fit.pixel_error,
        "inlier": fit.inlier,
    }
    points = [
        {"camera": camera.name} | {key: column[row].item() for key, column in columns.items()}
        for row in range(len(table))
    ]
    return replace(camera, homography=fit.homography, projection=None), points


def _read_values(camera: Camera, table: Table) -> np.ndarray:
    """[points, 4] u, v, x, y."""
    values = np.column_stack([table.numbers(name) for name in _COLUMNS])
    size = np.array(camera.size)
    table.refuse(
        (abs(values[:, :2] / size - 0.5) > 1).any(1) | (abs(values[:, 2:]) > 1e15).any(1),
        f"the point lies far outside the {size[0]:g}×{size[1]:g} picture or any ground",
        "give u and v in pixels of that size, and x and y on the ground",
    )
    if not 4 <= len(table) <= _MOST_POINTS:
        cause = f'camera "{camera.name}" has {len(table):,} point{"s" * (len(table) > 1)}'
        fix = f"give from 4 to {_MOST_POINTS:,}; six or more let a wrong one be found"
        raise table.error(0, cause, fix)
    return values


def _trusted_fit(
    camera: Camera, table: Table, pixels: np.ndarray, ground: np.ndarray
) -> HomographyFit:
    def require_spread(kept: np.ndarray, which: str) -> None:
        for place, points in zip(_THINNEST, (ground[kept], pixels[kept]), strict=True):
            if collinear(points, _THINNEST[place]):
                raise table.error(
                    0,
                    f'camera "{camera.name}" has collinear points: all {which}, or all but one, '
                    f"lie on a line {place}",
                    "give four with no three on a line, as a rectangle's corners",
                )

    require_spread(np.ones(len(table), dtype=bool), "of them")
    fit = fit_homography(pixels, ground, _TOLERANCE * np.hypot(*camera.size))
    if fit is None:
        raise table.error(
            0,
            f'camera "{camera.name}" has points that no one view of a flat ground fits',
            "check that each pixel is paired with its own ground point; with six or more, a wrong "
            "one can be singled out",
        )
    require_spread(fit.inlier, "that fit")
    return fit
