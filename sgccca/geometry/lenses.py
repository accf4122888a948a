"""Lens distortion as OpenCV models it, and its inverse."""

import torch
from torch import Tensor

from sgccca.geometry.projective import transform

DISTORTION_TERMS = 12  # k1 k2 p1 p2 k3 k4 k5 k6 s1 s2 s3 s4, as OpenCV orders them
_NEWTON_STEPS = 10


def undistort(pixels: Tensor, intrinsics: Tensor, coefficients: Tensor) -> Tensor:
    """Pixels [..., 2] as a pinhole camera would show them: K x, where distort(x) = K⁻¹ pixel.

    Newton's method finds x, with K [..., 3, 3] and the Brown-Conrady coefficients [..., 12].
    A pixel beyond the lens model's reach is kept.
    """
    seen, _ = transform(torch.linalg.inv(intrinsics), pixels)
    nudges = seen.new_tensor([[0, 0], [1e-6, 0], [0, 1e-6]]).view(3, *[1] * (seen.dim() - 1), 2)
    ideal = seen
    for _ in range(_NEWTON_STEPS):
        bent = _distort(ideal + nudges, coefficients)
        error = bent[0] - seen
        if not (error.abs() > 1e-13).any():
            break
        slope = ((bent[1:] - bent[0]) / 1e-6).movedim(0, -1)
        ideal = ideal - torch.linalg.solve_ex(slope, error).result
    solved = error.norm(dim=-1, keepdim=True) < 1e-4
    same_side = (ideal * seen).sum(-1, keepdim=True) >= 0  # strong lenses fold back on themselves
    return torch.where(solved & same_side, transform(intrinsics, ideal)[0], pixels)


def _distort(points: Tensor, coefficients: Tensor) -> Tensor:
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
