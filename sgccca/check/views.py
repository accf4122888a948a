"""One camera's boxes on the ground, judged by nothing but its own calibration.

Lengths stay in the user's unit and are compared with the height of the camera's own people, so
a faulty camera cannot spoil the scale by which another is judged.
"""

from collections.abc import Sequence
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
    floor: np.ndarray  # [4, 4] from the calibration's own world to the one that is used here
    frame_offset: int
    frame: np.ndarray  # [N] rising, on the rig's clock
    box: np.ndarray  # [N, 4] xyxy pixels
    stride: float = 1.0  # frames from one examined picture to the next, in the whole recording

    def __len__(self) -> int:
        return len(self.frame)

    def sample(self, count: int) -> Self:
        """At most `count` boxes from all over the recording, the same ones every time."""
        return self if len(self) <= count else self.take(_random_rows(len(self), count))

    def at_frames(self, frames: np.ndarray) -> Self:
        return self.take(self.rows_in(frames)[1])

    def take(self, rows: np.ndarray) -> Self:
        """The given rows, which keep the places on the ground that are known already."""
        taken = replace(self, frame=self.frame[rows], box=self.box[rows])
        if known := vars(self).get("_on_ground"):
            vars(taken)["_on_ground"] = tuple(values[..., rows] for values in known)
        return taken

    def retimed(self, frame: np.ndarray) -> Self:
        """With other frame numbers [N]."""
        return replace(self, frame=frame).take(np.argsort(frame, kind="stable"))

    def rows_in(self, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Every pairing of a place in `frames` with a row in that frame."""
        first = np.searchsorted(self.frame, frames)
        return ranges(first, np.searchsorted(self.frame, frames, "right") - first)

    def moved(self, matrix: np.ndarray) -> Self:
        """With a [3, 3] map applied to its ground."""
        moved = replace(self, homography=matrix @ self.homography)
        vars(moved)["feet"] = self.feet
        return moved

    def projected(self, projection: np.ndarray) -> Self:
        """With another [3, 4] projection, and the homography that follows from it."""
        homography = projective.ground_homography(torch.from_numpy(projection)).numpy()
        return replace(self, projection=projection, homography=homography)

    def refloored(self, frame: np.ndarray) -> Self:
        """In the world that `frame` [4, 4] leads to."""
        moved = self.projected(self.projection @ np.linalg.inv(frame))
        return replace(moved, floor=frame @ self.floor)

    def undistorted(self, pixels: np.ndarray) -> np.ndarray:
        """[..., 2] as a pinhole camera would show them."""
        if not (self.distortion.any() or self.fisheye):
            return pixels
        given = pixels, self.intrinsics, self.distortion, self.fisheye
        return lenses.undistort(*map(torch.tensor, given)).numpy()

    def problem(self, kind: str, cause: str, fix: str, **details: Any) -> Problem:
        return Problem(self.name, kind, cause, fix, details)

    @property
    def calibrated(self) -> bool:
        return self.has_projection or bool(np.isfinite(self.homography).all())

    @property
    def has_projection(self) -> bool:
        return bool(np.isfinite(self.projection).all())

    @property
    def crowd(self) -> float:
        """Boxes in a picture that has any."""
        return len(self) / max(len(self.frames), 1)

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
    def short(self) -> np.ndarray:
        """[N] whether it may be."""
        left, top, right, bottom = self.box.T
        return bottom - top < person.FULL_ASPECT * (right - left)

    @property
    def ground(self) -> np.ndarray:
        """[N] foot points; NaN above the horizon."""
        return self._on_ground[0]

    @property
    def covariance(self) -> np.ndarray:
        """[3, N] xx, xy and yy of each foot point: long along the viewing ray."""
        return self._on_ground[1]

    @cached_property
    def variance(self) -> np.ndarray:
        """[N] the trace of `covariance`."""
        return self.covariance[0] + self.covariance[2]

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
        inside = np.isfinite(ground) & np.isfinite(self.height)
        points, radius = to_xy(ground[inside]), _FOOTPRINT * self.height
        distance, _ = self._footprint.query(points, distance_upper_bound=radius)
        inside[inside] = np.isfinite(distance)
        return inside

    @cached_property
    def _footprint(self) -> KDTree:
        seen = self.ground[np.isfinite(self.ground)]
        return KDTree(to_xy(thinned(seen, 2000)), balanced_tree=False, compact_nodes=False)

    @cached_property
    def feet(self) -> np.ndarray:
        """[N, 2] undistorted pixels."""
        left, _, right, bottom = self.box.T
        return self.undistorted(np.column_stack([(left + right) / 2, bottom]))

    @cached_property
    def _on_ground(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each box's foot point, its covariance, and its height in ground units."""
        matrix, extent = self.homography, np.maximum(*(self.box[:, 2:] - self.box[:, :2]).T)
        hidden = person.at_border(self.box[:, 3], self.size[1], self.size[1]) | self.legless
        with np.errstate(all="ignore"):
            mapped = matrix[:, :2] @ self.feet.T + matrix[:, 2:]
            ground, w = mapped[:2] / mapped[2], mapped[2]
            across, down = ((matrix[:2, k, None] - ground * matrix[2, k]) / w for k in (0, 1))
            height = extent * abs(across[0] * down[1] - across[1] * down[0]) / np.hypot(*down)
            std = np.where(hidden, _HIDDEN_FOOT_STD, _FOOT_STD)
            covariance = person.foot_covariance(across * extent * _FOOT_STD, down * extent * std)
            # The ground is on the side of the horizon that the bottom of the picture is on.
            w_at_bottom = self.homography[2] @ [self.size[0] / 2, self.size[1], 1]
            below = (w * w_at_bottom > 0) & (height > 0) & np.isfinite(covariance).all(0)
            return np.where(below, ground[0] + 1j * ground[1], np.nan), covariance, height


@dataclass(frozen=True)
class Correction:
    """A camera with one fault undone."""

    view: View
    problem: Problem
    prior: float = 1.0  # below 1 for a looser explanation, which must do better to be chosen
    part: tuple[View, View] | None = None  # if only some boxes change: those, before and after


@lru_cache
def _random_rows(rows: int, count: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).choice(rows, count, replace=False))


def observations(views: Sequence[View]) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Projections, frames, cameras and undistorted boxes, as `core.floor` takes them."""
    boxes = [view.undistorted(view.box.reshape(-1, 2, 2)).reshape(-1, 4) for view in views]
    return (
        np.array([view.projection for view in views]),
        np.concatenate([view.frame for view in views]),
        np.repeat(np.arange(len(views)), list(map(len, views))),
        np.concatenate(boxes),
    )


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
    matrices = ("size", "homography", "projection", "intrinsics", "distortion", "fisheye", "floor")
    return [
        View(
            name,
            **{matrix: getattr(rig, matrix)[index].numpy() for matrix in matrices},
            frame_offset=int(rig.frame_offset[index]),
            frame=frame[rows],
            box=box[rows],
            stride=_stride(frame[rows]),
        )
        for index, (name, rows) in enumerate(zip(rig.names, own_rows, strict=True))
    ]


def _stride(frame: np.ndarray) -> float:
    """The mean gap between a camera's pictures with boxes, without the times when it saw nobody."""
    gaps = np.diff(np.unique(frame))
    return float(gaps[gaps <= 2 * np.median(gaps)].mean()) if len(gaps) else 1.0
