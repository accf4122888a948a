"""From boxes to groups of cameras, each group in a ground frame and on a clock of its own."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from math import comb
from typing import TypeVar

import numpy as np
from numpy.random import Generator
from tqdm import tqdm

from sgccca.calibrate import hunches
from sgccca.calibrate.coincidence import beat_length, cover
from sgccca.calibrate.confirmation import Confirmation
from sgccca.calibrate.ground_frames import stated_ground
from sgccca.calibrate.hunches import Hunch
from sgccca.calibrate.joining import Group, Joiner
from sgccca.calibrate.levelling import level
from sgccca.calibrate.pinholes import Pinholes
from sgccca.calibrate.problems import ProblemKind, doubt, footless, unusable, why_alone
from sgccca.calibrate.sightings import Sightings
from sgccca.core.recording import Recording

# Where a fit may start: the focal length in picture sides, and whether legs may be hidden. A
# squat box is a legless one or a steep view, and a fit seldom changes its mind about which.
_STARTS = ((0.9, True), (1.5, False), (1.5, True))
_MOSTLY_FOOTED = 0.3  # share of legless boxes
_Item = TypeVar("_Item")


@dataclass(frozen=True, eq=False)
class Recovery:
    sightings: Sightings
    pinholes: Pinholes
    matches: dict[Group, np.ndarray]  # [M, 2] boxes, for each group of two cameras or more
    confirmations: dict[int, Confirmation]  # of each camera in a group, by the rest of it
    problems: dict[int, ProblemKind]  # of each other camera, and of the doubtful ones
    beat: int = 1  # ticks in which a walker covers a few decimetres

    @property
    def confirmed_boxes(self) -> float:
        return sum(confirmation.boxes for confirmation in self.confirmations.values())


def recover(recording: Recording, max_offset: int, rng: Generator, progress: bool) -> Recovery:
    """The first fit that leaves nothing in doubt, or else the one that confirms most boxes."""
    sightings = Sightings.sample(recording, max_offset, rng)
    cameras = range(sightings.cameras)
    ruled_out = {c: found for c in cameras if (found := unusable(recording, sightings, c))}
    usable = [camera for camera in cameras if camera not in ruled_out]
    if len(usable) < 2:
        problems = dict.fromkeys(usable, ProblemKind.ALONE) | ruled_out
        return Recovery(sightings, Pinholes.guess(recording.rig, sightings), {}, {}, problems)

    fits = []
    for focal, legless in _STARTS:
        guess = Pinholes.guess(recording.rig, sightings, focal)
        pinholes = level(sightings, guess, usable, legless, rng)
        fits.append(_fit(recording, sightings, pinholes, ruled_out, max_offset, rng, progress))
        best = max(fits, key=lambda fit: fit.confirmed_boxes)
        whole = len(best.matches) == 1 and best.problems == ruled_out
        if whole and (len(fits) > 1 or best.pinholes.hidden[usable].max() < _MOSTLY_FOOTED):
            break
    # Hidden feet are no reason to start again, since no other start would see more of them.
    return replace(best, problems=footless(best.pinholes, best.confirmations) | best.problems)


def _fit(
    recording: Recording,
    sightings: Sightings,
    pinholes: Pinholes,
    ruled_out: dict[int, ProblemKind],
    max_offset: int,
    rng: Generator,
    progress: bool,
) -> Recovery:
    def shown(items: Iterable[_Item], task: str, total: int | None = None) -> Iterable[_Item]:
        return tqdm(items, task, total, leave=False, disable=not progress)

    usable = [camera for camera in range(sightings.cameras) if camera not in ruled_out]
    covers = {camera: cover(sightings, pinholes, camera, rng) for camera in usable}
    beat, reach = beat_length(list(covers.values())), max_offset // sightings.step
    joiner = Joiner(sightings, pinholes, beat, reach, rng)
    found = hunches.from_coincidence(sightings, covers, beat, reach, rng)
    ranked = _strongest_first(shown(found, "comparing cameras", comb(len(usable), 2)))
    joiner.follow(shown(ranked, "joining cameras"))
    if joiner.groups != [tuple(usable)]:  # a stated calibration, however poor, may link the rest
        stated = stated_ground(recording, sightings.row)
        joiner.follow(_strongest_first(hunches.from_calibration(sightings, covers, stated, rng)))
    for group in shown(joiner.groups, "refining together"):
        joiner.polish(group)

    joined = [camera for group in joiner.groups for camera in group]
    confirmations = {camera: joiner.judge(camera) for camera in shown(joined, "judging cameras")}
    problems = dict(ruled_out)
    for camera in usable:
        if camera not in confirmations:
            problems[camera] = why_alone(sightings, camera, camera in joiner.on_a_line)
        elif weak := doubt(confirmations[camera], joiner.pinholes.noise[camera]):
            problems[camera] = weak
    matches = {group: joiner.fresh_matches(group) for group in joiner.groups}
    return Recovery(sightings, joiner.pinholes, matches, confirmations, problems, beat)


def _strongest_first(found: Iterable[Hunch | None]) -> list[Hunch]:
    return sorted(filter(None, found), key=lambda hunch: -hunch.strength)
