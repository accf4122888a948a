"""A real detector's scores, and its boxes that show no one whole person.

The shapes and scores are rounded from DETR's boxes on EPFL Terrace, beside the labelled ones.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from sgccca.core.recording import FALSE_DETECTION
from sgccca.simulate.conditions import Conditions
from sgccca.simulate.perturb import TrackNoise

_LEAST_SCORE = 0.3  # that the detector reports
# The mean and the standard deviation of a score's logit.
_CLEAR, _COVERED = np.array([6.5, 0.85]), np.array([3.5, 2.3])
_DOUBLED, _MERGED, _FALSE = (-0.8, 1.7), (2.0, 3.0), (0.2, 2.6)
_LEAST_OVERLAP = 0.25  # of two people who may get one box, as a share of the farther one's
_CLUTTER_SEEN = 0.7  # the most of its frames in which a person-like thing is detected
_LONGEST_CLUTTER = 100.0  # seconds for which it is there; the shortest is 1


class Boxes(NamedTuple):
    """Boxes of one camera."""

    frame: np.ndarray
    person: np.ndarray  # row of `People`; -1 for a false box
    look: np.ndarray  # the identity whose appearance it has; -1 for nobody's
    box: np.ndarray  # [rows, 4] xyxy pixels
    score: np.ndarray

    @classmethod
    def concatenate(cls, parts: Iterable[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(*(column[rows] for column in self))


def with_mistakes(
    boxes: Boxes,
    found: np.ndarray,
    covered: np.ndarray,
    front: np.ndarray,
    noise: TrackNoise,
    conditions: Conditions,
) -> Boxes:
    """The boxes that are `found`, with scores, and doubled, part and merged boxes.

    `covered` [rows] is the largest share of a box that a nearer one hides, which is row `front`.
    """
    real, rows = boxes.person >= 0, np.arange(len(found))
    size = np.tile(boxes.box[:, 2:] - boxes.box[:, :2], 2)
    logit = np.where(real[:, None], _CLEAR + (_COVERED - _CLEAR) * covered[:, None] ** 2, _FALSE)
    boxes = boxes._replace(score=_scores(noise, *logit.T))
    false = boxes._replace(person=np.full_like(rows, FALSE_DETECTION))

    doubled = false._replace(
        box=boxes.box + size * noise.normal(4).clip(-3, 3) * [0.1, 0.05, 0.1, 0.08],
        score=_scores(noise, *_DOUBLED),
    ).take(real & found & (noise.uniform() < conditions.doubled))

    # Mostly the head and shoulders of someone who is covered, whether they are found or not.
    cut = np.column_stack([noise.uniform(), 0 * rows, -noise.uniform(), -0.6 - noise.uniform()])
    weight = real * (0.15 + covered)
    parts = false._replace(
        box=boxes.box + size * cut * [0.3, 0, 0.3, 0.52], score=_scores(noise, *_FALSE)
    ).take(noise.uniform() * weight.sum() < conditions.parts * real.sum() * weight)

    joins = real & found & found[front] & (covered > _LEAST_OVERLAP)
    joins &= (size[:, 1] > 0.7 * size[front, 1]) & (noise.uniform() < conditions.merged)
    back = np.flatnonzero(joins & ~joins[front])
    near, first = np.unique(front[back], return_index=True)
    both = np.stack([boxes.box[near], boxes.box[back[first]]])
    around = np.hstack([both.min(0)[:, :2], both.max(0)[:, 2:]])
    merged = boxes.take(near)._replace(
        person=np.where(area(both[0]) >= area(around) / 2, boxes.person[near], FALSE_DETECTION),
        box=around,
        score=_scores(noise.take(near), *_MERGED),
    )
    single = boxes.take(found & ~np.isin(rows, [near, back[first]]))
    return Boxes.concatenate([single, doubled, parts, merged])


def clutter(rng: Generator, people: Boxes, conditions: Conditions) -> Boxes:
    """False boxes that stay in one place for seconds or minutes, and flicker.

    Each is as large as the upper part of one of the boxes of `people`, and stands beside it.
    `look` numbers the things from 0.
    """
    slots = int(np.ceil(conditions.clutter / _CLUTTER_SEEN))
    frame, slot = np.indices((people.frame.max() + 1, slots)).reshape(2, -1)
    life = conditions.fps * _LONGEST_CLUTTER ** rng.random(slots)
    generation = np.floor(frame / life[slot] + rng.random(slots)[slot])
    things, thing = np.unique(generation * slots + slot, return_inverse=True)

    box = people.box[rng.integers(len(people.box), size=len(things))]
    box[:, ::2] += rng.normal(0, 2, (len(box), 1)) * (box[:, 2:3] - box[:, :1])
    box[:, 2:] = box[:, :2] + (box[:, 2:] - box[:, :2]) * rng.uniform((0.4, 0.2), 1, (len(box), 2))
    noise = TrackNoise(rng, frame, thing, conditions.lasting, conditions.correlation)
    size = np.tile(box[:, 2:] - box[:, :2], 2)[thing]
    return Boxes(
        frame,
        np.full_like(frame, FALSE_DETECTION),
        thing,
        box[thing] + 0.04 * size * noise.normal(4),
        _scores(replace(noise, lasting=0.5, correlation=1.0), *_FALSE),  # some are always high
    ).take(noise.uniform() < conditions.clutter / slots)


def area(box: np.ndarray) -> np.ndarray:
    return (box[:, 2] - box[:, 0]).clip(0) * (box[:, 3] - box[:, 1]).clip(0)


def _scores(noise: TrackNoise, mean: np.ndarray | float, std: np.ndarray | float) -> np.ndarray:
    return _LEAST_SCORE + (1 - _LEAST_SCORE) * expit(mean + std * noise.normal(1)[:, 0])
