"""Each camera's offset to the frame, once the cameras' geometry is known."""

from dataclasses import replace
from functools import cache

import numpy as np

from sgccca.calibrate.locate import Located, locate, locate_at
from sgccca.calibrate.pairing import match
from sgccca.calibrate.pinholes import Pinholes
from sgccca.calibrate.sightings import Sightings

_PARTNERS = 3
_PERIODS = 16
_SIGNIFICANT = 2.0  # standard errors by which a small offset must beat none


def synchronise(
    sightings: Sightings,
    pinholes: Pinholes,
    group: tuple[int, ...],
    ticks: np.ndarray,
    beat: int,
    reach: int,
) -> Pinholes:
    """The cameras, each in turn shifted in time to where it best matches its main partners."""
    view = {camera: locate_at(sightings, pinholes, camera, ticks) for camera in group}
    shared = np.zeros((sightings.cameras, sightings.cameras))
    for a in group:
        for b in group[: group.index(a)]:
            shared[a, b] = shared[b, a] = len(match(view[a], view[b])[0])
    for camera in group:
        partners = [c for c in np.argsort(-shared[camera])[:_PARTNERS] if shared[camera, c]]
        shift = pinholes.shift.copy()
        others = [view[partner] for partner in partners]
        shift[camera] = _best_shift(sightings, pinholes, camera, others, ticks, beat, reach)
        pinholes = replace(pinholes, shift=shift)
        view[camera] = locate_at(sightings, pinholes, camera, ticks)
    return pinholes


def _best_shift(
    sightings: Sightings,
    pinholes: Pinholes,
    camera: int,
    others: list[Located],
    ticks: np.ndarray,
    beat: int,
    reach: int,
) -> int:
    @cache
    def fit(shift: int) -> np.ndarray:
        """[periods] how closely the boxes match."""
        instant, box = sightings.at(camera, ticks + shift)
        located = locate(sightings, pinholes, box, instant)
        total = np.zeros(_PERIODS)
        for other in others:
            i, _, apart = match(located, other)
            total += np.bincount(instant[i] * _PERIODS // len(ticks), np.exp(-apart / 6), _PERIODS)
        return total

    best = int(pinholes.shift[camera])
    in_step = [int(pinholes.shift[sightings.camera[other.box[0]]]) for other in others]
    if not in_step:
        return best
    stride, before = (beat + 1) // 2, None
    while best != before:
        tried = [s for s in (best - stride, best + stride) if abs(s - in_step[0]) <= reach]
        before, best = best, max([best, *tried], key=lambda shift: fit(shift).sum())
    if stride > 1:  # neighbouring frames differ by less than the noise, so fit a parabola
        steps = stride * np.arange(-2, 3)
        bend, slope, _ = np.polyfit(steps, [fit(best + step).sum() for step in steps], 2)
        best += round(np.clip(-slope / 2 / bend, -stride, stride)) if bend < 0 else 0

    stated = min(in_step, key=lambda shift: abs(shift - best))
    if abs(stated - best) > beat:
        return best
    gain = fit(best) - fit(stated)
    return best if gain.mean() > _SIGNIFICANT * gain.std() / np.sqrt(_PERIODS) else stated
