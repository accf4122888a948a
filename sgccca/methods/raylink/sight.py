"""The lines of sight to each box's head and foot, which know nothing of people's sizes."""

from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from sgccca.core.batch import Batch
from sgccca.geometry.person import full_projection
from sgccca.geometry.projective import camera_centre
from sgccca.geometry.rig import Rig

MOST_LEAN = 0.6  # of a box's width


class Sight(NamedTuple):
    """One entry per box. Slopes and sizes are per unit of range, which is measured level."""

    centre: Tensor  # complex128: the ground point below the camera
    camera_height: Tensor
    direction: Tensor  # complex, unit length: away from the camera
    head_slope: Tensor
    foot_slope: Tensor
    width: Tensor
    height: Tensor
    slim_width: Tensor  # what the width would be if the person did not lean in the picture
    share: Tensor  # the box's height over the picture's
    margin: Tensor  # [N, 4] from each edge out to the picture's border, in eighths of the height
    handedness: Tensor  # -1 on a mirrored ground
    exact: Tensor  # 1 where the camera has full calibration, else 0
    calibrated: Tensor  # 1, or nearly 0 for a camera without even a homography


def lines_of_sight(batch: Batch) -> Sight:
    centre, optics = (table.index_select(0, batch.camera) for table in camera_tables(batch.rig))
    to_ray, border, vertical, scalars = optics.split_with_sizes([9, 4, 3, 5], 1)
    camera_height, pixel, handedness, exact, calibrated = scalars.unbind(1)
    to_ray, picture_height = to_ray.view(-1, 3, 3), border[:, 3:]
    near, far = undistorted(batch).chunk(2, 1)
    middle = (near + far).mul_(0.5)
    extent = ((far - near) / picture_height).clamp_(min=1e-3).mul_(picture_height)
    wide, tall = extent.unbind(1)

    # A person leans in the picture, along the line to the vanishing point of verticals.
    run, rise = (vertical[:, :2] - middle * vertical[:, 2:]).unbind(1)
    lean = (run / rise * tall / wide).nan_to_num_().clamp_(-MOST_LEAN, MOST_LEAN) * wide
    half = torch.stack([lean, tall], 1)
    pixels = torch.stack([middle.sub(half, alpha=0.5), middle.add(half, alpha=0.5)], 2)
    rays = torch.baddbmm(to_ray[..., 2:], to_ray[..., :2], pixels)  # [N, xyz, head and foot]
    east, north, up = rays.unbind(1)
    level = torch.hypot(east, north).clamp_(min=1e-4)
    head_slope, foot_slope = (up / level).unbind(1)
    width, height = (extent * (pixel / level[:, 1])[:, None]).unbind(1)
    return Sight(
        centre=centre,
        camera_height=camera_height,
        direction=torch.complex(east[:, 1], north[:, 1]).sgn_(),
        head_slope=head_slope,
        foot_slope=foot_slope,
        width=width,
        height=height,
        slim_width=width * (1 - lean.abs() / (wide + wide)),
        share=tall / border[:, 3],
        margin=(border - batch.box) * border.new_tensor([-8, -8, 8, 8]) / tall[:, None],
        handedness=handedness,
        exact=exact,
        calibrated=calibrated,
    )


def undistorted(batch: Batch) -> Tensor:
    """[N, 4] the boxes whose edges pass through the undistorted middles of the given edges."""
    if not batch.rig.distortion.any():
        return batch.box
    left, top, right, bottom = batch.box.unbind(1)
    x, y = (left + right) / 2, (top + bottom) / 2
    middles = torch.stack([left, y, x, top, right, y, x, bottom], 1).view(-1, 2)
    ideal = batch.rig.undistort(middles, batch.camera.repeat_interleave(4))
    return ideal.view(-1, 8)[:, [0, 3, 4, 7]].float()


@lru_cache(maxsize=8)
def camera_tables(rig: Rig) -> tuple[Tensor, Tensor]:
    """Where the cameras stand, in float64 for map coordinates, and [C, 21] how they look."""
    known = rig.has_homography
    projection = full_projection(rig)
    projection = projection / projection[:, 2:, :3].norm(dim=2, keepdim=True)
    centre = camera_centre(projection)
    x, y, z = centre.where(known[:, None], centre.nanmean(0).nan_to_num(1)).unbind(1)
    to_ray = torch.linalg.inv_ex(projection[..., :3]).inverse
    to_ray[:, 2] *= z.sign()[:, None]  # a world whose z points down is as good
    pixel, handedness = to_ray[..., 0].norm(dim=1), to_ray.det().sign()
    scalars = torch.stack([z.abs(), pixel, handedness, rig.has_projection, known + 1e-9], 1)
    border = torch.nn.functional.pad(rig.size, (2, 0))
    optics = torch.cat([to_ray.flatten(1), border, projection[..., 2], scalars], 1)
    return torch.complex(x, y), optics.nan_to_num(1).float()  # an unknown camera looks at the sky
