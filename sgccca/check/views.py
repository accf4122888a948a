"""One camera's boxes on the ground, judged by nothing but its own calibration.

Lengths stay in the user's unit and are compared with the height of the camera's own people, so
a faulty camera cannot spoil the scale by which another is judged.
"""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np
import torch
from scipy.spatial import KDTree

from sgccca.check.findings import Problem
from sgccca.core.recording import Recording
from sgccca.geometry import lenses, person, projective
from sgccca.utils.arrays import ranges, thinned, to_xy

_FOOT_STD, _HIDDEN_FOOT_STD = 0.03, 0.3  # of a foot point, as a share of its box's longer side
_FOOTPRINT = 0.5  # person heights around the places in which a camera has seen somebody
_MAX_BOXES, _STRETCHES = 400_000, 4


@dataclass(frozen=True, eq=False)
class View:
    """One camera's calibration and boxes. Points on the ground are complex numbers x + iy."""

    name: str
    size: np.ndarray  # [2] pixels
    homography: np.ndarray  # [3, 3] image -> the user's ground frame, either sign; NaN if unknown
    projection: np.ndarray  # [3, 4] likewise
    intrinsics: np.ndarray  # [3, 3]; the identity if unknown
    distortion: np.ndarray  # [12]
    fisheye: np.ndarray  # [] whether those are a fisheye's terms
    frame_offset: int
    frame: np.ndarray  # [N] rising, on the rig's clock
    box: np.ndarray  # [N, 4] xyxy pixels

    def __len__(self) -> int:
        return len(self.frame)

    def sample(self, count: int) -> Self:
        """At most `count` boxes from all over the recording, the same ones every time."""
        return self if len(self) <= count else self._take(_random_rows(len(self), count))

    def at_frames(self, frames: np.ndarray) -> Self:
        return self._take(self.rows_in(frames)[1])

    def _take(self, rows: np.ndarray) -> Self:
        return replace(self, frame=self.frame[rows], box=self.box[rows])

    def rows_in(self, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Every pairing of a place in `frames` with a row in that frame."""
        first = np.searchsorted(self.frame, frames)
        return ranges(first, np.searchsorted(self.frame, frames, "right") - first)

    def moved(self, matrix: np.ndarray) -> Self:
        """With a [3, 3] map applied to its ground."""
        return replace(self, homography=matrix @ self.homography)

    def problem(self, kind: str, cause: str, fix: str, **details: Any) -> Problem:
        return Problem(self.name, kind, cause, fix, details)

    @property
    def outside(self) -> float:
        """The share of boxes that lie wholly to the right of the picture, or below it."""
        return float((self.box[:, :2] > self.size).any(1).mean())

    @property
    def legless(self) -> np.ndarray:
        """[N] whether the box is too low for its width to reach down to the feet."""
        left, top, right, bottom = self.box.T
        return bottom - top < person.LEGLESS_ASPECT * (right - left)

    @property
    def ground(self) -> np.ndarray:
        """[N] foot points; NaN above the horizon."""
        return self._on_ground[0]

    @property
    def covariance(self) -> np.ndarray:
        """[3, N] xx, xy and yy of each foot point: long along the viewing ray."""
        return self._on_ground[1]

    @property
    def heights(self) -> np.ndarray:
        """How tall the boxes below the horizon are, in ground units."""
        return self._on_ground[2][np.isfinite(self.ground)]

    @cached_property
    def height(self) -> float:
        """A typical person's, in ground units; NaN if no box meets the ground."""
        return float(np.median(self.heights)) if len(self.heights) else np.nan

    @cached_property
    def centre(self) -> complex:
        """The middle of its people."""
        seen = self.ground[np.isfinite(self.ground)]
        return complex(np.median(seen.real), np.median(seen.imag)) if len(seen) else complex(np.nan)

    @cached_property
    def frames(self) -> np.ndarray:
        return np.unique(self.frame)

    def covers(self, ground: np.ndarray) -> np.ndarray:
        """[N] whether it has seen anybody near each point, at any time."""
        inside = np.isfinite(ground)
        points, radius = to_xy(ground[inside]), _FOOTPRINT * self.height
        distance, _ = self._footprint.query(points, distance_upper_bound=radius)
        inside[inside] = np.isfinite(distance)
        return inside

    @cached_property
    def _footprint(self) -> KDTree:
        seen = self.ground[np.isfinite(self.ground)]
        return KDTree(to_xy(thinned(seen, 2000)))

    @cached_property
    def _on_ground(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each box's foot point, its covariance, and its height in ground units."""
        homography = torch.from_numpy(self.homography)
        foot = projective.foot_points(torch.from_numpy(self.box))
        if self.distortion.any() or self.fisheye:
            lens = self.intrinsics, self.distortion, self.fisheye
            foot = lenses.undistort(foot, *map(torch.tensor, lens))
        ground, w = (values.numpy() for values in projective.transform(homography, foot))
        across, down = projective.jacobian(homography, foot).numpy().T  # [2, N] for one pixel
        extent = np.maximum(*(self.box[:, 2:] - self.box[:, :2]).T)
        hidden = person.at_border(self.box[:, 3], self.size[1], self.size[1]) | self.legless
        with np.errstate(all="ignore"):
            height = extent * abs(across[0] * down[1] - across[1] * down[0]) / np.hypot(*down)
            std = np.where(hidden, _HIDDEN_FOOT_STD, _FOOT_STD)
            covariance = person.foot_covariance(across * extent * _FOOT_STD, down * extent * std)
            # The ground is on the side of the horizon that the bottom of the picture is on.
            w_at_bottom = self.homography[2] @ [self.size[0] / 2, self.size[1], 1]
            below = (w * w_at_bottom > 0) & (height > 0) & np.isfinite(covariance).all(0)
            return np.where(below, ground[:, 0] + 1j * ground[:, 1], np.nan), covariance, height


@dataclass(frozen=True)
class Correction:
    """A camera with one fault undone."""

    view: View
    problem: Problem
    prior: float = 1.0  # below 1 for a looser explanation, which must do better to be chosen


@lru_cache
def _random_rows(rows: int, count: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).choice(rows, count, replace=False))


def views_of(recording: Recording) -> list[View]:
    """Each camera as its owner described it. Of a long recording, a few unbroken stretches."""
    frames = recording.frames
    if len(recording) > _MAX_BOXES:
        length = max(1, len(frames) * _MAX_BOXES // len(recording) // _STRETCHES)
        starts = np.linspace(0, len(frames) - length, _STRETCHES).astype(int)
        recording = recording.at_frames(frames[(starts[:, None] + np.arange(length)).ravel()])
    rig = recording.rig
    rig = rig.reframed(centre=-rig.origin[0], scale=1 / float(rig.units_per_metre[0]))
    frame, camera = (recording.table[name].to_numpy(np.int64) for name in ("frame", "camera"))
    box = recording.box.numpy()
    order = np.lexsort([box[:, 1], box[:, 0], frame, camera])
    own_rows = np.split(order, np.bincount(camera, minlength=len(rig)).cumsum()[:-1])
    matrices = ("size", "homography", "projection", "intrinsics", "distortion", "fisheye")
    return [
        View(
            name,
            **{matrix: getattr(rig, matrix)[index].numpy() for matrix in matrices},
            frame_offset=int(rig.frame_offset[index]),
            frame=frame[rows],
            box=box[rows],
        )
        for index, (name, rows) in enumerate(zip(rig.names, own_rows, strict=True))
    ]
