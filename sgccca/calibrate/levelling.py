"""Each camera's tilt, roll and height on its own, from how its boxes grow down the picture."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from sgccca.calibrate.adjust import adjust
from sgccca.calibrate.indexing import rank_within
from sgccca.calibrate.pinholes import LENS, Pinholes, body_size, pose
from sgccca.calibrate.sightings import Sightings

_BOXES = 400
_LOWEST = 0.6  # metres


def level(
    sightings: Sightings, guess: Pinholes, cameras: list[int], legless: bool, rng: Generator
) -> Pinholes:
    """`legless` is whether to allow that many boxes end above the feet."""
    leeway = guess.leeway.copy()
    leeway[:, LENS] /= 50  # one view says little about a lens, and that little is biased
    pinholes = replace(
        guess, usual=np.where(leeway < guess.leeway, guess.values, guess.usual), leeway=leeway
    )
    samples = [_spread_boxes(sightings, camera, rng) for camera in cameras]
    every = np.concatenate(samples)[:, None]
    if legless:  # the slimmest boxes go first, since the others would pass for short people
        slim = np.concatenate([_slimmest(sightings, boxes) for boxes in samples])[:, None]
        pinholes = adjust(sightings, adjust(sightings, pinholes, slim, 3), slim, 2)
        pinholes = replace(pinholes, hidden=pinholes.hidden.clip(0.5))
        for steps in (1, 1, 2):
            pinholes = adjust(sightings, pinholes, every, steps)
    else:
        none_hidden = np.full_like(guess.hidden, 1e-4)
        for steps in (4, 2):
            pinholes = adjust(sightings, replace(pinholes, hidden=none_hidden), every, steps)

    # A few people who sit or bend can suggest a camera at knee height. The guess is then better.
    sunken = pose(pinholes.values.T, pinholes.pivot.T)[1][2] < _LOWEST
    values = np.where(sunken[:, None], guess.values, pinholes.values)
    return replace(pinholes, values=values, usual=guess.usual, leeway=guess.leeway)


def _spread_boxes(sightings: Sightings, camera: int, rng: Generator) -> np.ndarray:
    """From all over the picture, however long someone stood in one place."""
    boxes = rng.permutation(sightings.of(camera))[: 20 * _BOXES]
    edges = sightings.edges[:, boxes]
    spot = (4 * (edges[0] + 1j * edges[2]) / np.median(body_size(edges))).round()
    rank = rank_within(np.unique(spot, return_inverse=True)[1])
    return boxes[np.argsort(rank, kind="stable")[:_BOXES]]


def _slimmest(sightings: Sightings, boxes: np.ndarray) -> np.ndarray:
    _, top, bottom, width = sightings.edges[:, boxes]
    slimness = (bottom - top) / width / (1 + 2 * sightings.cut[:, boxes].any(0))
    return boxes[np.argsort(-slimness)[: len(boxes) // 4]]
