"""The one model of a box as an upright person on the ground plane z = 0.

A person is a vertical segment. The middle of the box's lower edge shows the feet, and the middle of
its upper edge the head, unless the picture's border cuts the box or furniture hides the legs.
Boxes are [..., 4] pixels (x1, y1, x2, y2).
"""

import numpy as np
import torch
from torch import Tensor

from sgccca.geometry.projective import camera_centre, foot_points, homogeneous
from sgccca.geometry.rig import Rig

PERSON_HEIGHT, HEIGHT_STD = 1.7, 0.11  # metres
FOOT_RADIUS = 0.12  # metres by which a box's lower edge lies nearer than the body's axis
BORDER = 0.012  # of the picture: a box that ends this near the border may be cut by it

# A box without legs is short for its width. Each limit answers another question about that.
LEGLESS_ASPECT = 1.4  # height over width below which the feet are almost surely hidden
WHOLE_ASPECT = 1.8  # above which a box is trusted to reach the feet
FULL_ASPECT = 2.2  # to which a short box is extended, to guess the whole body's size in pixels
MAX_WIDTH_RATIO = 0.42  # width over height of a whole body, once lean and foreshortening are undone

_BODY_DEPTH = 0.08  # of the height: from the toes, where a box ends, to the back of the head
_FOCAL_LENGTHS = (0.3, 6.0)  # in picture widths


def at_border(
    edge: np.ndarray, border: float | np.ndarray, side: np.ndarray, slack: float | np.ndarray = 0.0
) -> np.ndarray:
    """Whether the `border` of a picture whose `side` is so long may cut a box's `edge`, in pixels.

    A detector ends a cut box within `BORDER` or `slack` of it. An edge well beyond was not cut.
    """
    return abs(edge - border) < np.maximum(BORDER * side, slack)


def undistorted_boxes(rig: Rig, box: Tensor, camera: Tensor) -> Tensor:
    """[N, 4] float64 boxes whose edges pass through the undistorted middles of the given edges."""
    left, top, right, bottom = box.unbind(1)
    x, y = (left + right) / 2, (top + bottom) / 2
    middles = torch.stack([left, y, x, top, right, y, x, bottom], 1).view(-1, 2)
    return rig.undistort(middles, camera.repeat_interleave(4)).view(-1, 8)[:, [0, 3, 4, 7]]


def head_rays(rig: Rig, projection: Tensor, box: Tensor, camera: Tensor) -> tuple[Tensor, Tensor]:
    """[N, 3] camera centres and [N, 3] directions to the heads, by the projections [C, 3, 4]."""
    head = rig.undistort(torch.stack([foot_points(box)[:, 0], box[:, 1]], 1), camera)
    to_ray = torch.linalg.inv_ex(projection[..., :3]).inverse
    ray = (to_ray[camera] @ homogeneous(head)[..., None]).squeeze(2)
    return camera_centre(projection)[camera], ray


def person_heights(rig: Rig, box: Tensor, camera: Tensor) -> Tensor:
    """[N] in the rig's unit: (z + d s) / (1 + 0.08 |s|), where the head's ray passes over the feet.

    z is the camera's height, d the distance to the foot point over the ground, and s the ray's
    slope. The divisor allows for the depth of a body, which makes its box taller from above.
    """
    centre, ray = head_rays(rig, full_projection(rig), box, camera)
    distance = (rig.to_ground(foot_points(box), camera) - centre[:, :2]).norm(dim=1)
    slope = centre[:, 2].sign() * ray[:, 2] / ray[:, :2].norm(dim=1)
    return (centre[:, 2].abs() + distance * slope) / (1 + _BODY_DEPTH * slope.abs())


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
