"""Each box as a viewing ray, and how far along that ray its person may stand.

Points and directions on the ground are complex numbers: times the conjugate of a ray, a step has
its part along the ray as real part and its part across as imaginary part. Lengths are in each
scene's own metres, in which its people are 1.7 tall, so the rig's unit cannot matter.
"""

from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor

from sgccca.data import Batch, Packed
from sgccca.geometry import camera_centre
from sgccca.rig import Rig
from sgccca.scale import PERSON_HEIGHT
from sgccca.segments import segment_sum
from sgccca.upright import full_projection

BOX_FEATURES = 11
_STOUTEST = 0.42  # width over height of a box that shows a whole person
_TALLEST = 4.0  # metres; nobody stands so far away that their box is taller


@dataclass(frozen=True, eq=False)
class Rays(Packed):
    """One entry per box. Slopes and widths are in metres per metre of range."""

    usable: Tensor  # it has a ground point, or a camera whose head rays can be trusted
    point: Tensor  # complex: the best guess of where the person stands
    direction: Tensor  # complex, unit length: away from the camera
    spread: Tensor  # metres by which `point` may be off along the ray
    profile: Tensor  # [15 + BOX_FEATURES, N] all that `describe_ends` reads, to gather at once
    information: Tensor  # [6, N] inverse covariance (xx, yy, xy), times `point` (x, y), and 1
    first: Tensor  # the first box of its scene
    origin: Tensor  # complex128: the scene's zero, in the rig's metres
    unit: Tensor  # the scene's metre, in the rig's


def cast_rays(batch: Batch) -> Rays:
    centre, optics = (table.index_select(0, batch.camera) for table in _cameras(batch.rig))
    to_ray, size = optics[:, :9].view(-1, 3, 3), optics[:, 9:13]
    vertical, (camera_height, pixel, handedness, exact) = optics[:, 13:16], optics[:, 16:].unbind(1)
    box = _undistorted(batch)
    middle, extent = (box[:, :2] + box[:, 2:]) / 2, (box[:, 2:] - box[:, :2]) / size[:, 3:]
    extent = extent.clamp(min=1e-3) * size[:, 3:]
    wide, tall = extent.unbind(1)

    # A person leans in the picture, along the line to the vanishing point of verticals.
    run, rise = (vertical[:, :2] - middle * vertical[:, 2:]).unbind(1)
    lean = (run / rise * tall / wide).nan_to_num().clamp(-0.6, 0.6) * wide
    half = torch.stack([lean, tall], 1) / 2
    pixels = torch.stack([middle - half, middle + half], 2)  # [N, xy, head and foot]
    east, north, up = torch.baddbmm(to_ray[..., 2:], to_ray[..., :2], pixels).unbind(1)
    level = torch.hypot(east, north).clamp(min=1e-4)
    head_slope, foot_slope = (up / level).unbind(1)
    direction = torch.complex(east[:, 1], north[:, 1]).sgn()
    width, height = (extent * (pixel / level[:, 1])[:, None]).unbind(1)

    # From each edge of the box out to the picture's border, in eighths of the box's height.
    margin = (size - batch.box) * size.new_tensor([-8, -8, 8, 8]) / tall[:, None]
    cut_left, cut_top, cut_right, cut_bottom = (1.2 - margin.abs()).clamp(0, 1).unbind(1)

    # A squat box probably ends above the feet, which puts its person nearer than its foot point.
    upright = height * (1 + foot_slope * head_slope).clamp(1, 3).sqrt()  # undoes foreshortening
    build = (width * (1 - lean.abs() / (2 * wide))) / upright
    missing = (1 - _STOUTEST / build).clamp(0, 0.7) * (1 - cut_top) + 0.12 * cut_bottom
    descent = (missing * head_slope - foot_slope).clamp(min=1e-6)
    reach = (1 - missing) * camera_height / descent
    located = foot_slope < -1e-6
    unit = _scene_unit(
        batch,
        stature=torch.minimum(upright * reach / (1 - missing), 3 * camera_height),
        trust=(1 - missing).square() * (1 - 0.8 * cut_bottom) * (1 - 0.7 * cut_top),
    )
    camera_height, farthest = camera_height / unit, _TALLEST / upright
    foot_range = torch.minimum(camera_height / (-foot_slope).clamp(min=1e-6), farthest)
    reach = torch.minimum(reach / unit, foot_range)
    spread = 0.15 + reach * (0.08 / camera_height + 0.1 * cut_bottom) + 0.7 * (foot_range - reach)

    first = torch.searchsorted(batch.scene, batch.scene)
    origin = centre[first]
    point = (centre - origin).to(direction.dtype) / unit + reach * direction
    x, y, ray_x, ray_y = point.real, point.imag, direction.real, direction.imag
    side = cut_left - cut_right
    sizes = [reach, camera_height, height * reach, width * reach, spread, tall / size[:, 3]]
    sizes = torch.stack([*sizes, foot_range / reach]).log() * _GAIN + _BIAS
    flags = torch.stack([margin[:, 1], margin[:, 3], side.abs(), exact]).clamp(-1.5, 1.5)
    profile = [x, y, ray_x, ray_y, spread, reach, camera_height, head_slope, foot_slope, width]
    profile += [side * handedness, 1.0001 + 0.04 / spread.square(), 1.0001 + 0.002 / spread]
    profile += [torch.zeros_like(x), head_slope.clamp(-3, 3)]

    along, across = spread.clamp(max=5).pow(-2), (0.12 + 0.1 * side.abs()).pow(-2)
    excess = along - across
    xx, yy, xy = across + excess * ray_x**2, across + excess * ray_y**2, excess * ray_x * ray_y
    return Rays(
        usable=located | (exact > 0),
        point=point,
        direction=direction,
        spread=spread,
        profile=torch.cat([torch.stack(profile), sizes, flags]),
        information=torch.stack([xx, yy, xy, xx * x + xy * y, xy * x + yy * y, torch.ones_like(x)]),
        first=first,
        origin=origin,
        unit=unit,
    )


