"""People who head for goals, stand, run, and use a door, simulated step by step.

Each relaxes towards the velocity that they want, which gives way to others as in the social force
model (Helbing and Molnár 1995). Bodies that still touch are then pushed apart, and no step is long
enough for one to pass through another.
"""

import math

import numpy as np
from numpy.random import Generator
from scipy.spatial import KDTree

from sgccca.simulate.conditions import Conditions

BODY = 0.4  # metres between the axes of two people who touch
TOP_SPEED = 6.0  # metres a second
_WALKING = 0.7, 1.7  # metres a second
_LONGEST_STEP = 0.15  # metres
_REACTION = 0.35  # seconds in which a velocity adapts
_GRIP = 9.0  # metres a second squared: the most that anyone accelerates
_ELBOW_ROOM, _GIVING_WAY = 1.0, 0.6  # metres within which people give way, and at what speed
_ARRIVED = 0.4  # metres from a goal
_AWAY, _LONGEST_AWAY = 1 / 6, 30.0  # on average, as a share of a stay and in seconds
_PAUSE, _SPRINT = 5.0, (0.8, 3.0)  # seconds: the median of one, and the range of the other
_SETTLING = 3.0  # seconds before the first frame


def steer(rng: Generator, conditions: Conditions, frames: int) -> tuple[np.ndarray, ...]:
    """The frame, identity and position [rows, 2] of everyone present, by frame."""
    crowd = _Crowd(rng, conditions)
    fastest = TOP_SPEED if conditions.running else _WALKING[1]
    rows = []
    for frame in range(frames):
        seconds = 1 / conditions.fps if frame else _SETTLING
        steps = math.ceil(seconds * fastest / _LONGEST_STEP)
        for _ in range(steps):
            crowd.step(seconds / steps)
        here = crowd.present
        rows.append((np.full(here.sum(), frame), crowd.identity[here], crowd.position[here]))
    return tuple(map(np.concatenate, zip(*rows, strict=True)))


class _Crowd:
    """A fixed number of places, each taken by one visitor after another."""

    def __init__(self, rng: Generator, conditions: Conditions) -> None:
        self.rng, self.conditions, self.half = rng, conditions, conditions.half_sides
        self.away = min(_AWAY * conditions.stay, _LONGEST_AWAY)
        count = round(conditions.people * (1 + self.away / conditions.stay))
        self.identity, self.present = np.arange(count), np.arange(count) < conditions.people
        self.position = rng.uniform(-1, 1, (count, 2)) * self.half
        self.velocity, self.goal = np.zeros((count, 2)), self.position.copy()
        self.pace = np.zeros(count)  # the speed that each wants
        self.leg = np.zeros(count)  # seconds until a new goal
        # Seconds until each heads for the door, or comes in by it.
        self.visit = rng.uniform(0.1, 1.4, count) * np.where(
            self.present, conditions.stay, self.away
        )
        self.door = self.half * [rng.uniform(-0.6, 0.6), -1]

    def step(self, seconds: float) -> None:
        self.leg -= seconds
        self.visit -= seconds
        arrived = (_length(self.goal - self.position) < _ARRIVED) & (self.pace > 0)
        for person in np.flatnonzero(self.present & (arrived | (self.leg < 0))).tolist():
            self._choose_goal(person)
        for person in np.flatnonzero(self.visit < 0).tolist():
            self._use_door(person)
        self._move(np.flatnonzero(self.present), seconds)

    def _choose_goal(self, person: int) -> None:
        rng, conditions = self.rng, self.conditions
        goal = rng.uniform(-1, 1, 2) * self.half
        if rng.random() < conditions.together:
            goal = self.goal[rng.choice(np.flatnonzero(self.present))] + rng.normal(0, 0.7, 2)
        self.goal[person] = goal = goal.clip(-self.half, self.half)
        if self.visit[person] < 0:
            self.goal[person], pace, leg = self.door, _WALKING[1], np.inf
        elif rng.random() < conditions.standing:
            pace, leg = 0.0, _PAUSE * rng.lognormal()
        elif rng.random() < conditions.running:
            pace, leg = rng.uniform(TOP_SPEED / 2, TOP_SPEED), rng.uniform(*_SPRINT)
        else:
            pace, leg = rng.uniform(*_WALKING), rng.uniform(2, 4 if conditions.running else 15)
        self.pace[person], self.leg[person] = pace, leg

    def _use_door(self, person: int) -> None:
        """Leave on reaching it, or come in as soon as it is free."""
        distance, share = _length(self.position - self.door), self.rng.uniform(0.6, 1.4)
        if self.present[person]:
            if distance[person] < 2 * _ARRIVED:
                self.present[person], self.visit[person] = False, share * self.away
        elif (distance[self.present] > 1.5 * BODY).all():
            if self.rng.random() >= self.conditions.returning:
                self.identity[person] = self.identity.max() + 1
            self.present[person], self.visit[person] = True, share * self.conditions.stay
            self.position[person], self.velocity[person], self.leg[person] = self.door, 0, 0

    def _move(self, people: np.ndarray, seconds: float) -> None:
        start, velocity, pace = (
            self.position[people],
            self.velocity[people],
            self.pace[people, None],
        )
        pairs = KDTree(start).query_pairs(_ELBOW_ROOM, output_type="ndarray").T
        heading = self.goal[people] - start
        heading /= _length(heading)[:, None]
        aside = _apart(start, pairs, _ELBOW_ROOM) * _GIVING_WAY / (_ELBOW_ROOM - BODY)
        aside += 0.5 * aside[:, ::-1] * [-1, 1]  # all pass on the same side, so none get stuck
        wanted = _at_most(heading + aside, 1.0) * pace
        velocity += _at_most((wanted - velocity) / _REACTION, _GRIP) * seconds
        position = (start + velocity * seconds).clip(-self.half, self.half)
        for _ in range(8):
            if abs(push := _apart(position, pairs, BODY) / 2).max(initial=0) < 1e-3:
                break
            position = (position + push).clip(-self.half, self.half)
        self.position[people] = position
        self.velocity[people] = _at_most((position - start) / seconds, TOP_SPEED)


def _apart(position: np.ndarray, pairs: np.ndarray, room: float) -> np.ndarray:
    """[N, 2] the sum of what each person lacks of `room` metres to others, pointing away."""
    gap = position[pairs[0]] - position[pairs[1]]
    push = gap * (room / _length(gap) - 1).clip(0)[:, None]
    total = np.zeros_like(position)
    np.add.at(total, pairs, np.stack([push, -push]))
    return total


def _length(vectors: np.ndarray) -> np.ndarray:
    return np.hypot(vectors[:, 0], vectors[:, 1]) + 1e-9


def _at_most(vectors: np.ndarray, length: float) -> np.ndarray:
    return vectors * np.minimum(length / _length(vectors), 1)[:, None]
