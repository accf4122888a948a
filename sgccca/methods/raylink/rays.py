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
    profile: Tensor  # [6, N] range of `point`, camera height, head and foot slope, width, side cut
    features: Tensor  # [N, BOX_FEATURES]
    information: Tensor  # [N, 3] complex; sums of rows are what `locate` takes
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

    origin = centre[torch.searchsorted(batch.scene, batch.scene)]
    point = (centre - origin).to(direction.dtype) / unit + reach * direction
    side = cut_left - cut_right
    sizes = [reach / 8, camera_height / 3, 3 * height * reach, 8 * width * reach, spread]
    sizes += [tall / size[:, 3] * 4, (foot_range / reach).square()]
    flags = torch.stack([margin[:, 1], margin[:, 3], side.abs(), exact], 1).clamp(-1.5, 1.5)
    return Rays(
        usable=located | (exact > 0),
        point=point,
        direction=direction,
        spread=spread,
        profile=torch.stack(
            [reach, camera_height, head_slope, foot_slope, width, side * handedness]
        ),
        features=torch.cat([torch.stack(sizes, 1).log() - sizes[0].new_tensor(_USUAL), flags], 1),
        information=_information(point, direction, spread, 0.12 + 0.1 * side.abs()),
        origin=origin,
        unit=unit,
    )


_USUAL = (0.0, 0.0, 1.5, 1.6, -0.7, 0.0, 0.0)


def locate(information: Tensor) -> Tensor:
    """The least-squares point of boxes whose rows of `Rays.information` were summed."""
    even, skew, pull = information.unbind(-1)
    determinant = (even * even - skew * skew.conj()).real
    return (even * pull - skew * pull.conj()) * determinant.clamp(min=1e-6).reciprocal()


def _information(point: Tensor, direction: Tensor, along: Tensor, across: Tensor) -> Tensor:
    """A Gaussian's inverse covariance, as the map z -> even z + skew conj(z), and its `point`."""
    along, across = along.clamp(max=5).pow(-2), across.pow(-2)
    even, skew = along + across, (along - across) * direction * direction
    return torch.stack([even, skew, even * point + skew * point.conj()], 1)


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
    scalars = [z.abs(), to_ray[..., 0].norm(dim=1), to_ray.det().sign(), rig.has_projection]
    to_ray[:, 2] *= z.sign()[:, None]  # a world whose z points down is as good
    border = torch.nn.functional.pad(rig.size, (2, 0))
    optics = torch.cat([to_ray.flatten(1), border, projection[..., 2], torch.stack(scalars, 1)], 1)
    return torch.complex(x, y), optics.float()
