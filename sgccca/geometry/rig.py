"""Cameras, and the common ground frame that their calibration maps into."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from sgccca.errors import InputError
from sgccca.geometry import lenses, projective


@dataclass(frozen=True, eq=False)
class Camera:
    """One camera as its owner describes it: any ground unit, either sign of a matrix.

    Args:
        name: As the detections spell it.
        size: Width and height in pixels.
        homography: [3, 3] image to ground; by default that of `projection`.
        projection: [3, 4] world to image, K [R | t]. If the floor is not z = 0, boxes must show it.
        intrinsics: [3, 3] K; needed only beside `distortion`.
        distortion: Up to 12 terms in OpenCV's order.
        frame_offset: Its frame of this number is the rig's frame 0.
        fisheye: Whether the lens follows `cv2.fisheye`; `distortion` is then its k1 to k4.
        place: Its group, in a rig whose groups of cameras share no ground. How far one place
            lies from another is unknown.
    """

    name: str
    size: tuple[float, float]
    homography: ArrayLike | None = None
    projection: ArrayLike | None = None
    intrinsics: ArrayLike | None = None
    distortion: ArrayLike | None = None
    frame_offset: int = 0
    fisheye: bool = False
    place: str | None = None

    def __post_init__(self) -> None:
        if self.homography is not None:
            self._require_regular("homography", self.homography, (3, 3), [0, 1, 2])
        if self.projection is not None:
            self._require_regular("projection", self.projection, (3, 4), [0, 1, 2])
        if self.intrinsics is not None:
            self._require_regular("camera matrix", self.intrinsics, (3, 3), [0, 1, 2])
        if self.distortion is not None or self.fisheye:
            most = lenses.FISHEYE_TERMS if self.fisheye else lenses.DISTORTION_TERMS
            terms = np.ravel([] if self.distortion is None else self.distortion)
            if self.intrinsics is None or terms[most:].any():
                raise InputError(
                    f'camera "{self.name}" has a distortion that cannot be undone',
                    f"give K beside it, and at most {most} terms",
                )

    def _require_regular(
        self, kind: str, values: ArrayLike, shape: tuple[int, int], columns: list[int]
    ) -> None:
        matrix = np.asarray(values, dtype=float)
        if matrix.shape != shape or not np.isfinite(matrix).all():
            raise InputError(
                f'the {kind} of camera "{self.name}" is not {shape[0]}×{shape[1]} finite numbers',
                "give the whole matrix, row by row",
            )
        if _is_singular(matrix[:, columns]):
            raise InputError(
                f'the {kind} of camera "{self.name}" is singular',
                "look for a repeated or empty row, or calibrate the camera again",
            )


@dataclass(frozen=True, eq=False)
class Rig:
    """C cameras, stacked so that rigs concatenate. Matrices are float64, and NaN if unknown.

    Both matrices act on undistorted pixels, and have w > 0 for what is in front of the camera.

    >>> overhead = Camera("top", (640, 480), homography=np.eye(3))  # a pixel is a centimetre
    >>> rig = Rig.from_cameras([overhead], units_per_metre=100)
    >>> rig.to_ground(torch.tensor([[200.0, 100.0]]), torch.tensor([0])).tolist()
    [[2.0, 1.0]]
    """

    names: tuple[str, ...]
    places: tuple[str, ...]  # of each camera; "" if the rig names none
    size: Tensor  # [C, 2] pixels
    homography: Tensor  # [C, 3, 3] image -> metres from `origin`
    projection: Tensor  # [C, 3, 4] metres from `origin` -> image
    intrinsics: Tensor  # [C, 3, 3]; the identity if unknown
    distortion: Tensor  # [C, 12]
    fisheye: Tensor  # [C] whether the first four of those are a fisheye's
    frame_offset: Tensor  # [C]
    origin: Tensor  # [C, 2] metres, in the user's ground frame
    units_per_metre: Tensor  # [C] of the user's ground frame
    turns: Tensor  # [C] clockwise quarter turns of the picture that stand its people upright
    floor: Tensor  # [C, 4, 4] from the calibration's world to one on the floor, in the user's unit

    @classmethod
    def from_cameras(cls, cameras: Sequence[Camera], units_per_metre: float = 1.0) -> Self:
        """The cameras in metres, given how many units of their ground frame make one."""

        def stacked(values: list[ArrayLike | None], unknown: np.ndarray) -> Tensor:
            known = [unknown if value is None else value for value in values]
            return torch.from_numpy(np.array(known, dtype=float))

        size = torch.tensor([camera.size for camera in cameras], dtype=torch.float64)
        projection = stacked([c.projection for c in cameras], np.full((3, 4), np.nan))
        homography = stacked([c.homography for c in cameras], np.full((3, 3), np.nan))
        implied = projective.ground_homography(projection)
        sees_plane = projective.camera_centre(projection)[:, 2, None, None] != 0
        homography = homography.where(homography.isfinite(), implied.where(sees_plane, torch.nan))

        # An upright camera that sees any ground sees it at the bottom of its picture.
        bottom = size * torch.tensor([0.5, 1.0])
        homography = _facing(homography, bottom)
        near = projective.transform(homography, bottom)[0]
        projection = _facing(projection, torch.nn.functional.pad(near, (0, 1)))

        return cls(
            names=tuple(camera.name for camera in cameras),
            places=tuple(camera.place or "" for camera in cameras),
            size=size,
            homography=homography,
            projection=projection,
            intrinsics=stacked([c.intrinsics for c in cameras], np.eye(3)),
            distortion=torch.stack([_all_terms(c.distortion) for c in cameras]),
            fisheye=torch.tensor([bool(camera.fisheye) for camera in cameras]),
            frame_offset=torch.tensor([camera.frame_offset for camera in cameras]),
            origin=torch.zeros_like(size),
            units_per_metre=torch.ones_like(size[:, 0]),
            turns=torch.zeros_like(size[:, 0]),
            floor=torch.eye(4, dtype=size.dtype).repeat(len(cameras), 1, 1),
        ).reframed(scale=units_per_metre)

    @classmethod
    def concatenate(cls, rigs: Sequence[Self]) -> Self:
        """The cameras of all the rigs in order, each in its own ground frame."""
        joined = {name: torch.cat([getattr(rig, name) for rig in rigs]) for name in _TENSORS}
        names = tuple(name for rig in rigs for name in rig.names)
        return cls(names, tuple(place for rig in rigs for place in rig.places), **joined)

    def __len__(self) -> int:
        return len(self.names)

    @property
    def has_homography(self) -> Tensor:
        """[C] whether the camera's ground plane is known."""
        return self.homography.isfinite().flatten(1).all(1)

    @property
    def has_projection(self) -> Tensor:
        """[C] whether the camera is fully calibrated."""
        return self.projection.isfinite().flatten(1).all(1)

    @property
    def has_lens(self) -> Tensor:
        """[C] whether the camera bends straight lines, as a fisheye does even without terms."""
        return self.distortion.any(1) | self.fisheye

    def lens(self, index: int) -> dict[str, Any]:
        """One camera's lens, as arguments of `Camera`."""
        intrinsics, bent = self.intrinsics[index].numpy(), bool(self.has_lens[index])
        fisheye = bool(self.fisheye[index])
        terms = self.distortion[index, : lenses.FISHEYE_TERMS if fisheye else None].numpy()
        return {
            "intrinsics": intrinsics if bent or (intrinsics != np.eye(3)).any() else None,
            "distortion": terms if bent else None,
            "fisheye": fisheye,
        }

    def take(self, cameras: Sequence[int]) -> Self:
        """A rig of these cameras, which may repeat."""
        own = {name: getattr(self, name)[list(cameras)] for name in _TENSORS}
        names, places = (tuple(each[i] for i in cameras) for each in (self.names, self.places))
        return replace(self, names=names, places=places, **own)

    def only(self, index: int) -> Self:
        """A rig of that one camera."""
        return self.take([index])

    def camera(self, index: int) -> Camera:
        """One camera in its owner's ground frame and unit, but on the floor that was found."""
        own = self.only(index)
        own = own.reframed(-own.origin[0], 1 / float(own.units_per_metre[0]))
        width, height = own.size[0].tolist()
        return Camera(
            own.names[0],
            (width, height),
            own.homography[0].numpy() if own.has_homography[0] else None,
            own.projection[0].numpy() if own.has_projection[0] else None,
            frame_offset=int(own.frame_offset[0]),
            place=own.places[0] or None,
            **own.lens(0),
        )

    def to(self, device: torch.device | str) -> Self:
        """The same rig with its tensors on `device`."""
        return replace(self, **{name: getattr(self, name).to(device) for name in _TENSORS})

    def reframed(self, centre: Tensor | None = None, scale: float = 1.0) -> Self:
        """The same cameras, with ground point g now called (g - centre) / scale."""
        centre = self.origin.new_zeros(2) if centre is None else centre
        to_old = torch.diag(self.origin.new_tensor([scale, scale, scale, 1.0]))
        to_old[:2, 3] = centre
        to_new = torch.diag(self.origin.new_tensor([1 / scale, 1 / scale, 1.0]))
        to_new[:2, 2] = -centre / scale
        return replace(
            self,
            homography=to_new @ self.homography,
            projection=self.projection @ to_old,
            origin=(self.origin + centre) / scale,
            units_per_metre=self.units_per_metre * scale,
        )

    def undistort(self, pixels: Tensor, camera: Tensor) -> Tensor:
        """[N, 2] float64 pixels as pinhole cameras would show them; `camera` is [N] indices."""
        pixels = pixels.double()
        if not self.has_lens.any():
            return pixels
        lens = self.intrinsics[camera], self.distortion[camera], self.fisheye[camera]
        return lenses.undistort(pixels, *lens)

    def distort(self, pixels: Tensor, camera: Tensor) -> Tensor:
        """The inverse of `undistort`."""
        lens = self.intrinsics[camera], self.distortion[camera], self.fisheye[camera]
        return lenses.distort(pixels.double(), *lens)

    def to_ground(self, pixels: Tensor, camera: Tensor) -> Tensor:
        """[N, 2] float64 metres from `origin`; NaN at or above the horizon, or if uncalibrated."""
        camera = torch.as_tensor(camera, device=self.homography.device)
        homography = self.homography.index_select(0, camera)
        ground, w = projective.transform(homography, self.undistort(pixels, camera))
        # Within a thousandth of a pixel of the horizon, rounding alone decides the side.
        below = w > 1e-3 * self.homography[:, 2, :2].norm(dim=1)[camera]
        return ground.where(below[:, None], torch.nan)

    def place_of(self, ground: np.ndarray) -> np.ndarray:
        """[N] the place of each point [N, 2], given as `ground_x` and `ground_y`; "" for NaN.

        It is that of the camera whose picture begins nearest to the point.
        """
        near = self.to_ground(self.size * torch.tensor([0.5, 1.0]), torch.arange(len(self)))
        gap = np.linalg.norm(ground[:, None] - (near + self.origin).cpu().numpy(), axis=2)
        nearest = np.nan_to_num(gap, nan=np.inf).argmin(1)
        return np.where(np.isfinite(gap).any(1), np.array(self.places)[nearest], "")


_TENSORS = [field.name for field in fields(Rig) if field.type is Tensor]


def _is_singular(matrix: np.ndarray) -> bool:
    """Whether the determinant is lost in the rounding of its own terms, in any unit or origin."""
    rising = np.prod([np.roll(matrix[row], -row) for row in range(3)], axis=0)
    falling = np.prod([np.roll(matrix[row], row) for row in range(3)], axis=0)
    terms = np.concatenate([rising, -falling])
    return bool(abs(terms.sum()) <= 1e-15 * abs(terms).sum())


def _facing(matrix: Tensor, visible: Tensor) -> Tensor:
    """Each matrix with the sign that gives its `visible` point a positive w."""
    return matrix.where(projective.transform(matrix, visible)[1][:, None, None] >= 0, -matrix)


def _all_terms(distortion: ArrayLike | None) -> Tensor:
    terms = np.ravel([] if distortion is None else distortion)[: lenses.DISTORTION_TERMS]
    return torch.tensor(np.pad(terms.astype(float), (0, lenses.DISTORTION_TERMS - len(terms))))
