"""People who come, wander, pause, keep each other company, and go."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.spatial import KDTree

from sgccca.simulate.conditions import Conditions
from sgccca.simulate.steering import steer

_PRESENT = 0.85  # share of the time for which a walker is in the scene
_LEAST_DISTANCE = 0.5  # metres
_WAVES = 3


@dataclass(frozen=True)
class People:
    """One row per person and frame, by frame."""

    frame: np.ndarray
    identity: np.ndarray  # from 0; it may skip numbers
    position: np.ndarray  # [rows, 2] metres
    height: np.ndarray  # metres to the top of the head, as they stand or sit
    half_width: np.ndarray  # metres from the body's axis to the side of its box
    lean: np.ndarray  # [rows, 2] metres from the feet to below the head


def walk(rng: Generator, conditions: Conditions, frames: int) -> People:
    if conditions.steering:
        frame, identity, position = steer(rng.spawn(1)[0], conditions, frames)
        height, lean = _postures(rng, conditions, identity.max(initial=0) + 1)
        half_width = rng.uniform(0.22, 0.28, len(height))
    else:
        walkers = max(round(conditions.people / _PRESENT), 1)
        time = np.arange(frames)[:, None] / conditions.fps
        frame, walker, identity, count = _visits(rng, conditions, time, walkers)
        height, lean = _postures(rng, conditions, count)
        position = _keep_apart(_paths(rng, conditions, time, walkers)[frame, walker], frame)
        half_width = rng.uniform(0.85, 1.15, count) * rng.uniform(0.22, 0.38)
    return People(frame, identity, position, height[identity], half_width[identity], lean[identity])


def _postures(rng: Generator, conditions: Conditions, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each person's height and lean."""
    stature = rng.normal(1.71, 0.09, count).clip(1.4, 2.05)
    stature *= np.where(rng.random(count) < 0.02, rng.uniform(0.65, 0.9, count), 1)  # children
    stoop = (rng.random(count) < conditions.stooping) * rng.random(count)
    lean = rng.normal(size=(count, 2)) * (0.03 + 0.2 * stoop[:, None])
    return stature * (1 - 0.3 * stoop), lean


def _visits(
    rng: Generator, conditions: Conditions, time: np.ndarray, walkers: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """The frame, walker and identity of everyone present, and the number of visits."""
    cycle = conditions.stay / _PRESENT * rng.uniform(0.6, 1.4, walkers)
    visit, progress = np.divmod(time / cycle + rng.random(walkers), 1)
    frame, walker = np.nonzero(progress < _PRESENT)
    visits, identity = np.unique(visit[frame, walker] * walkers + walker, return_inverse=True)
    if conditions.returning:
        identity = _first_visits(rng.spawn(1)[0], visits % walkers, conditions.returning)[identity]
    return frame, walker, identity, len(visits)


def _first_visits(rng: Generator, walker: np.ndarray, returning: float) -> np.ndarray:
    """For visits in time order, the first of the same person, who may be the walker's last one."""
    order = walker.argsort(kind="stable")
    new = (np.diff(walker[order], prepend=-1) != 0) | (rng.random(len(order)) >= returning)
    return order[new][new.cumsum() - 1][order.argsort()]


def _paths(rng: Generator, conditions: Conditions, time: np.ndarray, walkers: int) -> np.ndarray:
    """[frames, walkers, 2]: a drift and slow waves, reflected at the edges of the area."""
    half = np.sqrt(conditions.area) / 2 * rng.uniform(0.8, 1.25) ** np.array([1, -1])
    rhythm = rng.uniform(0.15, 0.5, walkers)
    clock = time + np.sin(rhythm * time + rng.uniform(0, 7, walkers)) / rhythm  # stops now and then
    clock = (clock * rng.uniform(0.3, 1, walkers))[..., None]

    path = rng.uniform(-1, 1, (walkers, 2)) * half + rng.normal(0, 0.4, (walkers, 2)) * clock
    for _ in range(_WAVES):
        rate = rng.uniform(0.1, 0.6, (walkers, 2))
        path += 0.35 / rate * np.sin(rate * clock + rng.uniform(0, 7, (walkers, 2)))
    path = half * np.arcsin(0.99 * np.sin(path / half * np.pi / 2)) * 2 / np.pi

    follows = rng.random(walkers) < conditions.together
    follows[0] = False
    leader = rng.choice(np.flatnonzero(~follows), follows.sum())
    bearing = rng.uniform(0, 7, len(leader)) + rng.normal(0, 0.05, len(leader)) * time
    beside = np.stack([np.cos(bearing), np.sin(bearing)], -1)
    path[:, follows] = path[:, leader] + beside * rng.uniform(0.5, 1.2, (len(leader), 1))
    return path


def _keep_apart(position: np.ndarray, frame: np.ndarray) -> np.ndarray:
    """Let people whose paths cross step around each other."""
    apart_in_time = np.column_stack([position, 10.0 * frame])
    first, second = KDTree(apart_in_time).query_pairs(2 * _LEAST_DISTANCE, output_type="ndarray").T
    for _ in range(3):
        gap = position[first] - position[second]
        distance = np.linalg.norm(gap, axis=1, keepdims=True) + 1e-9
        push = gap / distance * (_LEAST_DISTANCE - distance).clip(0) / 2
        np.add.at(position, first, push)
        np.add.at(position, second, -push)
    return position
