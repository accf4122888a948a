"""The cameras being estimated, and the box that each would draw around an upright person.

A camera is described from a pivot among its people: where the pivot shows in the picture, and at
what scale. A change of focal length then moves the camera so that the people keep their size,
which keeps the fit well conditioned up to the longest lens.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sgccca.calibrate.observations import Observations
from sgccca.geometry.person import FOOT_RADIUS, FULL_ASPECT, PERSON_HEIGHT
from sgccca.geometry.rig import Camera, Rig

# A camera's params. Scale (metres per picture side), focal length, aspect and girth are logarithms.
PARAMETERS = 12
_PIVOT_U, _PIVOT_V, _SCALE, _YAW, _TILT, _ROLL = range(6)
FOCAL, ASPECT, AXIS_U, AXIS_V, BARREL, _GIRTH = range(6, PARAMETERS)
LENS = [FOCAL, ASPECT, AXIS_U, AXIS_V, BARREL]

_PRIOR_MEAN = np.array([0, 0, 0, 0, 0.35, 0, np.log(0.9), 0, 0, 0, 0.02, np.log(0.6)])
_PRIOR_STD = np.array([np.inf] * 4 + [0.35, 0.06, 0.5, 0.04, 0.025, 0.025, 0.06, 0.15])
_STATED_LENS_STD = [0.01, 0.002, 0.002, 0.002, 1e-6]
_MAX_RADIUS2 = 9.0  # up to which the lens model is monotonic, within the bounds of BARREL
_BOUNDS = {_TILT: (-0.4, 1.55), FOCAL: (-1.8, 2.8), BARREL: (-0.04, 0.8), _GIRTH: (-0.85, -0.15)}
LOWER, UPPER = np.array([_BOUNDS.get(index, (-np.inf, np.inf)) for index in range(PARAMETERS)]).T
_MIN_DEPTH = 0.2  # metres


@dataclass(frozen=True, eq=False)
class Pinholes:
    """The estimate of C cameras, and the boxes that it is fitted to."""

    obs: Observations
    params: np.ndarray  # [C, 12]
    prior_mean: np.ndarray  # [C, 12]
    prior_std: np.ndarray  # [C, 12]
    pivot: np.ndarray  # [C, 2] metres; at half a person's height
    noise: np.ndarray  # [C] of a box's edges, as a share of the person's height
    hidden: np.ndarray  # [C] share of boxes that end above the feet
    shift: np.ndarray  # [C] the camera's tick at its group's tick 0

    @classmethod
    def guess(cls, rig: Rig, obs: Observations, focal: float = 1.0) -> Self:
        """Ordinary cameras, each aimed at its own boxes. A stated camera matrix is believed."""
        count = len(rig)
        mean, std = np.tile(_PRIOR_MEAN, (count, 1)), np.tile(_PRIOR_STD, (count, 1))
        for camera in np.flatnonzero(states_lens(rig)).tolist():
            lens, size = rig.intrinsics[camera].numpy(), rig.size[camera].numpy()
            across, down = abs(lens.diagonal()[:2]) / size.max()
            axis = (lens[:2, 2] - size / 2) / size.max()
            mean[camera, LENS] = np.log(across), np.log(down / across), *axis, 0
            std[camera, LENS] = _STATED_LENS_STD
        params = mean.copy()
        params[~states_lens(rig), FOCAL] = np.log(focal)
        for camera in range(count):
            if len(boxes := obs.of(camera)):
                edges = obs.edges[:, boxes]
                size = body_size(edges)
                pivot = np.median([edges[0], edges[1] + size / 2, np.log(PERSON_HEIGHT / size)], 1)
                params[camera, [_PIVOT_U, _PIVOT_V, _SCALE]] = pivot
        noise, hidden = np.full(count, 0.04), np.full(count, 0.2)
        pivot, shift = np.zeros((count, 2)), np.zeros(count, int)
        return cls(obs, params, mean, std, pivot, noise, hidden, shift)

    def moved(self, cameras: list[int], turn: float, step: np.ndarray, ticks: int) -> Self:
        """These cameras turned about the origin, then moved by `step` and shifted in time."""
        params, pivot, shift = self.params.copy(), self.pivot.copy(), self.shift.copy()
        cos, sin = np.cos(turn), np.sin(turn)
        params[cameras, _YAW] += turn
        pivot[cameras] = pivot[cameras] @ np.array([[cos, sin], [-sin, cos]]) + step
        shift[cameras] += ticks
        return replace(self, params=params, pivot=pivot, shift=shift)

    def camera(self, rig: Rig, index: int, frame: np.ndarray) -> Camera:
        """As matrices, after the [4, 4] change of `frame`. A stated lens is kept as stated."""
        params, size = self.params[index], rig.size[index].numpy()
        rotation, centre = pose(params, self.pivot[index])
        focal = np.exp(params[FOCAL]) * size.max()
        intrinsics = np.diag([focal, focal * np.exp(params[ASPECT]), 1])
        intrinsics[:2, 2] = size / 2 + size.max() * params[[AXIS_U, AXIS_V]]
        extrinsics = np.column_stack([rotation, -rotation @ centre])
        projection = intrinsics @ extrinsics @ np.linalg.inv(frame)
        if states_lens(rig)[index]:
            return Camera(rig.names[index], (size[0], size[1]), None, projection, **rig.lens(index))
        distortion = params[BARREL] * np.array([0.5, 0, 0, 0, 0, 1.5, 0, 0])
        lens = distortion if distortion.any() else None
        return Camera(rig.names[index], (size[0], size[1]), None, projection, intrinsics, lens)


def states_lens(rig: Rig) -> np.ndarray:
    """[C] whether the rig gives the camera's matrix."""
    return (rig.intrinsics.numpy() != np.eye(3)).any((1, 2))


