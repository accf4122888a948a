"""The unknowns of a camera that is recovered from its boxes.

A camera is described from a pivot among its people: where the pivot shows in the picture, and at
what scale. A change of focal length then moves the camera so that the people keep their size,
which keeps the fit well conditioned up to the longest lens.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sgccca.calibrate.likelihood import USUAL, Sightings
from sgccca.calibrate.solver import Unknowns, adjust
from sgccca.calibrate.views import View
from sgccca.geometry.person import FULL_ASPECT, PERSON_HEIGHT
from sgccca.geometry.rig import Camera

# Each parameter's prior mean, its std between cameras and of all together, largest step and bounds.
# Lengths in the picture are shares of its longer side, from its middle.
_ANY = np.inf
_TABLE = {
    "pivot_u": (0, _ANY, 0, 0.2, -_ANY, _ANY),
    "pivot_v": (0, _ANY, 0, 0.2, -_ANY, _ANY),
    "log_scale": (0, _ANY, 0, 0.3, -_ANY, _ANY),  # metres at the pivot
    "yaw": (0, _ANY, 0, 0.5, -_ANY, _ANY),
    "tilt": (0.35, 0.3, 0.2, 0.15, -0.4, 1.55),
    "roll": (0, 0.06, 0, 0.1, -_ANY, _ANY),
    "log_focal": (np.log(0.9), 0.3, 0.4, 0.35, -1.8, 2.8),
    "log_squeeze": (0, 0.015, 0.025, 0.1, -_ANY, _ANY),  # a pixel's width over its height
    "axis_u": (0, 0.025, 0, 0.05, -_ANY, _ANY),
    "axis_v": (0, 0.025, 0, 0.05, -_ANY, _ANY),
    "barrel": (0.02, 0.06, 0.03, 0.1, -0.04, 0.6),
    "log_girth": (np.log(USUAL["girth"]), 0.07, 0.13, 0.3, -0.3, 0.6),
    "lowest": (USUAL["lowest"], 0.07, 0.03, 0.1, 0.2, 0.65),
}
_MEAN, _STD, _COMMON, _STEP, _LOWER, _UPPER = np.array(list(_TABLE.values())).T
_U, _V, _SCALE, _YAW, TILT, _ROLL, FOCAL, _SQUEEZE, _AXIS_U, _AXIS_V, _BARREL, _GIRTH, _LOWEST = (
    range(len(_TABLE))
)
_LENS = [FOCAL, _SQUEEZE, _AXIS_U, _AXIS_V, _BARREL]
_SWAY = 0.04  # metres by which a body is no upright stack of discs
_SLIMNESS, _SLIMNESS_STD = 3.1, 0.17  # the upper quartile of boxes' height over width; of its log
_SCREENS = np.array([16 / 9, 4 / 3])
_SENSORS = np.array([16 / 9, 16 / 10, 3 / 2, 4 / 3, 5 / 4, 1])  # held either way up


@dataclass(frozen=True, eq=False)
class Pinholes:
    """The estimate of C cameras."""

    size: np.ndarray  # [C, 2] pixels
    side: np.ndarray  # [C] the longer one, in pixels' heights
    params: np.ndarray  # [C, K]
    mean: np.ndarray  # [C, K] of their prior
    std: np.ndarray  # [C, K]
    pivot: np.ndarray  # [C] x + iy in metres, at half a person's height
    models: np.ndarray  # [C]

    @classmethod
    def guess(cls, views: list[View], focal: float, tilt: float) -> Self:
        """Ordinary cameras, each aimed at its own boxes. A stated camera matrix is believed."""
        size, squeeze = np.array([view.size for view in views]), squeezes(views)
        side = np.maximum(size[:, 0] * squeeze, size[:, 1])
        mean, std = np.tile(_MEAN, (len(views), 1)), np.tile(_STD, (len(views), 1))
        mean[:, _SQUEEZE] = np.log(squeeze)
        params = mean.copy()
        params[:, FOCAL], params[:, TILT] = np.log(focal), tilt
        for c, view in enumerate(views):
            if (lens := view.rig.lens(0)["intrinsics"]) is not None:
                across, down = abs(lens.diagonal()[:2])
                axis = (lens[:2, 2] - size[c] / 2) / side[c]
                mean[c, _LENS] = np.log(down / side[c]), np.log(down / across), *axis, 0
                params[c, _LENS], std[c, _LENS] = mean[c, _LENS], 1e-5
            if len(view):
                left, top, right, bottom = view.box.T
                tall = np.maximum(bottom - top, FULL_ASPECT * squeeze[c] * (right - left)).clip(1)
                middle = np.median([(left + right) / 2, top + tall / 2], 1) - size[c] / 2
                params[c, [_U, _V]] = middle * [squeeze[c], 1] / side[c]
                params[c, _SCALE] = np.log(PERSON_HEIGHT * side[c] / np.median(tall))
        models = np.tile(USUAL, len(views))
        models["sway"], models["noise"][:, :3] = _SWAY, 0.07
        return cls(size, side, params, mean, std, np.zeros(len(views), complex), models).at(params)

    @property
    def oddity(self) -> np.ndarray:
        """[C] how unlikely its people's girth and hidden part are: minus the log of their prior."""
        errors = (self.params - _MEAN) / np.hypot(_STD, _COMMON)
        return np.square(errors[:, [_GIRTH, _LOWEST]]).sum(1) / 2

    def at(self, params: np.ndarray) -> Self:
        return replace(self, params=params, models=self._models(params, self.models))

    def fitted(self, seen: Sightings, steps: int, held: Collection[int] = ()) -> Self:
        """To boxes of one or two cameras a person. One alone says little of a lens, so it stays."""
        mean, std, common = self.mean, self.std, _COMMON
        if seen.camera.shape[1] == 1:
            fixed = np.isin(np.arange(len(_MEAN)), [*_LENS, _LOWEST])
            mean, std = np.where(fixed, self.params, mean), np.where(fixed, 1e-4, std)
            common = common * ~fixed
        unknowns = Unknowns(self._models, mean, std, common, _STEP, (_LOWER, _UPPER))
        params, models = adjust(unknowns, self.params, self.models, seen, steps, held)
        return replace(self, params=params, models=models)

    def moved(self, cameras: list[int], turn: complex, step: complex) -> Self:
        """These cameras under z -> turn z + step, where |turn| = 1."""
        params, pivot = self.params.copy(), self.pivot.copy()
        params[cameras, _YAW] += np.angle(turn)
        pivot[cameras] = turn * pivot[cameras] + step
        return replace(self, pivot=pivot).at(params)

    def camera(self, view: View, index: int, frame: np.ndarray) -> Camera:
        """As matrices, after the [4, 4] change of `frame`. A stated lens is kept as stated."""
        projection, lens = self.models["projection"][index], view.rig.lens(0)
        if lens["intrinsics"] is None:
            # OpenCV's rational model, as the Padé approximant of the division model's inverse.
            b = self.params[index, _BARREL]
            distortion = np.array([3 * b, b * b, 0, 0, 0, 4 * b, 3 * b * b, 0])
            lens = {"intrinsics": self._intrinsics(self.params)[index], "distortion": distortion}
        width, height = self.size[index].tolist()
        return Camera(view.name, (width, height), None, projection @ np.linalg.inv(frame), **lens)

    def _intrinsics(self, params: np.ndarray) -> np.ndarray:
        matrix = np.zeros((*params.shape[:-1], 3, 3))
        matrix[..., 1, 1], matrix[..., 2, 2] = self.side * np.exp(params[..., FOCAL]), 1
        matrix[..., 0, 0] = matrix[..., 1, 1] * np.exp(-params[..., _SQUEEZE])
        matrix[..., :2, 2] = self.size / 2 + self.side[:, None] * params[..., [_AXIS_U, _AXIS_V]]
        return matrix

    def _models(self, params: np.ndarray, so_far: np.ndarray) -> np.ndarray:
        p = np.moveaxis(params, -1, 0)
        cos_yaw, cos_tilt, cos_roll = np.cos(p[_YAW : _ROLL + 1])
        sin_yaw, sin_tilt, sin_roll = np.sin(p[_YAW : _ROLL + 1])
        right = np.array([cos_yaw, sin_yaw, 0 * cos_yaw])
        ahead = np.array([-sin_yaw * cos_tilt, cos_yaw * cos_tilt, -sin_tilt])
        down = np.array([sin_yaw * sin_tilt, -cos_yaw * sin_tilt, -cos_tilt])
        axes = [cos_roll * right + sin_roll * down, cos_roll * down - sin_roll * right, ahead]
        rotation = np.moveaxis(np.array(axes), (0, 1), (-2, -1))
        pivot = np.stack(
            np.broadcast_arrays(self.pivot.real, self.pivot.imag, PERSON_HEIGHT / 2), 1
        )
        local = np.exp(p[_SCALE])[..., None] * np.stack([p[_U], p[_V], np.exp(p[FOCAL])], -1)
        pose = np.concatenate([rotation, local[..., None] - rotation @ pivot[..., None]], -1)

        models, lens = np.broadcast_to(so_far, p.shape[1:]).copy(), self._intrinsics(params)
        models["projection"], models["axis"] = lens @ pose, lens[..., :2, 2]
        models["bend"] = p[_BARREL][..., None] / lens[..., [0, 1], [0, 1]] ** 2
        models["girth"], models["lowest"] = np.exp(p[_GIRTH]), p[_LOWEST]
        return models


