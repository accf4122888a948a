"""From boxes to groups of cameras, each group in a ground frame and on a clock of its own."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import comb
from typing import TypeVar

import numpy as np
from numpy.random import Generator
from tqdm import tqdm

from sgccca.calibrate import hunches
from sgccca.calibrate.agreement import Agreement
from sgccca.calibrate.coincidence import beat_length, cover
from sgccca.calibrate.diagnosis import Problem, unusable, why_alone
from sgccca.calibrate.frames import stated_ground
from sgccca.calibrate.hunches import Hunch
from sgccca.calibrate.joining import Group, Joiner
from sgccca.calibrate.levelling import level
from sgccca.calibrate.pinholes import Pinholes
from sgccca.calibrate.sightings import Sightings
from sgccca.recording import Recording

_Item = TypeVar("_Item")


@dataclass(frozen=True, eq=False)
class Recovery:
    sightings: Sightings
    pinholes: Pinholes
    matches: dict[Group, np.ndarray]  # [M, 2] boxes, for each group of two cameras or more
    agreements: dict[int, Agreement]  # of each camera in a group, with the rest of it
    problems: dict[int, Problem]  # of each other camera
    beat: int = 1  # ticks in which a walker covers a few decimetres


def recover(recording: Recording, max_offset: int, rng: Generator, progress: bool) -> Recovery:
    def shown(items: Iterable[_Item], task: str, total: int | None = None) -> Iterable[_Item]:
        return tqdm(items, task, total, leave=False, disable=not progress)

    sightings = Sightings.sample(recording, max_offset, rng)
    pinholes = Pinholes.guess(recording.rig, sightings)
    cameras = range(sightings.cameras)
    problems = {camera: found for camera in cameras if (found := unusable(sightings, camera))}
    usable = [camera for camera in cameras if camera not in problems]
    if usable:
        pinholes = level(sightings, pinholes, usable, rng)
    if len(usable) < 2:
        return Recovery(
            sightings, pinholes, {}, {}, dict.fromkeys(usable, Problem.ALONE) | problems
        )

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
    for camera in set(usable) - set(joined):
        problems[camera] = why_alone(sightings, camera, camera in joiner.on_a_line)
    return Recovery(
        sightings,
        joiner.pinholes,
        {group: joiner.fresh_matches(group) for group in joiner.groups},
        {camera: joiner.judge(camera) for camera in shown(joined, "judging cameras")},
        problems,
        beat,
    )


def _strongest_first(found: Iterable[Hunch | None]) -> list[Hunch]:
    return sorted(filter(None, found), key=lambda hunch: -hunch.strength)
