"""A real detector's scores, and its boxes that show no one whole person.

The shapes and scores are rounded from DETR's boxes on EPFL Terrace, beside the labelled ones.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator
from scipy.special import expit, logit

from sgccca.core.recording import FALSE_DETECTION
from sgccca.geometry.boxes import area, iou
from sgccca.simulate.conditions import Conditions
from sgccca.simulate.perturb import TrackNoise
from sgccca.utils.arrays import ranges

_LEAST_SCORE = Conditions.score_floor
# The mean and the standard deviation of a score's logit.
_CLEAR, _COVERED = np.array([6.5, 0.85]), np.array([3.5, 2.3])
_DOUBLED, _MERGED, _FALSE = (-0.8, 1.7), (2.0, 3.0), (0.2, 2.6)
_LEAST_OVERLAP = 0.25  # of two people who may get one box, as a share of the farther one's
_LEAST_FIT = 0.5  # the IoU from which a box may stand for someone whom it was not drawn around
_OWN_BONUS = 0.25  # added to the IoU of any box that was drawn around that person
_TRUE_BONUS = 0.05  # added again for the one of those that has their identity already
_CLUTTER_SEEN = 0.7  # the most of its frames in which a person-like thing is detected
_LONGEST_CLUTTER = 100.0  # seconds for which it is there; the shortest is 1


class Boxes(NamedTuple):
    """Boxes of one camera."""

    frame: np.ndarray
    person: np.ndarray  # row of `People`; -1 for a false box
    appearance: np.ndarray  # the identity whose appearance it has; -1 for nobody's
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
    is_true, rows = boxes.person >= 0, np.arange(len(found))
    size = np.tile(boxes.box[:, 2:] - boxes.box[:, :2], 2)
    moments = np.where(
        is_true[:, None], _CLEAR + (_COVERED - _CLEAR) * covered[:, None] ** 2, _FALSE
    )
    moments[:, 0] -= conditions.score_fall * covered * is_true
    boxes = boxes._replace(score=_scores(noise, *moments.T))
    false = boxes._replace(person=np.full_like(rows, FALSE_DETECTION))

    doubled = false._replace(
        box=boxes.box + size * noise.normal(4).clip(-3, 3) * [0.1, 0.05, 0.1, 0.08],
        score=_scores(noise, *_DOUBLED),
    ).take(is_true & found & (noise.uniform() < conditions.doubled))

    # Mostly the head and shoulders of someone who is covered, whether they are found or not.
    cut = np.column_stack([noise.uniform(), 0 * rows, -noise.uniform(), -0.6 - noise.uniform()])
    weight = is_true * (0.15 + covered)
    parts = false._replace(
        box=boxes.box + size * cut * [0.3, 0, 0.3, 0.52], score=_scores(noise, *_FALSE)
    ).take(noise.uniform() * weight.sum() < conditions.parts * is_true.sum() * weight)

    joins = is_true & found & found[front] & (covered > _LEAST_OVERLAP)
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


def cropped(
    boxes: Boxes, covered: np.ndarray, front: np.ndarray, noise: TrackNoise, chance: float
) -> Boxes:
    """Covered people's boxes lose a side or the legs, or take in the legs of the one in front."""
    (left, top, right, bottom), near = boxes.box.T, boxes.box[front].T
    width, height = right - left, bottom - top
    across = ((np.minimum(right, near[2]) - np.maximum(left, near[0])) / width).clip(0, 1)
    side = 0.7 * across * noise.uniform() * width
    from_left = near[0] + near[2] < left + right
    kind, amount = noise.uniform(), noise.uniform()
    shorter = (kind < 0.6 * across**2) * (bottom - near[1]).clip(0, 0.75 * height)
    longer = (kind > 1 - 0.2 * across) * (near[3] - bottom).clip(0, 0.35 * height)
    change = [side * from_left, 0 * side, -side * ~from_left, amount * (longer - shorter)]
    chosen = noise.uniform() < chance * (2.5 * covered).clip(0, 1)
    return boxes._replace(box=boxes.box + np.column_stack(change) * chosen[:, None])


def truncated(boxes: Boxes, shrinking: np.ndarray, noise: TrackNoise, chance: float) -> Boxes:
    """Boxes that end about where a nearer person begins: edges move by `shrinking` [rows, 4]."""
    share = (noise.uniform() < chance) * (0.5 + noise.uniform()).clip(max=1)
    box = boxes.box + share[:, None] * shrinking * [0.6, 0.3, 0.6, 1]  # a head is seldom lost
    box[:, 2:] = np.maximum(box[:, 2:], box[:, :2] + 0.15 * (boxes.box[:, 2:] - boxes.box[:, :2]))
    return boxes._replace(box=box)


