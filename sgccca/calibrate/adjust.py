"""Robust bundle adjustment of cameras and people to boxes (Triggs et al. 2000)."""

from dataclasses import replace

import numpy as np

from sgccca.calibrate import pinholes as model
from sgccca.calibrate.bundle import BEYOND_DOUBT, Bundle
from sgccca.calibrate.locate import locate
from sgccca.calibrate.pinholes import Pinholes
from sgccca.calibrate.sightings import Sightings

_WORTH = 150  # independent boxes that a camera's matches are worth at most, against the priors
_LARGEST_STEP = np.array([0.2, 0.2, 0.3, 0.5, 0.15, 0.1, 0.35, 0.1, 0.05, 0.05, 0.1, 0.3])
_SETTLED = 0.01  # of the largest step
_SURE_FOOT = 0.035  # or else hidden legs would pass for noisy boxes of short people


def adjust(sightings: Sightings, pinholes: Pinholes, boxes: np.ndarray, steps: int) -> Pinholes:
    """The cameras that best explain `boxes` [M, V], whose rows each show one person."""
    boxes = boxes[np.lexsort(sightings.camera[boxes].T)]
    cameras, camera = np.unique(sightings.camera[boxes], return_inverse=True)
    camera = camera.reshape(boxes.shape)
    alone = locate(sightings, pinholes, boxes.ravel())
    bundle = Bundle.of(sightings, pinholes, boxes, cameras, camera, alone.size)
    values, noise, hidden = (x[cameras] for x in (pinholes.values, pinholes.noise, pinholes.hidden))
    usual, firmness = pinholes.usual[cameras], pinholes.leeway[cameras] ** -2.0
    paired = boxes.shape[1] > 1

    trust = 1 / (alone.ray**2).sum(0).reshape(boxes.shape)
    person = (alone.head.reshape(3, *boxes.shape) * trust).sum(2) / trust.sum(1)
    footed = alone.footed.reshape(boxes.shape)
    # A foot in doubt must not place its person, or it would go on to confirm itself.
    sure = footed * (footed > BEYOND_DOUBT) if paired else footed
    weight = bundle.weights(noise, sure, person, np.zeros((*boxes.shape, 5)))
    person = bundle.settle(values, bundle.settle(values, person, weight), weight)
    worth = min(1, _WORTH * len(cameras) / boxes.size)

    for _ in range(steps):
        residual, by_person = bundle.by_person(values, person)
        if paired:
            footed = bundle.footed(residual, noise.clip(max=_SURE_FOOT), hidden)
            noise = bundle.noise(residual, footed, noise)
        hidden = bundle.hidden(footed, hidden)
        weight = bundle.weights(noise, footed, person, residual)
        normal, gradient = bundle.reduced(values, person, residual, by_person, weight)

        normal = worth * normal + np.diag((firmness + 0.05 / _LARGEST_STEP**2).ravel())
        gradient = worth * gradient + (firmness * (usual - values)).ravel()
        step = np.linalg.solve(normal, gradient).reshape(values.shape)
        size = abs(step / _LARGEST_STEP).max()
        values = model.bounded(values + step / max(size, 1))
        person = bundle.settle(values, person, weight)
        if size < _SETTLED:
            break

    changed = {"values": values, "noise": noise, "hidden": hidden}
    whole = {name: getattr(pinholes, name).copy() for name in changed}
    for name, part in changed.items():
        whole[name][cameras] = part
    return replace(pinholes, **whole)
