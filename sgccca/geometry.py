"""Projective geometry on batches of points. Leading dimensions broadcast."""

from functools import reduce

import torch
from torch import Tensor

DISTORTION_TERMS = 12  # k1 k2 p1 p2 k3 k4 k5 k6 s1 s2 s3 s4, as OpenCV orders them
_NEWTON_STEPS = 10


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
    """The image-to-ground homography of a camera, for the plane z = 0."""
    return torch.linalg.inv_ex(projection[..., [0, 1, 3]]).inverse


def camera_centre(projection: Tensor) -> Tensor:
    """[..., 3] where the camera stands."""
    inverse = torch.linalg.inv_ex(projection[..., :3]).inverse
    return -(inverse @ projection[..., 3:]).squeeze(-1)


def fundamental(source: Tensor, target: Tensor) -> Tensor:
    """[..., 3, 3] from a pixel of one camera to its epipolar line in another, by projections."""
    epipole = target @ homogeneous(camera_centre(source)).unsqueeze(-1)
    transfer = target[..., :3] @ torch.linalg.inv_ex(source[..., :3]).inverse
    return torch.linalg.cross(epipole.expand_as(transfer), transfer, dim=-2)


def undistort(pixels: Tensor, intrinsics: Tensor, coefficients: Tensor) -> Tensor:
    """As a pinhole camera would show them. A pixel beyond the lens model's reach is kept."""
    seen, _ = transform(torch.linalg.inv(intrinsics), pixels)
    nudges = seen.new_tensor([[0, 0], [1e-6, 0], [0, 1e-6]]).view(3, *[1] * (seen.dim() - 1), 2)
    ideal = seen
    for _ in range(_NEWTON_STEPS):
        bent = _bend(ideal + nudges, coefficients)
        error = bent[0] - seen
        if not (error.abs() > 1e-13).any():
            break
        slope = ((bent[1:] - bent[0]) / 1e-6).movedim(0, -1)
        ideal = ideal - torch.linalg.solve_ex(slope, error).result
    solved = error.norm(dim=-1, keepdim=True) < 1e-4
    same_side = (ideal * seen).sum(-1, keepdim=True) >= 0  # strong lenses fold back on themselves
    return torch.where(solved & same_side, transform(intrinsics, ideal)[0], pixels)


def _bend(points: Tensor, coefficients: Tensor) -> Tensor:
    """The radial, tangential and thin-prism lens model, on normalised image coordinates."""
    k1, k2, p1, p2, k3, k4, k5, k6, s1, s2, s3, s4 = coefficients.unbind(-1)
    x, y = points.unbind(-1)
    r2 = x * x + y * y
    radial = (1 + r2 * (k1 + r2 * (k2 + r2 * k3))) / (1 + r2 * (k4 + r2 * (k5 + r2 * k6)))
    return torch.stack(
        [
            x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x * x) + r2 * (s1 + s2 * r2),
            y * radial + 2 * p2 * x * y + p1 * (r2 + 2 * y * y) + r2 * (s3 + s4 * r2),
        ],
        -1,
    )
