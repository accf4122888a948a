"""Homographies from points that were clicked in a picture and measured on the ground."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.optimize import least_squares

from sgccca.errors import InputError, warn
from sgccca.geometry.rig import Camera, Rig
from sgccca.io.own_rig.boxes import CameraNames
from sgccca.io.tables import Table, read_table

_COLUMNS = ["u", "v", "x", "y"]
_UNITS = {"cm": 100, "mm": 1000, "ft": 1 / 0.3048, "feet": 1 / 0.3048} | dict.fromkeys(
    ("m", "metre", "metres", "meter", "meters"), 1
)
_TOLERANCE = 0.015  # of the picture's diagonal: a point that misses by more is left out
_THINNEST = {"on the ground": 0.02, "in the picture": 0.005}  # breadth over length, of a line
_MAX_POINTS = 2000  # for one camera
_TRIALS = 2000
_SHORTEST = 1e-12  # in any unit, points that lie closer together than this are one


class PointFit(NamedTuple):
    cameras: tuple[Camera, ...]  # one without points is unchanged
    points: list[dict[str, Any]]  # camera, line, u, v, x, y, error (ground units), pixels, inlier
    units_per_metre: float | None  # if the headings of x and y give it
    in_pixels: bool  # whether those say that they are a plan's pixels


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
    in_pixels = {table.unit(axis) for axis in "xy"} <= {"px", "pixel", "pixels"}
    return PointFit(tuple(fitted), points, _stated_unit(table), in_pixels)


def _stated_unit(table: Table) -> float | None:
    x, y = (_UNITS.get(table.unit(axis)) for axis in "xy")
    if x and y and x != y:
        raise InputError("has x and y in different units", "give both in one", table.path)
    return x or y


def _fit_camera(camera: Camera, table: Table) -> tuple[Camera, list[dict[str, Any]]]:
    def refusal(cause: str, fix: str) -> InputError:
        return table.error(0, f'camera "{camera.name}" has {cause}', fix)

    def require_spread(kept: np.ndarray | slice, which: str) -> None:
        for place, points in zip(_THINNEST, (ground[kept], pixels[kept]), strict=True):
            if _collinear(points, _THINNEST[place]):
                cause = f"collinear points: all {which}, or all but one, lie on a line {place}"
                raise refusal(cause, "give four with no three on a line, as a rectangle's corners")

    values, size = np.column_stack([table.numbers(name) for name in _COLUMNS]), camera.size
    table.refuse(
        (abs(values[:, :2] / size - 0.5) > 1).any(1) | (abs(values[:, 2:]) > 1e15).any(1),
        f"the point lies far outside the {size[0]:g}×{size[1]:g} picture or any ground",
        "give u and v in pixels of that size, and x and y on the ground",
    )
    if not 4 <= len(table) <= _MAX_POINTS:
        fix = f"give from 4 to {_MAX_POINTS:,}; six or more let a wrong one be found"
        raise refusal(f"{len(table):,} point{'s' * (len(table) > 1)}", fix)
    clicked, first = torch.tensor(values[:, :2]), torch.zeros(len(table), dtype=torch.long)
    pixels, ground = Rig.from_cameras([camera]).undistort(clicked, first).numpy(), values[:, 2:]
    require_spread(slice(None), "of them")

    # In map coordinates the fit would lose its digits; both planes are centred and scaled first.
    to_picture, to_plan = _normaliser(pixels), _normaliser(ground)
    seen, plan, pixel = _apply(to_picture, pixels), _apply(to_plan, ground), to_picture[0, 0]
    to_image, inlier = _ransac(plan, seen, _TOLERANCE * np.hypot(*size) * pixel)
    if inlier.sum() < max(min(len(table), 5), len(table) / 2):
        raise refusal(
            "points that no one view of a flat ground fits",
            "check that each pixel is paired with its own ground point; with six or more, a wrong "
            "one can be singled out",
        )
    require_spread(inlier, "that fit")
    homography = np.linalg.inv(to_plan) @ np.linalg.inv(to_image) @ to_picture

    if len(table) == 4:
        warn(f'camera "{camera.name}": four points always fit exactly, so add more to see errors')
    if not inlier.all():
        lines = ", ".join(map(str, table.lines[~inlier]))
        warn(f'{table.path}: camera "{camera.name}" was fitted without its point in line {lines}')
    columns = dict(zip(_COLUMNS, values.T, strict=True)) | {
        "line": table.lines,
        "error": np.nan_to_num(_errors(homography, pixels, ground)),
        "pixels": np.nan_to_num(_errors(to_image, plan, seen) / pixel),
        "inlier": inlier,
    }
    points = [
        {"camera": camera.name} | {key: column[row].item() for key, column in columns.items()}
        for row in range(len(table))
    ]
    return replace(camera, homography=homography, projection=None), points


def _collinear(points: np.ndarray, thinnest: float) -> bool:
    """Whether all the distinct points but one, at most, lie on a line."""
    points = np.unique(points, axis=0)
    if len(points) < 4:
        return True
    # A mistyped point may lie far off, so the line is sought without each in turn.
    rests = (np.delete(points, left_out, 0) for left_out in range(len(points)))
    spreads = [np.linalg.svd(rest - rest.mean(0), compute_uv=False) for rest in rests]
    breadth, length = min(s[1] for s in spreads), min(s[0] for s in spreads)
    return bool(breadth <= thinnest * length or length < _SHORTEST)


def _ransac(plan: np.ndarray, seen: np.ndarray, limit: float) -> tuple[np.ndarray, np.ndarray]:
    """The ground-to-image map and its inliers: MSAC (Torr and Zisserman 2000), then a polish."""
    if math.comb(len(plan), 4) <= _TRIALS:
        fours = np.array(list(combinations(range(len(plan)), 4)))
    else:
        fours = np.random.default_rng(0).random((_TRIALS, len(plan))).argsort(1)[:, :4]
    trials = _direct_linear(plan[fours], seen[fours])
    depth = (trials[:, 2:, :2] * plan[fours]).sum(2) + trials[:, 2:, 2]
    in_front = depth.min(1) * depth.max(1) > 1e-12  # no camera sees both sides of its horizon
    if not in_front.any():
        return np.eye(3), np.zeros(len(plan), dtype=bool)
    trials = trials[in_front]
    best = trials[np.square(np.fmin(_errors(trials, plan, seen), limit)).sum(1).argmin()]

    def residuals(entries: np.ndarray, kept: np.ndarray) -> np.ndarray:
        gaps = _apply(entries.reshape(3, 3), plan[kept]) - seen[kept]
        return np.append(gaps, entries @ entries - 1)

    for widening in (2, 1, 1):  # four points alone extrapolate badly, so the first net is wide
        inlier = _errors(best, plan, seen) < widening * limit
        best = least_squares(residuals, best.ravel(), args=(inlier,)).x.reshape(3, 3)
    return best, inlier


def _direct_linear(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """[T, 3, 3] through points [T, 4, 2] (Hartley and Zisserman, Algorithm 4.1)."""
    lifted = np.concatenate([source, np.ones_like(source[..., :1])], -1)
    zero = np.zeros_like(lifted)
    across = np.concatenate([lifted, zero, -target[..., :1] * lifted], -1)
    down = np.concatenate([zero, lifted, -target[..., 1:] * lifted], -1)
    return np.linalg.svd(np.concatenate([across, down], 1))[2][:, -1].reshape(-1, 3, 3)


def _normaliser(points: np.ndarray) -> np.ndarray:
    centre = np.median(points, axis=0)
    scale = 1 / np.linalg.norm(np.unique(points, axis=0) - centre, axis=1).mean()
    return np.array([[scale, 0, -scale * centre[0]], [0, scale, -scale * centre[1]], [0, 0, 1]])


def _apply(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    mapped = np.column_stack([points, np.ones(len(points))]) @ matrix.swapaxes(-1, -2)
    with np.errstate(all="ignore"):
        return mapped[..., :2] / mapped[..., 2:]


def _errors(matrix: np.ndarray, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    return np.linalg.norm(_apply(matrix, source) - target, axis=-1)
