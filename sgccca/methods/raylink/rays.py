"""Each box as a ray on the ground, and how far along it the person may stand.

Lengths are in each scene's own metres, in which its people are 1.7 tall, and from a camera of
that scene. So neither the rig's unit nor its origin can matter.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from sgccca.core.batch import Batch, Packed
from sgccca.geometry import person
from sgccca.geometry.projective import camera_centre
from sgccca.geometry.rig import Rig
from sgccca.methods.raylink.tensors import Values, formula, rescale, totals
from sgccca.utils.segments import gather

MOST_LEAN = 0.6  # of a box's width
TALLEST = 4.0  # metres; nobody stands so far away that their box is taller

# The network sees gain × log(size) + bias of the sizes in `cast_ray`, and then its four flags.
SIZE_GAINS = torch.tensor([(1, -2), (1, -1), (3, -1.4), (3, 1.4), (1, 0.5), (1, 1.4), (3, 0)])
BOX_FEATURES = len(SIZE_GAINS) + 4


class Camera(NamedTuple):
    to_ray: Values  # 3 × 3 by rows: from a pixel to (east, north, up)
    zenith: Values  # the vanishing point of verticals, homogeneous
    size: Values  # the picture's width and height
    height: Tensor
    pixel: Tensor  # the length that one pixel adds to a ray
    handedness: Tensor  # -1 on a mirrored ground
    exact: Tensor  # 1 with full calibration, else 0
    calibrated: Tensor  # 1, or nearly 0 without even a homography


class Sight(NamedTuple):
    """A box in the rig's unit. Slopes and sizes are per unit of range, which is measured level."""

    direction: Values  # east and north, away from the camera
    slopes: Values  # to the head and to the foot
    sizes: Values  # width, height, and height without foreshortening
    share: Tensor  # the box's height over the picture's
    margins: Values  # left, top, right, bottom, to the picture's border, in eighths of the height
    cut_bottom: Tensor  # from 0 to 1: how surely the border cuts the box's lower edge
    reach: Tensor  # the person's likely range
    log_stature: Tensor
    weight: Tensor  # of that stature in the scene's unit


class Ray(NamedTuple):
    x: Tensor  # where the person likely stands
    y: Tensor
    dx: Tensor  # unit length, away from the camera
    dy: Tensor
    spread: Tensor  # the standard deviation along the ray


class Body(NamedTuple):
    reach: Tensor
    camera_height: Tensor
    head_slope: Tensor
    foot_slope: Tensor
    width: Tensor  # per unit of range
    side: Tensor  # from -1 to 1: which side the picture's border cuts


@dataclass(frozen=True, eq=False)
class Rays(Packed):
    """One entry, or one column, per box."""

    usable: Tensor  # it has a height, and a ground point or a camera with trusted head rays
    line: Tensor  # [5, N] `Ray`
    body: Tensor  # [6, N] `Body`
    features: Tensor  # [BOX_FEATURES, N]
    information: Tensor  # [6, N] inverse covariance (xx, yy, xy), that times (x, y), and 1
    origin: Tensor  # [2, N] float64: the scene's zero, in the rig's metres
    unit: Tensor  # the scene's metre, in the rig's


def cast_rays(batch: Batch) -> Rays:
    centre, values = (gather(table, batch.camera) for table in camera_tables(batch.rig))
    camera, box = camera_of(values.unbind()), batch.box.T.contiguous().unbind()
    sight = line_of_sight(camera, box, undistorted(batch).unbind(1))

    def mean_stature(weight: Tensor) -> Tensor:
        terms = torch.stack([weight * sight.log_stature, weight])
        return gather(torch.div(*totals(terms, batch.scene, batch.num_scenes)), batch.scene)

    stature = mean_stature(robust_weight(sight, mean_stature(sight.weight))).exp_()
    unit = stature / person.PERSON_HEIGHT
    origin = gather(centre, torch.searchsorted(batch.scene, batch.scene))
    usable, *rows = cast_ray(camera, box, sight, (centre - origin).float().unbind(), unit)
    line, body, features, information = map(torch.stack, rows)
    rescale(features[: len(SIZE_GAINS)].log_(), SIZE_GAINS)
    return Rays(usable, line, body, features, information, origin, unit)


@formula
def line_of_sight(camera: Camera, box: Values, undistorted: Values) -> Sight:
    """The lines through a box's head and foot, and the range and stature that they suggest."""
    left, top, right, bottom = undistorted
    u, v, least = (left + right) * 0.5, (top + bottom) * 0.5, 1e-3 * camera.size[1]
    wide, tall = torch.maximum(right - left, least), torch.maximum(bottom - top, least)

    # A person leans in the picture, along the line to the vanishing point of verticals.
    zenith_u, zenith_v, zenith_w = camera.zenith
    lean = torch.nan_to_num((zenith_u - u * zenith_w) / (zenith_v - v * zenith_w) * tall / wide)
    lean = torch.clamp(lean, -MOST_LEAN, MOST_LEAN)
    half_u, half_v = 0.5 * lean * wide, 0.5 * tall
    _, _, _, head_slope = _through_pixel(camera, u - half_u, v - half_v)
    east, north, level, foot_slope = _through_pixel(camera, u + half_u, v + half_v)
    pixel, eighth = camera.pixel / level, tall / 8
    width, height = wide * pixel, tall * pixel
    upright = height * torch.sqrt(torch.clamp(foot_slope * head_slope + 1, 1.0, 3.0))

    # A squat box probably ends above the feet, which puts its person nearer than its foot point.
    beyond = (camera.size[0] - box[2]) / eighth, (camera.size[1] - box[3]) / eighth
    margins = (box[0] / eighth, box[1] / eighth, *beyond)
    cut_top, cut_bottom = _cut(margins[1]), _cut(margins[3])
    slim = torch.addcmul(width, width, abs(lean), value=-0.5)  # as if the person did not lean
    squatness = torch.clamp(1 - person.MAX_WIDTH_RATIO * upright / slim, 0.0, 0.7)
    missing = squatness * (1 - cut_top) + 0.12 * cut_bottom
    shown = 1 - missing
    reach = shown * camera.height / torch.clamp_min(missing * head_slope - foot_slope, 1e-6)
    return Sight(
        direction=(east / level, north / level),
        slopes=(head_slope, foot_slope),
        sizes=(width, height, upright),
        share=tall / camera.size[1],
        margins=margins,
        cut_bottom=cut_bottom,
        reach=reach,
        log_stature=torch.log(torch.minimum(upright * reach / shown, 3 * camera.height)),
        weight=shown * shown * (1 - 0.8 * cut_bottom) * (1 - 0.7 * cut_top) * camera.calibrated,
    )


