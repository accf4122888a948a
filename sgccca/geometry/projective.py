"""Projective geometry on batches of points. Leading dimensions broadcast."""

from functools import reduce

import torch
from torch import Tensor


def homogeneous(points: Tensor) -> Tensor:
    return torch.cat([points, torch.ones_like(points[..., :1])], -1)


def transform(matrix: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
    """Apply homographies [..., 3, 3] or projections [..., 3, 4]: (points [..., 2], w [...])."""
    terms = [matrix[..., axis] * points[..., axis, None] for axis in range(points.shape[-1])]
    mapped = reduce(torch.add, [*terms, matrix[..., -1]])  # far quicker than a sum along 3 entries
    return mapped[..., :2] / mapped[..., 2:], mapped[..., 2]


def jacobian(homography: Tensor, pixels: Tensor) -> Tensor:
    """[..., 2, 2]: column k is the step on the ground for one pixel along image axis k."""
    ground, w = transform(homography, pixels)
    step = homography[..., :2, :2] - ground.unsqueeze(-1) * homography[..., 2:, :2]
    return step / w[..., None, None]


def foot_points(box: Tensor) -> Tensor:
    """The middle of each xyxy box's lower edge."""
    return torch.stack([(box[..., 0] + box[..., 2]) / 2, box[..., 3]], -1)


def ground_homography(projection: Tensor) -> Tensor:
    """The image-to-ground homography of a camera, for the plane z = 0: [p1 p2 p4]⁻¹."""
    return torch.linalg.inv_ex(projection[..., [0, 1, 3]]).inverse


def camera_centre(projection: Tensor) -> Tensor:
    """[..., 3] where the camera P = [M | p] stands: -M⁻¹ p."""
    inverse = torch.linalg.inv_ex(projection[..., :3]).inverse
    return -(inverse @ projection[..., 3:]).squeeze(-1)


def fundamental(source: Tensor, target: Tensor) -> Tensor:
    """[..., 3, 3] F = [e']× M' M⁻¹, from a pixel to its epipolar line (Hartley and Zisserman)."""
    epipole = target @ homogeneous(camera_centre(source)).unsqueeze(-1)
    transfer = target[..., :3] @ torch.linalg.inv_ex(source[..., :3]).inverse
    return torch.linalg.cross(epipole.expand_as(transfer), transfer, dim=-2)
