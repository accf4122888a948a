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
from sgccca.methods.raylink.context import CONTEXT_FEATURES, box_context
from sgccca.methods.raylink.tensors import Values, formula, rescale, totals
from sgccca.utils.segments import gather

MOST_LEAN = 0.6  # of a box's width
TALLEST = 4.0  # metres; nobody stands so far away that their box is taller
_GIRTH = 0.4  # a person's width over their height

# Where an ellipse begins to take over from a box's edges, and over what span it does so in full.
_LEAN_COSINE, _LEAN_SPAN = 0.954, 0.088  # from a lean of 17° in the picture to 30°
_ELEVATION_COSINE, _ELEVATION_SPAN = 0.65, 0.15  # from 50° above the person to 60°

# The network sees gain × log(size) + bias of the sizes in `cast_ray`, then its six flags, and then
# the box's context. Weights from before format 3 are `legacy`: they see the first four flags only,
# and take every picture to be upright.
SIZE_GAINS = torch.tensor([(1, -2), (1, -1), (3, -1.4), (3, 1.4), (1, 0.5), (1, 1.4), (3, 0)])
BOX_FEATURES = len(SIZE_GAINS) + 6 + CONTEXT_FEATURES
LEGACY_BOX_FEATURES = len(SIZE_GAINS) + 4


class Camera(NamedTuple):
    to_ray: Values  # 3 × 3 by rows: from a pixel to (east, north, up)
    zenith: Values  # the vanishing point of verticals, homogeneous and signed so that z is up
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
    margins: Values  # to the picture's border from its left, head, right and feet, in eighths of it
    turned: Tensor  # from 0 to 1: how far the person is from standing upright in the picture
    shortening: Tensor  # a vertical length in the picture over a level one: 0 from straight above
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
    side: Tensor  # which side the picture's border cuts, or a nearer box covers; 1 is the left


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

    @property
    def legacy(self) -> bool:
        return len(self.features) == LEGACY_BOX_FEATURES


def cast_rays(batch: Batch, legacy: bool = False) -> Rays:
    centre, values = (gather(table, batch.camera) for table in camera_tables(batch.rig))
    camera, box = camera_of(values.unbind()), batch.box.T.contiguous().unbind()
    sight = line_of_sight(camera, box, undistorted(batch).unbind(1), legacy)

    def mean_stature(weight: Tensor) -> Tensor:
        terms = torch.stack([weight * sight.log_stature, weight])
        return gather(torch.div(*totals(terms, batch.scene, batch.num_scenes)), batch.scene)

    stature = mean_stature(robust_weight(sight, mean_stature(sight.weight))).exp_()
    unit = stature / person.PERSON_HEIGHT
    origin = gather(centre, torch.searchsorted(batch.scene, batch.scene))
    covered, context = (0 * unit, ()) if legacy else box_context(batch, sight.slopes[1])
    place = (centre - origin).float().unbind()
    usable, ray, shape, own, evidence = cast_ray(camera, box, sight, place, unit, covered)
    seen = own[:LEGACY_BOX_FEATURES] if legacy else own + context
    line, body, features, information = map(torch.stack, (ray, shape, seen, evidence))
    rescale(features[: len(SIZE_GAINS)].log_(), SIZE_GAINS)
    return Rays(usable, line, body, features, information, origin, unit)


@formula
def line_of_sight(camera: Camera, box: Values, undistorted: Values, legacy: bool) -> Sight:
    """The lines through a box's head and foot, and the range and stature that they suggest.

    `legacy` takes the lower edge for the feet however the camera hangs.
    """
    left, top, right, bottom = undistorted
    u, v, least = (left + right) * 0.5, (top + bottom) * 0.5, 1e-3 * camera.size[1]
    wide, tall = torch.maximum(right - left, least), torch.maximum(bottom - top, least)

    # A person leans in the picture, along the line to the vanishing point of verticals.
    zenith_u, zenith_v, zenith_w = camera.zenith
    down_u, down_v = u * zenith_w - zenith_u, v * zenith_w - zenith_v
    lean = torch.clamp(torch.nan_to_num(down_u / down_v * tall / wide), -MOST_LEAN, MOST_LEAN)
    norm = torch.clamp_min(torch.hypot(down_u, down_v), 1e-6)
    down_u, down_v, shortening = down_u / norm, down_v / norm, norm * camera.pixel

    # For a rolled or overhead camera the lower edge is not the feet, so an ellipse is fitted.
    rolled = (_LEAN_COSINE - down_v) / _LEAN_SPAN
    overhead = (_ELEVATION_COSINE - shortening) / _ELEVATION_SPAN
    apparent = torch.hypot(shortening, _GIRTH * zenith_w)  # the ellipse's length over the stature
    length, breadth, misfit = _ellipse(wide, tall, down_v * down_v - down_u * down_u, apparent)
    turned = torch.clamp(torch.maximum(rolled, overhead), 0.0, 1.0)
    turned = (1.0 - legacy) * turned * (1 - misfit * (1 - camera.exact))
    half_axis = 0.5 * length * shortening / apparent
    half_u = _mix(0.5 * lean * wide, half_axis * down_u, turned)
    half_v = _mix(0.5 * tall, half_axis * down_v, turned)
    wide, tall, lean = _mix(wide, breadth, turned), _mix(tall, length, turned), lean * (1 - turned)
    _, _, _, head_slope = _through_pixel(camera, u - half_u, v - half_v)
    east, north, level, foot_slope = _through_pixel(camera, u + half_u, v + half_v)
    pixel, eighth = camera.pixel / level, tall / 8
    width, height = wide * pixel, tall * pixel
    upright = height * torch.sqrt(torch.clamp(foot_slope * head_slope + 1, 1.0, 3.0))
    upright = _mix(upright, height / apparent, turned)

    beyond = (camera.size[0] - box[2]) / eighth, (camera.size[1] - box[3]) / eighth
    margins = (box[0] / eighth, box[1] / eighth, *beyond)
    margins = _from_the_feet(margins, turned * down_u, turned * down_v)

    # A squat box probably ends above the feet, which puts its person nearer than its foot point.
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
        turned=turned,
        shortening=shortening,
        cut_bottom=cut_bottom,
        reach=reach,
        log_stature=torch.log(torch.minimum(upright * reach / shown, 3 * camera.height)),
        weight=shown * shown * (1 - 0.8 * cut_bottom) * (1 - 0.7 * cut_top) * camera.calibrated,
    )


