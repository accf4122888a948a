"""Lens distortion as OpenCV models it, for ordinary and fisheye lenses, and its inverse."""

import math

import torch
from torch import Tensor

from sgccca.geometry.projective import transform

DISTORTION_TERMS = 12  # k1 k2 p1 p2 k3 k4 k5 k6 s1 s2 s3 s4, as OpenCV orders them
FISHEYE_TERMS = 4  # k1 k2 k3 k4 of cv2.fisheye
WIDEST_ANGLE = math.radians(89)  # from the axis; a pinhole's picture ends at 90°
_NEWTON_STEPS = 10


def undistort(
    pixels: Tensor, intrinsics: Tensor, coefficients: Tensor, fisheye: Tensor | None = None
) -> Tensor:
    """Pixels [..., 2] as a pinhole camera would show them: K x, where distort(x) = K⁻¹ pixel.

    Newton's method finds x, with K [..., 3, 3] and the coefficients [..., 12]. They are
    Brown-Conrady's, except where `fisheye` [...] is set. A pixel beyond the Brown-Conrady model's
    reach is kept.
    """
    seen, _ = transform(torch.linalg.inv(intrinsics), pixels)
    if fisheye is None or not fisheye.any():
        ideal, solved = _undo_brown_conrady(seen, coefficients)
        return torch.where(solved, transform(intrinsics, ideal)[0], pixels)
    wide = transform(intrinsics, _undo_fisheye(seen, coefficients))[0]
    if fisheye.all():
        return wide
    ordinary = undistort(pixels, intrinsics, coefficients * ~fisheye[..., None])
    return torch.where(fisheye[..., None], wide, ordinary)


def distort(pixels: Tensor, intrinsics: Tensor, coefficients: Tensor, fisheye: Tensor) -> Tensor:
    """A pinhole camera's pixels [..., 2] as the lens shows them; the inverse of `undistort`."""
    ideal, _ = transform(torch.linalg.inv(intrinsics), pixels)
    radius = ideal.norm(dim=-1, keepdim=True).clamp_min(1e-12)
    powers = radius.atan() ** (2 * torch.arange(FISHEYE_TERMS, device=pixels.device) + 3)
    angle = radius.atan() + (coefficients[..., :FISHEYE_TERMS] * powers).sum(-1, keepdim=True)
    bent = torch.where(fisheye[..., None], ideal * angle / radius, _distort(ideal, coefficients))
    return transform(intrinsics, bent)[0]


def _undo_fisheye(seen: Tensor, coefficients: Tensor) -> Tensor:
    """Solves |seen| = θ (1 + k1 θ² + k2 θ⁴ + k3 θ⁶ + k4 θ⁸) for the angle θ from the axis.

    This is Kannala and Brandt's model (2006, Eq. 6), as `cv2.fisheye` has it. A ray beyond
    `WIDEST_ANGLE` is taken to be at it, and one beyond the polynomial's reach to have θ = |seen|.
    """
    k1, k2, k3, k4 = coefficients[..., :FISHEYE_TERMS].unbind(-1)
    radius = seen.norm(dim=-1).clamp_min(1e-12)
    angle = plain = radius.clamp_max(WIDEST_ANGLE)
    for _ in range(_NEWTON_STEPS):
        a2 = angle * angle
        error = angle * (1 + a2 * (k1 + a2 * (k2 + a2 * (k3 + a2 * k4)))) - radius
        slope = 1 + a2 * (3 * k1 + a2 * (5 * k2 + a2 * (7 * k3 + a2 * 9 * k4)))
        angle = (angle - error / slope).clamp(0, WIDEST_ANGLE)
    solved = (slope > 0) & ((error.abs() < 1e-4) | (angle == WIDEST_ANGLE))
    return seen * (angle.where(solved, plain).tan() / radius)[..., None]


def _undo_brown_conrady(seen: Tensor, coefficients: Tensor) -> tuple[Tensor, Tensor]:
    """The ideal points [..., 2], and [..., 1] whether each was found."""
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
    return ideal, solved & same_side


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