def body_size(edges: np.ndarray) -> np.ndarray:
    """How tall the whole person would be in the picture, even if the box lacks the legs."""
    return np.maximum(edges[2] - edges[1], FULL_ASPECT * edges[3])


def pose(params: np.ndarray, pivot: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For params [12, ...] and pivots [2, ...]: world-to-camera [3, 3, ...] and centre [3, ...]."""
    cos_yaw, cos_tilt, cos_roll = np.cos(params[_YAW : _ROLL + 1])
    sin_yaw, sin_tilt, sin_roll = np.sin(params[_YAW : _ROLL + 1])
    right = np.array([cos_yaw, sin_yaw, 0 * cos_yaw])
    ahead = np.array([-sin_yaw * cos_tilt, cos_yaw * cos_tilt, -sin_tilt])
    down = np.array([sin_yaw * sin_tilt, -cos_yaw * sin_tilt, -cos_tilt])
    right, down = cos_roll * right + sin_roll * down, cos_roll * down - sin_roll * right
    to_pivot = params[_PIVOT_U] * right + params[_PIVOT_V] * down + np.exp(params[FOCAL]) * ahead
    centre = -np.exp(params[_SCALE]) * to_pivot
    centre[:2] += pivot
    centre[2] += PERSON_HEIGHT / 2
    return np.array([right, down, ahead]), centre


def radial_factor(barrel: np.ndarray, radius2: np.ndarray) -> np.ndarray:
    """The lens's shrinkage: OpenCV's rational model with k1 = barrel / 2 and k4 = 3 k1."""
    bent = barrel * np.minimum(radius2, _MAX_RADIUS2) / 2
    return (1 + bent) / (1 + 3 * bent)


def box_width(params: np.ndarray, rotation: np.ndarray, across: np.ndarray) -> np.ndarray:
    """In metres at the person. Away from the picture's middle, a body leans and its box widens."""
    lean = 0.8 * PERSON_HEIGHT * abs(rotation[0, 2] - across * rotation[2, 2])
    return np.exp(params[_GIRTH]) + lean**2 / (lean + 0.15)


def draw_boxes(
    params: np.ndarray, pivot: np.ndarray, camera: np.ndarray, person: np.ndarray, row: np.ndarray
) -> np.ndarray:
    """[4, S, N] middle column, top, bottom and log width, for S variants of cameras or people.

    `params` is [12, S, C] and `person` (x, y, height) is [3, S, N]; either S may be 1. The middle
    column is where the body's axis crosses the box's middle `row` [N].
    """
    rotation, centre = pose(params, pivot.T[:, None])
    lens = np.exp([params[FOCAL], params[FOCAL] + params[ASPECT]])
    rotation, centre, params, lens = (
        part.take(camera, -1) for part in (rotation, centre, params, lens)
    )
    east, north = person[0] - centre[0], person[1] - centre[1]
    outward = rotation[:, 0] * east + rotation[:, 1] * north
    nearer = 1 - FOOT_RADIUS / np.sqrt(east**2 + north**2 + FOOT_RADIUS**2)
    foot = outward * nearer - rotation[:, 2] * centre[2]
    head = outward + rotation[:, 2] * (person[2] - centre[2])

    depth = np.maximum([foot[2], head[2]], _MIN_DEPTH)
    across, down = np.array([foot[0], head[0]]) / depth, np.array([foot[1], head[1]]) / depth
    shrink = radial_factor(params[BARREL], across**2 + down**2)
    u = across * shrink * lens[0] + params[AXIS_U]
    v = down * shrink * lens[1] + params[AXIS_V]
    share = ((row - v[1]) / np.maximum(v[0] - v[1], 1e-4)).clip(0, 1)
    width = box_width(params, rotation, across[1]) * lens[0] * shrink[1] * 2 / (depth[0] + depth[1])
    return np.array([u[1] + share * (u[0] - u[1]), v[1], v[0], np.log(width)])
