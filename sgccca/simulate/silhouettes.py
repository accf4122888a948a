"""What a box shows, on a coarse grid: whose head, shirt or trousers, or the background.

It says how much of a person is visible, where that part ends, and which colours a box has.
"""

from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator

from sgccca.geometry.boxes import intersection
from sgccca.ops.colour import stripe_colours
from sgccca.simulate.mistakes import Boxes
from sgccca.simulate.perturb import TrackNoise
from sgccca.utils.arrays import ranges

_ROWS, _COLUMNS = 16, 5
_DOWN, _ACROSS = ((np.arange(cells) + 0.5) / cells for cells in (_ROWS, _COLUMNS))
# Of head, shirt and trousers: where each ends and how wide it is, as shares of the box.
_PART_ENDS, _PART_WIDTHS = np.array([0.13, 0.52, 1.0]), np.array([0.4, 0.9, 0.65, -1.0])
_PARTS = len(_PART_WIDTHS)  # the last is nothing
_CHUNK = 4096  # boxes that are painted at once


class Bodies(NamedTuple):
    """The people before one camera, by frame, and within a frame from near to far."""

    frame: np.ndarray
    identity: np.ndarray
    box: np.ndarray  # [rows, 4] exact xyxy pixels


def front_most(frame: np.ndarray, box: np.ndarray, bodies: Bodies) -> tuple[np.ndarray, np.ndarray]:
    """[N, rows, columns] the nearest body at each point of the boxes, or -1, and its part there."""
    first, stop = (np.searchsorted(bodies.frame, frame, side) for side in ("left", "right"))
    row, body = ranges(first, stop - first)
    own, other = box[row], bodies.box[body]
    meet = intersection(own, other) > 0
    row, body, own, other = row[meet], body[meet], own[meet], other[meet]

    corners = (own - np.tile(other[:, :2], 2)) / np.tile(other[:, 2:] - other[:, :2], 2)
    left, top, right, bottom = corners.T[..., None]  # in the body's box, from 0 to 1
    down, across = top + (bottom - top) * _DOWN, left + (right - left) * _ACROSS
    part = np.where(down < 0, _PARTS - 1, np.searchsorted(_PART_ENDS, down))[..., None]
    hit = abs(2 * across[:, None] - 1) < _PART_WIDTHS[part]
    nobody = len(bodies.frame) * _PARTS
    nearest = np.full((len(box), _ROWS, _COLUMNS), nobody, np.int32)
    keys = np.where(hit, (body[:, None, None] * _PARTS + part).astype(np.int32), nobody)
    rows, starts = np.unique(row, return_index=True)
    nearest[rows] = np.minimum.reduceat(keys, starts)
    return np.where(nearest < nobody, nearest // _PARTS, -1), nearest % _PARTS


def visibility(bodies: Bodies) -> tuple[np.ndarray, np.ndarray]:
    """[rows] the share of each body that nearer ones hide, and [rows, 4] the rest's box."""
    silhouette = abs(2 * _ACROSS - 1) < _PART_WIDTHS[np.searchsorted(_PART_ENDS, _DOWN), None]
    body, _ = front_most(bodies.frame, bodies.box, bodies)
    seen = body == np.arange(len(body))[:, None, None]
    columns, rows = seen.any(1), seen.any(2)
    lost = [
        columns.argmax(1),
        rows.argmax(1),
        -columns[:, ::-1].argmax(1),
        -rows[:, ::-1].argmax(1),
    ]
    cell = (bodies.box[:, 2:] - bodies.box[:, :2]) / [_COLUMNS, _ROWS]
    hidden = 1 - seen.sum((1, 2)) / silhouette.sum()
    return hidden, bodies.box + np.column_stack(lost) * np.tile(cell, 2)


def draw_clothes(rng: Generator, people: int, teams: int) -> np.ndarray:
    """[people, 3, 3] RGB of head, shirt and trousers. Most clothes are dark and nearly grey."""
    grey = rng.beta([3, 1.2, 1.2], [5, 2.2, 4], (people, 3))[..., None]
    vivid = np.where(rng.random((people, 3, 1)) < [[0], [0.3], [0.1]], 0.55, 0.1)
    clothes = (0.06 + grey) * np.exp(vivid * rng.normal(size=(people, 3, 3)))
    clothes[:, 0] *= [1.15, 0.95, 0.8]  # skin and hair
    if teams:
        kits = rng.uniform(0.05, 0.95, (teams, 2, 3))
        clothes[:, 1:] = kits[np.arange(people) % teams]
    return clothes


def colour_features(
    noise: TrackNoise, boxes: Boxes, bodies: Bodies, clothes: np.ndarray, cast: float
) -> np.ndarray:
    """[N, 128] what the encoder `colour` makes of one camera's boxes, with all that they show."""
    rng = noise.rng
    tint = np.exp(cast * (rng.normal(size=3) + 2 * rng.normal()))  # white balance and exposure
    wall, floor = rng.uniform(0.3, 0.7, (2, 1)) * np.exp(rng.normal(0, 0.08, (2, 3)))
    background = wall + (floor - wall) * _DOWN[:, None, None]
    light = tint * np.exp(0.15 * noise.normal(1) + 0.03 * noise.normal(3))
    folds = np.exp(0.12 * noise.normal(4)).repeat(_ROWS // 4, 1)  # how one turns to the camera
    worn = np.concatenate([clothes[bodies.identity], np.zeros((1, 3, 3))])
    features = []
    for rows in np.array_split(np.arange(len(light)), len(light) // _CHUNK + 1):
        body, part = front_most(boxes.frame[rows], boxes.box[rows], bodies)
        rgb = np.where(body[..., None] < 0, background, worn[body, part])
        rgb *= light[rows, None, None] * folds[rows, :, None, None]
        rgb *= rng.lognormal(0, 0.2, (*body.shape, 1))
        crops = torch.from_numpy((rgb + rng.normal(0, 0.012, rgb.shape)).clip(0, 1)).float()
        features.append(stripe_colours(crops.permute(0, 3, 1, 2)))
    return torch.nn.functional.normalize(torch.cat(features)).numpy()
