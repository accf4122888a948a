"""The one model of a person: which box a body makes, how visible it is, and how far an edge errs.

A body is (x, y, height, radius) in metres: a stack of level discs on an upright axis. Each edge of
a box is a plane through the camera that touches one of the discs. So how far a body sticks out of
an edge is linear in the body, however the camera hangs and whatever its lens:

    excess = nx·x + ny·y + d + nz·level·height + |(nx, ny)|·girth·radius

A child, or someone who sits, is a body of less height.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch

from sgccca.geometry.person import PERSON_HEIGHT, at_border, full_projection
from sgccca.geometry.projective import camera_centre
from sgccca.geometry.rig import Rig

RADIUS = 0.25  # metres, at the shoulders
SIDE, HEAD, FEET = range(3)  # what an edge touches

# Feet, hips, shoulders, brow and crown.
_LEVEL = np.array([0.0, 0.5, 0.8, 0.94, 1.0])  # of the height
_GIRTH = np.array([0.6, 1.0, 1.0, 0.4, 0.2])  # of the radius
_PART = np.array([FEET, SIDE, SIDE, HEAD, HEAD])
_RIM = np.exp(2j * np.pi * np.arange(48) / 48)

# An edge's excess is a mixture. Mostly it is small. Where something hides that part, or the picture
# ends, the body sticks out. Now and then it is gross, as when one box covers two people.
# All are metres, by SIDE, HEAD and FEET.
EDGE_STD = np.array([0.09, 0.09, 0.12])
HIDDEN_MEAN, HIDDEN_STD = np.array([0.15, 0.2, 0.5]), np.array([0.15, 0.25, 0.4])
GROSS_STD = np.array([0.3, 0.3, 0.45])

# Two points on each edge (left, top, right, bottom), as shares of the box, clockwise.
_ON_EDGES = np.array([[0, 3], [0, 1], [1, 0], [3, 0], [4, 1], [4, 3], [3, 4], [1, 4]]) / 4


class Edges(NamedTuple):
    """Of N boxes, the left, top, right and lower one: excess = slope · body + offset."""

    slope: np.ndarray  # [N, 4, 4]
    offset: np.ndarray  # [N, 4] metres
    part: np.ndarray  # [N, 4] SIDE, HEAD or FEET
    cut: np.ndarray  # [N, 4] whether it lies on the picture's border


class Viewpoints(NamedTuple):
    """C cameras with z up. All is NaN for one that has no calibration."""

    projection: np.ndarray  # [C, 3, 4]
    centre: np.ndarray  # [C, 3] metres
    frustum: np.ndarray  # [C, 4, 4] the planes of the picture's border


@lru_cache(maxsize=8)
def viewpoints(rig: Rig) -> Viewpoints:
    """From each camera's projection, or else from the one that its homography implies."""
    projection = full_projection(rig).clone()
    projection[..., 2] *= camera_centre(projection)[:, 2:].sign()
    pictures = np.pad(rig.size.numpy(), ((0, 0), (2, 0)))
    frustum = _planes(rig, projection.numpy(), pictures, np.arange(len(rig)))
    return Viewpoints(projection.numpy(), camera_centre(projection).contiguous().numpy(), frustum)


def box_edges(rig: Rig, box: np.ndarray, camera: np.ndarray) -> Edges:
    """What the boxes [N, 4] xyxy of the cameras [N] say of their bodies."""
    planes = _planes(rig, viewpoints(rig).projection, box, camera)
    level, up = np.hypot(planes[..., 0], planes[..., 1]), planes[..., 2]
    (height, girth, part), offset = touched_discs(level, up), planes[..., 3].copy()
    planes[..., 2], planes[..., 3] = up * height, level * girth
    size = rig.size.numpy()[camera][:, [0, 1, 0, 1]]
    return Edges(planes, offset, part, at_border(box, size * [0, 0, 1, 1], size))


