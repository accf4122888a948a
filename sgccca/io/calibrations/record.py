"""What every reader of calibration returns: one camera, in OpenCV's conventions."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.spatial.transform import Rotation


@dataclass(frozen=True, eq=False)
class Calibration:
    """As much of a camera as one source gives. The world frame and its unit are the source's."""

    size: tuple[float, float] | None = None  # of the pictures that were calibrated
    K: np.ndarray | None = None  # [3, 3]
    distortion: np.ndarray | None = None  # in OpenCV's order
    fisheye: bool | None = None  # None if the source names no lens model
    R: np.ndarray | None = None  # [3, 3] or a Rodrigues vector, world to camera
    tvec: np.ndarray | None = None  # [3] world to camera
    projection: np.ndarray | None = None  # [3, 4] world to image
    homography: np.ndarray | None = None  # [3, 3] image to ground
    centred: bool = False  # whether pixels count from the middle of the picture
    metric: bool = False  # whether the unit is the metre, the centimetre or the millimetre

    def __or__(self, other: Self) -> Self:
        """This, and over it whatever `other` gives."""
        given = {key: value for key, value in vars(other).items() if value is not None}
        return replace(replace(self, **given), metric=self.metric or other.metric)

    def giving(self, quantity: str, values: np.ndarray) -> Self:
        """The same, with one more matrix."""
        matrix: dict[str, Any] = {quantity: values}
        return replace(self, **matrix)

    @property
    def full_projection(self) -> np.ndarray | None:
        """[3, 4] K [R | t] if all three are known, else `projection`."""
        if self.K is None or self.R is None or self.tvec is None:
            return self.projection
        rotation = Rotation.from_rotvec(self.R).as_matrix() if self.R.size == 3 else self.R
        return self.K @ np.column_stack([rotation, self.tvec])

    @property
    def principal_point(self) -> np.ndarray | None:
        """[2] pixels. For P = [M | p], M Mᵀ is proportional to K Kᵀ, whose last column holds it."""
        matrix = self.projection if self.K is None else self.K
        if matrix is None or not (axis := matrix[:, :3] @ matrix[2, :3])[2]:
            return None
        return axis[:2] / axis[2]

    def in_pixels(self, change: np.ndarray) -> Self:
        """The same camera, where pixel x is now called `change` [3, 3] @ x."""
        moved = {k: change @ v for k in ("K", "projection") if (v := getattr(self, k)) is not None}
        if self.homography is not None:
            moved["homography"] = self.homography @ np.linalg.inv(change)
        return replace(self, **moved)


@dataclass(frozen=True, eq=False)
class Entry:
    """One camera of a file. It is read on demand, so that a fault in another does no harm."""

    names: tuple[str, ...]  # the best first; none in a file that can hold only one camera
    read: Callable[[], Calibration]


def camera_matrix(fx: float, fy: float, cx: float, cy: float) -> np.ndarray:
    return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1.0]])
