"""One camera's boxes on the ground, judged by nothing but its own calibration.

Lengths stay in the user's unit and are compared with the height of the camera's own people, so
a faulty camera cannot spoil the scale by which another is judged.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from scipy.spatial import KDTree

from sgccca.core.recording import Recording
from sgccca.geometry import lenses, projective
from sgccca.geometry.person import BORDER

_NOISE = 0.03  # of a foot point, as a share of its box's height
_NOISE_WITHOUT_FEET = 0.3
_SQUAT = 1.4  # height over width
_FOOTPRINT = 0.5  # person heights around the places in which a camera has seen somebody
_MOST_BOXES = 400_000
_STRETCHES = 4


@dataclass(frozen=True, eq=False)
class View:
    name: str
    size: np.ndarray  # [2] pixels
    homography: np.ndarray  # [3, 3] image -> the user's ground frame, either sign; NaN if unknown
    projection: np.ndarray  # [3, 4] likewise
    intrinsics: np.ndarray  # [3, 3]; the identity if unknown
    distortion: np.ndarray  # [12]
    frame_offset: int
    frame: np.ndarray  # [N] rising, on the rig's clock
    box: np.ndarray  # [N, 4] xyxy pixels

    def __len__(self) -> int:
        return len(self.frame)

    def sample(self, count: int) -> Self:
        """At most `count` boxes from all over the recording, the same ones every time."""
        if len(self) <= count:
            return self
        return self._take(np.sort(np.random.default_rng(0).choice(len(self), count, replace=False)))

    def at_frames(self, frames: np.ndarray) -> Self:
        return self._take(self.rows_in(frames)[1])

    def _take(self, rows: np.ndarray) -> Self:
        return replace(self, frame=self.frame[rows], box=self.box[rows])

    def rows_in(self, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Every pairing of a place in `frames` with a row in that frame."""
        first = np.searchsorted(self.frame, frames)
        count = np.searchsorted(self.frame, frames, "right") - first
        place = np.repeat(np.arange(len(frames)), count)
        return place, np.arange(len(place)) + (first + count - count.cumsum())[place]

    def moved(self, matrix: np.ndarray) -> Self:
        """With a [3, 3] map applied to its ground."""
        return replace(self, homography=matrix @ self.homography)

    @property
    def calibrated(self) -> bool:
        return bool(np.isfinite(self.homography).all())

    @property
    def outside(self) -> float:
        """The share of boxes that lie wholly to the right of the picture, or below it."""
        return float((self.box[:, :2] > self.size).any(1).mean())

    @property
    def squat(self) -> np.ndarray:
        """[N] whether the box is too low for its width to reach down to the feet."""
        return self.box[:, 3] - self.box[:, 1] < _SQUAT * (self.box[:, 2] - self.box[:, 0])

    @property
    def ground(self) -> np.ndarray:
        """[N] foot points as complex numbers x + iy; NaN above the horizon."""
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
        points = ground[inside].view(float).reshape(-1, 2)
        distance, _ = self._footprint.query(points, distance_upper_bound=_FOOTPRINT * self.height)
        inside[inside] = np.isfinite(distance)
        return inside

    @cached_property
    def _footprint(self) -> KDTree:
        seen = self.ground[np.isfinite(self.ground)]
        return KDTree(seen[:: len(seen) // 2000 + 1].copy().view(float).reshape(-1, 2))

    @cached_property
    def _on_ground(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each box's foot point, its covariance, and its height in ground units."""
        homography = torch.from_numpy(self.homography)
        foot = projective.foot_points(torch.from_numpy(self.box))
        if self.distortion.any():
            foot = lenses.undistort(foot, *map(torch.tensor, (self.intrinsics, self.distortion)))
        ground, w = (values.numpy() for values in projective.transform(homography, foot))
        sideways, down = projective.jacobian(homography, foot).numpy().transpose(2, 1, 0)  # [2, N]
        width, tall = (self.box[:, 2:] - self.box[:, :2]).T
        extent = np.maximum(width, tall)
        cut = (abs(self.box[:, 3] / self.size[1] - 1) < BORDER) | self.squat
        with np.errstate(all="ignore"):
            height = extent * abs(sideways[0] * down[1] - sideways[1] * down[0]) / np.hypot(*down)
            sideways = sideways * extent * _NOISE
            down = down * extent * np.where(cut, _NOISE_WITHOUT_FEET, _NOISE)
            covariance = (
                sideways[[0, 0, 1]] * sideways[[0, 1, 1]] + down[[0, 0, 1]] * down[[0, 1, 1]]
            )
            # The ground is on the side of the horizon that the bottom of the picture is on.
            w_at_bottom = self.homography[2] @ [self.size[0] / 2, self.size[1], 1]
            below = (w * w_at_bottom > 0) & (height > 0) & np.isfinite(covariance).all(0)
            return np.where(below, ground[:, 0] + 1j * ground[:, 1], np.nan), covariance, height


def views_of(recording: Recording) -> list[View]:
    """Each camera as its owner described it. Of a long recording, a few unbroken stretches."""
    frames = recording.frames
    if len(recording) > _MOST_BOXES:
        length = max(1, len(frames) * _MOST_BOXES // len(recording) // _STRETCHES)
        starts = np.linspace(0, len(frames) - length, _STRETCHES).astype(int)
        recording = recording.at_frames(frames[(starts[:, None] + np.arange(length)).ravel()])
    rig = recording.rig
    rig = rig.reframed(centre=-rig.origin[0], scale=1 / float(rig.units_per_metre[0]))
    frame, camera = (recording.table[name].to_numpy(np.int64) for name in ("frame", "camera"))
    box = recording.box.numpy()
    order = np.lexsort([box[:, 1], box[:, 0], frame, camera])
    own_rows = np.split(order, np.bincount(camera, minlength=len(rig)).cumsum()[:-1])
    matrices = ("size", "homography", "projection", "intrinsics", "distortion")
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