@formula
def robust_weight(sight: Sight, mean_log_stature: Tensor) -> Tensor:
    return sight.weight / (0.1 + (sight.log_stature - mean_log_stature) ** 2)


@formula
def cast_ray(camera: Camera, box: Values, sight: Sight, centre: Values, unit: Tensor) -> tuple:
    """The first five fields of `Rays`, with the features' sizes not yet on their log scale."""
    (dx, dy), (head_slope, foot_slope) = sight.direction, sight.slopes
    (width, height, upright), (left, top, right, bottom) = sight.sizes, sight.margins
    elevation, side = camera.height / unit, _cut(left) - _cut(right)
    foot_range = torch.minimum(elevation / torch.clamp_min(-foot_slope, 1e-6), TALLEST / upright)
    reach = torch.minimum(sight.reach / unit, foot_range)
    spread = 0.15 + reach * (0.08 / elevation + 0.1 * sight.cut_bottom) + 0.7 * (foot_range - reach)
    ray = Ray(centre[0] / unit + reach * dx, centre[1] / unit + reach * dy, dx, dy, spread)
    body = Body(reach, elevation, head_slope, foot_slope, width, side * camera.handedness)
    sizes = reach, elevation, height * reach, width * reach, spread, sight.share, foot_range / reach
    flags = torch.clamp(top, -1.5, 1.5), torch.clamp(bottom, -1.5, 1.5), abs(side), camera.exact
    usable = ((foot_slope < -1e-6) | (camera.exact > 0)) & (box[3] > box[1])
    return usable, ray, body, sizes + flags, information(ray, 0.12 + 0.1 * abs(side))


@formula
def information(ray: Ray, across: Tensor) -> tuple[Tensor, ...]:
    """`Rays.information` of a Gaussian with the ray's spread along it, and that `across` it."""
    across = across**-2
    excess = torch.clamp_max(ray.spread, 5.0) ** -2 - across
    xx = torch.addcmul(across, excess, ray.dx * ray.dx)
    yy = torch.addcmul(across, excess, ray.dy * ray.dy)
    xy = excess * ray.dx * ray.dy
    return xx, yy, xy, xx * ray.x + xy * ray.y, xy * ray.x + yy * ray.y, torch.ones_like(xx)


@formula
def in_ray_frame(ray: Ray, east: Tensor, north: Tensor) -> tuple[Tensor, Tensor]:
    """A step on the ground, as along and across the ray."""
    along = torch.addcmul(east * ray.dx, north, ray.dy)
    return along, torch.addcmul(north * ray.dx, east, ray.dy, value=-1.0)


@formula
def _through_pixel(camera: Camera, u: Tensor, v: Tensor) -> tuple[Tensor, ...]:
    east_u, east_v, east, north_u, north_v, north, up_u, up_v, up = camera.to_ray
    east = torch.addcmul(east_u * u, east_v, v) + east
    north = torch.addcmul(north_u * u, north_v, v) + north
    level = torch.clamp_min(torch.hypot(east, north), 1e-4)
    return east, north, level, (torch.addcmul(up_u * u, up_v, v) + up) / level


@formula
def _cut(margin: Tensor) -> Tensor:
    return torch.clamp(1.2 - abs(margin), 0.0, 1.0)


def undistorted(batch: Batch) -> Tensor:
    if not batch.rig.has_lens.any():
        return batch.box
    return person.undistorted_boxes(batch.rig, batch.box, batch.camera).float()


@lru_cache(maxsize=8)
def camera_tables(rig: Rig) -> tuple[Tensor, Tensor]:
    """[2, C] where the cameras stand, in float64 for maps; and [19, C] for `camera_of`."""
    known = rig.has_homography
    projection = person.full_projection(rig)
    projection = projection / projection[:, 2:, :3].norm(dim=2, keepdim=True)
    centre = camera_centre(projection)
    x, y, z = centre.where(known[:, None], centre.nanmean(0).nan_to_num(1)).unbind(1)
    to_ray = torch.linalg.inv_ex(projection[..., :3]).inverse
    to_ray[:, 2] *= z.sign()[:, None]  # a world whose z points down is as good
    pixel, handedness = to_ray[..., 0].norm(dim=1), to_ray.det().sign()
    scalars = torch.stack([z.abs(), pixel, handedness, rig.has_projection, known + 1e-9])
    values = torch.cat([to_ray.flatten(1).T, projection[..., 2].T, rig.size.T, scalars])
    return torch.stack([x, y]), values.nan_to_num(1).float()  # an unknown camera looks at the sky


@formula
def camera_of(values: Values) -> Camera:
    to_ray, zenith, size = values[:9], values[9:12], values[12:14]
    height, pixel, handedness, exact, calibrated = values[14:]
    return Camera(to_ray, zenith, size, height, pixel, handedness, exact, calibrated)
