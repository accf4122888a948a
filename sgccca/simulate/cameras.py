"""Pinhole cameras around and above the people, and their faulty calibration."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from sgccca.geometry.rig import Camera, Rig
from sgccca.simulate.conditions import Conditions

_SIZES = np.array([(360, 288), (640, 480), (1280, 720), (1920, 1080)])
_BEHIND = 0.5  # metres from the edge of the area to a camera on its wall
_LEAST_ROLLED_PITCH = 0.12  # radians; a rig takes its lower edge's middle to show the ground


@dataclass(frozen=True)
class Cameras:
    size: np.ndarray  # [C, 2] pixels
    intrinsics: np.ndarray  # [C, 3, 3]
    rotation: np.ndarray  # [C, 3, 3] world -> camera
    centre: np.ndarray  # [C, 3] metres
    target: np.ndarray  # [C, 2] the middle of the ground that it covers
    barrel: np.ndarray  # [C] distortion, which no calibration reports
    radius: float  # metres of ground that each covers
    overhead: np.ndarray  # [C] whether it hangs above its target
    roll: np.ndarray  # [C] radians by which it is turned on purpose


def place_cameras(rng: Generator, conditions: Conditions) -> Cameras:
    """All look at the middle of a small area; over a large one they spread out."""
    count, half = conditions.cameras, np.sqrt(conditions.area) / 2
    radius = min(half, conditions.reach)
    order = np.arange(count)
    lattice = np.column_stack([(order + 0.5) / count, (order * 0.618034 + rng.random()) % 1])
    target = (2 * lattice - 1) * (half - radius) + rng.normal(0, 0.15 * radius, (count, 2))

    turn = (rng.permutation(count) + rng.uniform(-0.35, 0.35, count)) / count
    bearing = 2 * np.pi * (conditions.arc * turn + rng.random())
    distance = radius * conditions.setback * rng.uniform(0.8, 1.2, count)
    if conditions.corners:
        target = 0.3 * (target - (2 * lattice - 1) * (half - radius))
        east, north = (_along_walls(count) * (conditions.half_sides + _BEHIND) - target).T
        bearing, distance = np.arctan2(north, east), np.hypot(east, north)
        radius = half
    height = (conditions.camera_height * np.exp(rng.uniform(-0.25, 0.25, count))).clip(1.4)
    odd = rng.spawn(1)[0]  # so that these cameras leave the others as they are
    overhead, rolled = (
        odd.permutation(count) < share * count for share in (conditions.overhead, conditions.rolled)
    )
    distance = np.where(overhead, radius * odd.uniform(0, 0.4, count), distance)
    height = np.where(overhead, 2.5 + radius * odd.uniform(0.6, 1.6, count), height)
    turned = rolled * np.radians(conditions.roll) * odd.choice([-1, 1], count)
    outward = np.column_stack([np.cos(bearing), np.sin(bearing)])
    centre = np.column_stack([target + distance[:, None] * outward, height])

    pitch = np.arctan2(height - 0.9, distance) + rng.uniform(-0.03, 0.15, count)
    pitch = np.where(rolled, pitch.clip(_LEAST_ROLLED_PITCH), pitch)
    forward = np.column_stack([-outward * np.cos(pitch)[:, None], -np.sin(pitch)])
    right = np.column_stack([-outward[:, 1], outward[:, 0], np.zeros(count)])
    askew = 0.025 * rng.standard_t(4, count).clip(-8, 8)
    roll = Rotation.from_rotvec((askew + turned)[:, None] * [0, 0, 1])
    rotation = roll.as_matrix() @ np.stack([right, np.cross(forward, right), forward], 1)

    size = np.tile(_SIZES[rng.integers(len(_SIZES))], (count, 1))
    focal = size[:, 0] * conditions.zoom * np.exp(rng.uniform(-0.15, 0.15, count))
    focal *= np.where(overhead, 0.65, max(1, conditions.setback / 2))  # longer for a distant one
    error = conditions.lens_error
    intrinsics = np.tile(np.eye(3), (count, 1, 1))
    intrinsics[:, 0, 0], intrinsics[:, 1, 1] = focal, focal * np.exp(rng.normal(0, 0.7 * error))
    intrinsics[:, :2, 2] = size * rng.normal(0.5, 0.4 * error, (count, 2))
    barrel = error * rng.random(count)
    return Cameras(size, intrinsics, rotation, centre, target, barrel, radius, overhead, turned)


def _along_walls(count: int) -> np.ndarray:
    """[count, 2] on the square from -1 to 1: opposite corners first, then along two sides."""
    side = np.arange(max(count - 4, 0))
    along = np.column_stack([2 * (side + 1) / (len(side) + 1) - 1, (-1.0) ** side])
    return np.vstack([[[-1, -1], [1, 1], [-1, 1], [1, -1]], along])[:count]


def true_rig(cameras: Cameras) -> Rig:
    return _rig(cameras, "projection", _projection(cameras, cameras.rotation, cameras.centre))


def calibrated_rig(rng: Generator, cameras: Cameras, conditions: Conditions) -> Rig:
    """The rig with errors: in the cameras' poses and, for homographies, a warp of the ground."""
    count = len(cameras.size)
    error = conditions.calibration_error * rng.uniform(0.4, 1.4, (count, 1))
    distance = np.linalg.norm(cameras.centre[:, :2] - cameras.target, axis=1, keepdims=True)
    distance = np.where(cameras.overhead[:, None], cameras.centre[:, 2:], distance)
    turn = rng.normal(0, 0.3, (count, 3)) * error / distance
    turn[:, [0, 2]] *= (cameras.centre[:, 2:] / distance).clip(max=1)  # tilt acts through a lever
    turn = Rotation.from_rotvec(cameras.roll[:, None] * [0, 0, 1]).apply(turn)
    centre = cameras.centre + rng.normal(size=(count, 3)) * error * [0.4, 0.4, 0.05]
    rotation = Rotation.from_rotvec(turn).as_matrix() @ cameras.rotation
    projection = _projection(cameras, rotation, centre)
    if conditions.projection:
        return _rig(cameras, "projection", projection)

    from_patch = np.tile(np.diag([cameras.radius, cameras.radius, 1]), (count, 1, 1))
    from_patch[:, :2, 2] = cameras.target
    strength = (error / cameras.radius)[..., None] * np.array([[0.5], [0.5], [0.2]])
    warp = from_patch @ (np.eye(3) + strength * rng.normal(size=(count, 3, 3)))
    homography = warp @ np.linalg.inv(projection[..., [0, 1, 3]] @ from_patch)
    axes = Rotation.from_rotvec([0, 0, rng.uniform(0, np.pi)]).as_matrix()
    stretch = axes @ np.diag(conditions.stretch ** np.array([0.5, -0.5, 0])) @ axes.T
    return _rig(cameras, "homography", stretch @ homography)


def _projection(cameras: Cameras, rotation: np.ndarray, centre: np.ndarray) -> np.ndarray:
    return cameras.intrinsics @ np.concatenate([rotation, -rotation @ centre[..., None]], -1)


def _rig(cameras: Cameras, kind: str, matrices: np.ndarray) -> Rig:
    views = enumerate(zip(cameras.size, matrices, strict=True))
    return Rig.from_cameras([Camera(f"c{k}", tuple(size), **{kind: m}) for k, (size, m) in views])
