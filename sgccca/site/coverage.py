"""How much of a shape the cameras see."""

import numpy as np
import shapely
import torch
from shapely.geometry.base import BaseGeometry

from sgccca.geometry.projective import transform
from sgccca.geometry.rig import Rig

_POINTS = 40  # along each side of the shape's bounds
_ROUND_TRIP = 0.1  # metres; beyond its field of view, a lens's formula folds back into the picture


def seen_share(shape: BaseGeometry, rig: Rig) -> float:
    """The share of its floor that lies within some camera's picture. Walls are not known."""
    low, high = np.reshape(shape.bounds, (2, 2))
    steps = (np.arange(_POINTS) + 0.5) / _POINTS
    grid = low + np.stack(np.meshgrid(steps, steps), -1).reshape(-1, 2) * (high - low)
    ground = torch.from_numpy(grid[shapely.intersects_xy(shape, *grid.T)]) - rig.origin[0]
    seen = torch.zeros(len(ground), dtype=torch.bool)
    for index in rig.has_homography.nonzero()[:, 0].tolist():
        camera = torch.full((len(ground),), index)
        pixels = rig.distort(transform(rig.homography[index].inverse(), ground)[0], camera)
        returns = (rig.to_ground(pixels, camera) - ground).norm(dim=1) < _ROUND_TRIP
        seen |= returns & ((pixels >= 0) & (pixels <= rig.size[index])).all(1)
    return float(seen.double().mean()) if len(seen) else 1.0
