"""Upright people in 3-D, whether a camera has full calibration or a homography alone."""

import torch
from torch import Tensor

from sgccca.geometry.projective import camera_centre
from sgccca.geometry.rig import Rig

BORDER = 0.012  # of the picture: a box that ends this near the border may be cut by it
_FOCAL_LENGTHS = (0.3, 6.0)  # in picture widths


def full_projection(rig: Rig) -> Tensor:
    """[C, 3, 4] each camera's projection, or else the one that its homography implies.

    A homography lacks only the column for height. With square pixels and the optical axis in the
    middle of the picture, the ground's two axes must be of one length and at right angles, which
    gives the focal length (Zhang 2000, Sec. 3.1); height is then their cross product.
    """
    to_image = torch.linalg.inv_ex(rig.homography).inverse
    middle, width = rig.size[..., None] / 2, rig.size[:, :1]
    across = to_image[:, :2, :2] - middle * to_image[:, 2:, :2]  # [C, image axis, ground axis]
    ahead = to_image[:, 2:, :2]

    def square(axes: Tensor) -> Tensor:
        return torch.complex(axes[..., 0], axes[..., 1]).square().sum(1, keepdim=True).abs()

    focal = (square(across) / square(ahead)).sqrt().nan_to_num(torch.inf) / width
    focal = (focal.clamp(*_FOCAL_LENGTHS) * width)[..., None]
    east, north = torch.cat([across / focal, ahead], 1).unbind(2)
    up = torch.linalg.cross(east, north)
    up = (up / up.norm(dim=1, keepdim=True).sqrt())[..., None]
    up = torch.cat([up[:, :2] * focal + middle * up[:, 2:], up[:, 2:]], 1)

    implied = torch.cat([to_image[..., :2], up, to_image[..., 2:]], 2)
    implied[..., 2] *= camera_centre(implied)[:, 2:].sign()  # the ground may be mirrored
    return rig.projection.where(rig.has_projection[:, None, None], implied)