def fragments(boxes: Boxes, hidden: np.ndarray, noise: TrackNoise, rate: float) -> Boxes:
    """False boxes around any piece of someone, mostly of those with a large `hidden` share."""
    is_true, size = boxes.person >= 0, np.tile(boxes.box[:, 2:] - boxes.box[:, :2], 2)
    # For each of left, top, right, bottom: the chance that it moves in, and by how much at most.
    chance, most = np.array([0.45, 0.08, 0.45, 0.45]), np.array([0.45, 0.4, -0.45, -0.75])
    cut = (1 - np.column_stack([noise.uniform() for _ in chance]) / chance).clip(0) * most
    box = boxes.box + size * (cut + noise.normal(4).clip(-3, 3) * [0.12, 0.025, 0.12, 0.08])
    box[:, 2:] = np.maximum(box[:, 2:], box[:, :2] + 0.12 * size[:, :2])
    weight = is_true * (0.03 + hidden**2)
    return boxes._replace(
        person=np.full_like(boxes.person, FALSE_DETECTION), box=box, score=_scores(noise, *_FALSE)
    ).take(noise.uniform() * weight.sum() < rate * is_true.sum() * weight)


def best_boxes(boxes: Boxes, people: Boxes, limits: np.ndarray, strict: bool = False) -> Boxes:
    """Gives each of the `people`, whose boxes are whole, to the box that fits them best.

    Benchmarks label a detector's boxes like this, if it is `strict`. Otherwise a part of someone
    may also stand for them, where nothing fits better.
    """
    first, stop = (np.searchsorted(people.frame, boxes.frame, side) for side in ("left", "right"))
    row, who = ranges(first, stop - first)
    box, exact = boxes.box[row].clip(0, limits), people.box[who]
    fit, own = iou(box, exact), boxes.appearance[row] == people.appearance[who]
    value = fit + _OWN_BONUS * own + _TRUE_BONUS * (boxes.person[row] == people.person[who])
    if strict:
        value, own = fit, np.zeros_like(own)
    order = np.argsort(-value, kind="stable")
    order = order[(own | (fit >= _LEAST_FIT))[order]]
    person = np.full_like(boxes.person, FALSE_DETECTION)
    while len(order):  # each round settles the pairs that are the best of both their ends
        of_box, of_person = (np.unique(end[order], return_index=True)[1] for end in (row, who))
        settled = order[np.intersect1d(of_box, of_person)]
        person[row[settled]] = people.person[who[settled]]
        order = order[(person[row[order]] < 0) & ~np.isin(who[order], who[settled])]
    return boxes._replace(person=person)


def labelled(box: np.ndarray, noise: TrackNoise, std: float) -> np.ndarray:
    """Whole people as a benchmark marks them: loosely, and a little to one side."""
    margin = noise.rng.uniform(0, 1, 4) * [-1, -0.6, 1, 0.6]
    error = 0.6 * noise.normal(4) + np.tile(noise.normal(2) * [0.8, 0.3], 2)
    return box + std * (margin + error) * (box[:, 2:] - box[:, :2]).max(1, keepdims=True)


def rescored(rng: Generator, boxes: Boxes, conditions: Conditions) -> Boxes:
    """The scores on another detector's scale."""
    gain, std, floor = conditions.score_gain, conditions.score_noise, conditions.score_floor
    spread = conditions.score_spread
    if not conditions.scores or (gain, std, floor, spread) == (1, 0, _LEAST_SCORE, 0):
        return boxes
    own = rng.spawn(1)[0]
    logits = logit(((boxes.score - _LEAST_SCORE) / (1 - _LEAST_SCORE)).clip(1e-9, 1 - 1e-9))
    error = std * (own.normal(size=len(logits)) + 0.5 * own.normal())
    gain, error = gain * np.exp(spread / 3 * own.normal()), error + spread * own.normal()
    return boxes._replace(score=floor + (1 - floor) * expit(gain * logits + error))


def clutter(rng: Generator, people: Boxes, conditions: Conditions) -> Boxes:
    """False boxes that stay in one place for seconds or minutes, and flicker.

    Each is as large as the upper part of one of the boxes of `people`, and stands beside it.
    `appearance` numbers the things from 0.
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


def _scores(noise: TrackNoise, mean: np.ndarray | float, std: np.ndarray | float) -> np.ndarray:
    return _LEAST_SCORE + (1 - _LEAST_SCORE) * expit(mean + std * noise.normal(1)[:, 0])