def touched_discs(level: np.ndarray, up: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The level, girth and part of the disc that a plane touches, from its normal's two parts."""
    reach = up[..., None] * (_LEVEL * PERSON_HEIGHT) + level[..., None] * (_GIRTH * RADIUS)
    disc = reach.argmax(-1)
    return _LEVEL[disc], _GIRTH[disc], _PART[disc]


def edge_points(rig: Rig, box: np.ndarray, camera: np.ndarray) -> np.ndarray:
    """[N, 8, 2] two undistorted pixels on each edge. A lens bends it, and their chord stands in."""
    points = box[:, None, :2] + _ON_EDGES * np.maximum(box[:, None, 2:] - box[:, None, :2], 1e-3)
    if not rig.has_lens.any():
        return points
    return rig.undistort(torch.from_numpy(points), torch.from_numpy(camera)[:, None]).numpy()


def edge_lines(points: np.ndarray) -> np.ndarray:
    """[N, 4, 3] the lines through `edge_points`, positive outside the box."""
    (u, v), (next_u, next_v) = points[:, ::2].T, points[:, 1::2].T
    return np.array([next_v - v, u - next_u, next_u * v - u * next_v]).T


def body_boxes(rig: Rig, body: np.ndarray, camera: np.ndarray) -> np.ndarray:
    """[N, 4] xyxy, not clipped, of the bodies [N, 4] in the cameras [N]; NaN if behind them."""
    x, y, height, radius = body.T[..., None, None]
    rim = x + 1j * y + radius * _GIRTH[:, None] * _RIM  # [N, discs, points]
    points = np.stack(np.broadcast_arrays(rim.real, rim.imag, height * _LEVEL[:, None], 1), -1)
    seen = points.reshape(len(body), -1, 4) @ viewpoints(rig).projection[camera].swapaxes(1, 2)
    pixels = seen[..., :2] / np.where(seen[..., 2:] > 0, seen[..., 2:], np.nan)
    pixels = rig.distort(torch.from_numpy(pixels), torch.from_numpy(camera)[:, None]).numpy()
    return np.hstack([pixels.min(1), pixels.max(1)])


def _planes(rig: Rig, projection: np.ndarray, box: np.ndarray, camera: np.ndarray) -> np.ndarray:
    """[N, 4, 4] each edge's plane Pᵀ l, with a unit normal that points out of the box."""
    planes = edge_lines(edge_points(rig, box, camera)) @ projection[camera]
    return planes / np.sqrt(np.square(planes[..., :3]).sum(2, keepdims=True))


# The two below take one camera and plain numbers, so that compiled loops can call them too.


def share_in_view(frustum: np.ndarray, body: np.ndarray) -> float:
    """How much of a body [4] lies within a picture, from 0 to 1."""
    total = 0.0
    for level in (0.1, 0.3, 0.5, 0.7, 0.9):
        beyond = -np.inf
        for plane in frustum:
            ahead = plane[0] * body[0] + plane[1] * body[1] + plane[2] * level * body[2] + plane[3]
            beyond = max(beyond, ahead)
        total += min(max(0.5 - beyond / (2 * RADIUS), 0.0), 1.0)
    return total / 5


def share_covered(centre: np.ndarray, body: np.ndarray, other: np.ndarray) -> float:
    """How much of a body [4] the `other` hides from a camera at `centre` [3], from 0 to 1."""
    x, y = body[0] - centre[0], body[1] - centre[1]
    near_x, near_y = other[0] - centre[0], other[1] - centre[1]
    along, square = near_x * x + near_y * y, x * x + y * y
    if not 0 < along < square:
        return 0.0
    scale = square / along  # from the other to its shadow at the body
    aside, shadow = abs(near_x * y - near_y * x) * scale / np.sqrt(square), RADIUS * scale
    across = (min(aside + shadow, RADIUS) - max(aside - shadow, -RADIUS)) / (2 * RADIUS)
    top = centre[2] + (0.9 * other[2] - centre[2]) * scale  # a head hides little
    return max(across, 0.0) * min(max(top / body[2], 0.0), 1.0)