def squeezes(views: list[View]) -> np.ndarray:
    """[C] the factor by which each picture must be widened for its pixels to be square.

    Recorders store a 16:9 or 4:3 scene in fewer columns or rows, such as 960 × 1080 or 704 × 288.
    For level cameras that equals a narrower world, so only the boxes' slimness and the picture's
    shape can tell. Stout boxes count for little, since hidden legs make them too.
    """
    found = np.ones(len(views))
    for size in {tuple(view.size) for view in views if len(view)}:
        alike = [tuple(view.size) == size for view in views]
        box = np.concatenate([view.box for view, same in zip(views, alike, strict=True) if same])
        width, height = (box[:, 2:] - box[:, :2]).clip(1e-9).T
        shape = size[0] / size[1]
        factors = np.append(1, _SCREENS / shape)
        errors = np.log(np.quantile(height / width, 0.75) / _SLIMNESS / factors) / _SLIMNESS_STD
        usual = abs(np.log(_SENSORS) - abs(np.log(shape))).min() < 0.06
        cost = np.where(errors < 0, errors / 2, errors) ** 2
        cost += 6 * abs(np.log2(factors) - np.log2(factors).round())  # most halve one side
        cost += (
            np.where(factors > 1.4, 8, np.where(factors == 1, 0, np.inf)) if usual else [2, 0, 0]
        )
        found[alike] = factors[cost.argmin()]
    return found