_GAIN, _BIAS = torch.tensor([(1, -2), (1, -1), (3, -1.4), (3, 1.4), (1, 0.5), (1, 1.4), (3, 0)]).T[
    ..., None
]


def locate(information: Tensor) -> Tensor:
    """[2, ...] the least-squares point of boxes whose `Rays.information` was summed."""
    xx, yy, xy, x, y, _ = information
    determinant = (xx * yy).addcmul_(xy, xy, value=-1).clamp_(min=1e-6)
    east, north = (yy * x).addcmul_(xy, y, value=-1), (xx * y).addcmul_(xy, x, value=-1)
    return torch.stack([east, north]).div_(determinant)


def _scene_unit(batch: Batch, stature: Tensor, trust: Tensor) -> Tensor:
    """[N] a robust mean of the scene's statures, over that of a usual person."""
    value, weight = stature.log(), trust
    for robust in (False, True):
        sums = segment_sum(torch.stack([weight * value, weight], 1), batch.scene, batch.num_scenes)
        mean = (sums[:, 0] / sums[:, 1])[batch.scene]
        if not robust:
            weight = trust / (0.1 + (value - mean).square())
    return mean.exp() / PERSON_HEIGHT


def _undistorted(batch: Batch) -> Tensor:
    """[N, 4] the boxes whose edges pass through the undistorted middles of the given edges."""
    if not batch.rig.distortion.any():
        return batch.box
    left, top, right, bottom = batch.box.unbind(1)
    x, y = (left + right) / 2, (top + bottom) / 2
    middles = torch.stack([left, y, x, top, right, y, x, bottom], 1).view(-1, 2)
    ideal = batch.rig.undistort(middles, batch.camera.repeat_interleave(4))
    return ideal.view(-1, 8)[:, [0, 3, 4, 7]].float()


@lru_cache(maxsize=8)
def _cameras(rig: Rig) -> tuple[Tensor, Tensor]:
    """Where the cameras stand, in float64 for map coordinates, and all else that rays need."""
    projection = full_projection(rig)
    projection = projection / projection[:, 2:, :3].norm(dim=2, keepdim=True)
    x, y, z = camera_centre(projection).unbind(1)
    to_ray = torch.linalg.inv_ex(projection[..., :3]).inverse
    to_ray[:, 2] *= z.sign()[:, None]  # a world whose z points down is as good
    scalars = [z.abs(), to_ray[..., 0].norm(dim=1), to_ray.det().sign(), rig.has_projection]
    border = torch.nn.functional.pad(rig.size, (2, 0))
    optics = torch.cat([to_ray.flatten(1), border, projection[..., 2], torch.stack(scalars, 1)], 1)
    return torch.complex(x, y), optics.float()
