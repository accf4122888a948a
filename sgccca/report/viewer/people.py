"""Who is who from frame to frame: a lasting number and a colour for each person."""

import heapq
from collections import deque
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from sgccca.core.recording import BOX_COLUMNS
from sgccca.metrics.tracking import box_iou
from sgccca.report.viewer.answers import GROUND_COLUMNS

_PALETTE = 16  # the colours that viewer.js lists; it computes any further ones
_MEMORY = 8  # steps for which someone who is not seen keeps their number
_FLEETING = 5  # frames; whoever is seen in fewer is numbered after all the others
_USUAL_STEP, _LONGEST_STEP = 0.7, 2.0  # metres from where someone is expected
_MOST_PAIRS = 4_000_000  # of boxes, between a frame and the people remembered


@dataclass
class _Person:
    number: int
    step: float  # when they were last seen
    place: np.ndarray  # [2] metres, or NaN
    velocity: np.ndarray  # [2] metres a step
    boxes: np.ndarray  # [K, 5] camera, x, y, w, h
    frames: int = 1


def link_groups(table: pd.DataFrame, frames_per_step: float) -> np.ndarray:
    """[rows] a number from 0 that a group inherits from the frames before; -1 if left out.

    Each frame's groups are assigned to the people seen lately, by nearness on the ground and by
    the overlap of their boxes. Groups stay as they are. The table is sorted by frame and group.
    """
    kept = table[table["group"] >= 0]
    groups = kept.groupby(["frame", "group"])
    places, sizes = groups[GROUND_COLUMNS].mean(), groups.size().to_numpy()
    boxes = np.split(kept[["camera", *BOX_COLUMNS]].to_numpy(float), sizes.cumsum()[:-1])
    frames, first = np.unique(places.index.get_level_values("frame"), return_index=True)
    place, bounds = places.to_numpy(), [*first, len(places)]
    numbers, count = np.empty(len(places), int), 0
    known: list[_Person] = []
    for step, start, end in zip(frames / frames_per_step, bounds, bounds[1:], strict=False):
        known = [person for person in known if step - person.step <= _MEMORY]
        heirs = _assign(known, step, place[start:end], boxes[start:end])
        for index in range(start, end):
            if (person := heirs.get(index - start)) is None:
                known.append(
                    person := _Person(count, step, place[index], np.zeros(2), boxes[index])
                )
                count += 1
            else:
                moved = np.nan_to_num(place[index] - person.place) / (step - person.step)
                person.velocity += 0.4 * (moved - person.velocity)
                person.step, person.place, person.boxes = step, place[index], boxes[index]
                person.frames += 1
            numbers[index] = person.number
    # False boxes and fragments come and go, and must not use up the short numbers.
    rank = (np.bincount(numbers) < _FLEETING).argsort(kind="stable").argsort()
    found = np.full(len(table), -1)
    found[table["group"] >= 0] = rank[numbers].repeat(sizes)
    return found


def _assign(
    known: list[_Person], step: float, place: np.ndarray, boxes: list[np.ndarray]
) -> dict[int, _Person]:
    views, views_before = np.array([*map(len, boxes)]), np.array([len(p.boxes) for p in known])
    if not known or views.sum() * views_before.sum() > _MOST_PAIRS:
        return {}
    age = step - np.array([person.step for person in known])
    expected = np.array([p.place + p.velocity * (step - p.step) for p in known])
    distance = np.linalg.norm(place[:, None] - expected, axis=2)
    near = np.where(distance < _LONGEST_STEP, np.exp(-0.5 * (distance / _USUAL_STEP) ** 2), 0)
    overlap = _overlap(np.concatenate(boxes), np.concatenate([person.boxes for person in known]))
    overlap = np.add.reduceat(overlap, views.cumsum() - views, 0)
    overlap = np.add.reduceat(overlap, views_before.cumsum() - views_before, 1)
    # Where a group splits, its larger part keeps the number, and the fragment cannot take it later.
    settled = np.minimum([person.frames for person in known], _FLEETING) / _FLEETING
    weight = (1 + views[:, None] / views.max()) * (1 + settled) * 0.9**age
    likeness = weight * (near + overlap / np.maximum(views[:, None], views_before))
    matches = zip(*linear_sum_assignment(likeness, maximize=True), strict=True)
    return {int(new): known[old] for new, old in matches if likeness[new, old] > 0}


def _overlap(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """[N, M] intersection over union of rows (camera, x, y, w, h); 0 across cameras."""
    i, j = np.nonzero(first[:, :1] == second[:, 0])
    overlap = np.zeros((len(first), len(second)))
    overlap[i, j] = box_iou(first[i, 1:], second[j, 1:])
    return overlap


def choose_colours(first: np.ndarray, last: np.ndarray) -> np.ndarray:
    """[P] colour numbers, unequal for any two people whose spans of frames overlap."""
    colours, free = np.empty(len(first), int), deque(range(_PALETTE))
    taken: list[tuple[int, int]] = []
    for person in first.argsort(kind="stable"):
        while taken and taken[0][0] < first[person]:
            free.append(heapq.heappop(taken)[1])  # last in line, so that it rests for a while
        colours[person] = free.popleft() if free else len(taken)
        heapq.heappush(taken, (last[person], colours[person]))
    return colours