@formula
def _ellipse(wide: Tensor, tall: Tensor, cosine: Tensor, apparent: Tensor) -> tuple[Tensor, ...]:
    """The axes L and W of an ellipse that fills a box, given the `cosine` of twice its lean.

    L² + W² = tall² + wide², and (L² − W²) cos 2θ = tall² − wide². Near 45° the second says
    nothing, and a person's usual proportions stand in. The third value rises from 0 to 1 for a box
    that is too tall and narrow for this view, as when a rough homography implies a false lean.
    """
    total, weight = tall * tall + wide * wide, 0.3 * (1 - cosine * cosine)  # the prior's weight
    prior = (apparent * apparent - _GIRTH**2) / (apparent * apparent + _GIRTH**2)
    slender = (tall * tall - wide * wide) / total
    excess = torch.clamp((slender * cosine + weight * prior) / (cosine**2 + weight), -0.95, 0.98)
    misfit = torch.clamp((slender - torch.clamp_min(prior * cosine + 0.25, 0.5)) / 0.15, 0.0, 1.0)
    return torch.sqrt(0.5 * total * (1 + excess)), torch.sqrt(0.5 * total * (1 - excess)), misfit


@formula
def _from_the_feet(sides: Values, down_u: Tensor, down_v: Tensor) -> tuple[Tensor, ...]:
    """(left, top, right, bottom), turned by quarters until the feet's side is the last."""
    left, top, right, bottom = sides
    sideways = abs(down_u) > abs(down_v)
    left, top = torch.where(sideways, bottom, left), torch.where(sideways, left, top)
    right, bottom = torch.where(sideways, sides[1], right), torch.where(sideways, right, bottom)
    over = torch.where(sideways, down_u, down_v) < 0
    first = torch.where(over, right, left), torch.where(over, bottom, top)
    return (*first, torch.where(over, left, right), torch.where(over, top, bottom))


@formula
def _mix(first: Tensor, second: Tensor, share: Tensor) -> Tensor:
    return torch.addcmul(first, share, second - first)


@formula
def robust_weight(sight: Sight, mean_log_stature: Tensor) -> Tensor:
    return sight.weight / (0.1 + (sight.log_stature - mean_log_stature) ** 2)


@formula
def cast_ray(
    camera: Camera, box: Values, sight: Sight, centre: Values, unit: Tensor, covered: Tensor
) -> tuple:
    """The first five fields of `Rays`, without the context, and with sizes not yet on a log scale.

    `covered` is the side from which nearer boxes cover this one.
    """
    (dx, dy), (head_slope, foot_slope) = sight.direction, sight.slopes
    (width, height, upright), (left, top, right, bottom) = sight.sizes, sight.margins
    elevation, side = camera.height / unit, _cut(left) - _cut(right)
    foot_range = torch.minimum(elevation / torch.clamp_min(-foot_slope, 1e-6), TALLEST / upright)
    reach = torch.minimum(sight.reach / unit, foot_range)
    spread = 0.15 + reach * (0.08 / elevation + 0.1 * sight.cut_bottom) + 0.7 * (foot_range - reach)
    ray = Ray(centre[0] / unit + reach * dx, centre[1] / unit + reach * dy, dx, dy, spread)
    hidden_side = (side + covered * (1 - sight.turned)) * camera.handedness
    body = Body(reach, elevation, head_slope, foot_slope, width, hidden_side)
    sizes = reach, elevation, height * reach, width * reach, spread, sight.share, foot_range / reach
    flags = torch.clamp(top, -1.5, 1.5), torch.clamp(bottom, -1.5, 1.5), abs(side), camera.exact
    view = sight.turned, 2 - 2 * torch.clamp_max(sight.shortening, 1.2)
    usable = ((foot_slope < -1e-6) | (camera.exact > 0)) & (box[3] > box[1])
    return usable, ray, body, sizes + flags + view, information(ray, 0.12 + 0.1 * abs(side))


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
    zenith = projection[..., 2].T * z.sign()
    values = torch.cat([to_ray.flatten(1).T, zenith, rig.size.T, scalars])
    return torch.stack([x, y]), values.nan_to_num(1).float()  # an unknown camera looks at the sky


@formula
def camera_of(values: Values) -> Camera:
    to_ray, zenith, size = values[:9], values[9:12], values[12:14]
    height, pixel, handedness, exact, calibrated = values[14:]
    return Camera(to_ray, zenith, size, height, pixel, handedness, exact, calibrated)
