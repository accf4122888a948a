"""What a rig's owner has drawn: shapes on the floor, and the floor's plan."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np


@dataclass(frozen=True)
class Outline:
    """Corners in the metres of `ground_x` and `ground_y`, or in a camera's or the plan's pixels."""

    corners: tuple[tuple[float, float], ...]
    camera: str | None = None
    on_plan: bool = False

    @property
    def in_metres(self) -> bool:
        return self.camera is None and not self.on_plan


@dataclass(frozen=True)
class Plan:
    """A picture of the floor from above. Without `points` or `is_ground`, it has no place yet."""

    image: Path
    size: tuple[int, int]
    points: tuple[tuple[float, float, float, float], ...] = ()  # pixel x, y; ground x, y in metres
    is_ground: bool = False  # whether the cameras are calibrated to its pixels

    @property
    def from_ground(self) -> np.ndarray:
        """[3, 3] the affine map from metres to pixels that fits `points` best."""
        points = np.array(self.points)
        middle = points.mean(0)  # a map's coordinates would lose their digits otherwise
        pixels, ground = np.hsplit(points - middle, 2)
        linear = np.linalg.lstsq(ground, pixels, rcond=None)[0].T
        return np.vstack([np.column_stack([linear, middle[:2] - linear @ middle[2:]]), [0, 0, 1]])

    @property
    def is_placed(self) -> bool:
        return bool(self.points) or self.is_ground
