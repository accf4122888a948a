"""A ground frame on the floor, in metres and centred on the people, for a rig in any frame."""

from dataclasses import replace

import numpy as np
from torch import Tensor

from sgccca.core.floor import Floor, on_its_floor
from sgccca.core.recording import Recording
from sgccca.core.trust import trusted
from sgccca.core.upright import find_turns, upright
from sgccca.errors import InputError, note
from sgccca.geometry.person import BORDER, PERSON_HEIGHT, WHOLE_ASPECT, person_heights
from sgccca.geometry.projective import camera_centre, foot_points
from sgccca.geometry.rig import Rig

_MAX_FRAMES = 1000
_ROLLS = {1: "lies on its side", 2: "is upside down", 3: "lies on its side"}  # by quarter turns
_MIN_BOXES = 10  # for a median


def fit_ground_frame(recording: Recording, units_per_metre: float | None = None) -> Recording:
    """The recording with its rig's origin among the people and its unit the metre.

    The floor, and cameras that are not upright, are found first, and each finding gets a note.
    `units_per_metre` is of the user's own ground frame. Without it, the median person is taken to
    be 1.7 m tall. Cameras without calibration are left out; row order does not matter.
    """
    if units_per_metre is not None and not 0 < units_per_metre < np.inf:
        raise InputError(
            f"units_per_metre is {units_per_metre}", "give a positive number", recording.name
        )
    frames = recording.frames
    sample = trusted(recording.at_frames(frames[:: len(frames) // _MAX_FRAMES + 1]))
    rig = stood_up(sample, units_per_metre)
    sample = upright(replace(sample, rig=rig))
    ground = sample.rig.to_ground(foot_points(sample.box), sample.camera)
    located = ground.isfinite().all(1)
    if located.any():
        centre = ground[located].median(0).values
        rig, sample = rig.reframed(centre), replace(sample, rig=sample.rig.reframed(centre))
    if units_per_metre is not None:
        rig = rig.reframed(scale=units_per_metre / float(rig.units_per_metre[0]))
    elif located.any():
        height = median_height(sample.rig, sample.box[located], sample.camera[located])
        rig = rig.reframed(scale=height / PERSON_HEIGHT)
    return replace(recording, rig=rig)


def stood_up(recording: Recording, units_per_metre: float | None, say: bool = True) -> Rig:
    """The rig on its floor and with its `turns`. It is the very same rig if nothing was found."""
    rig, floor = on_its_floor(recording, units_per_metre)
    rig = find_turns(replace(recording, rig=rig))
    if say:
        _say_what_was_found(rig, floor, units_per_metre)
    return rig


def _say_what_was_found(rig: Rig, floor: Floor | None, units_per_metre: float | None) -> None:
    if floor:
        scale = "" if units_per_metre else ". The people's heights give the scale"
        note(f"the calibration's z = 0 is not the floor. The boxes show that it is {floor}{scale}")
    elif rig.has_projection.all() and (camera_centre(rig.projection)[:, 2] < 0).all():
        note("the cameras have negative z, so z is taken to point down")
    for name, turns in zip(rig.names, rig.turns.tolist(), strict=True):
        if turns:
            how = _ROLLS.get(turns, f"is rolled by {90 * min(turns, 4 - turns):.0f}°")
            note(f'camera "{name}" {how}, so its boxes are turned upright')


def median_height(rig: Rig, box: Tensor, camera: Tensor) -> float:
    """In the rig's unit, of the boxes that show a whole person if there are enough of them."""
    height = person_heights(rig, box, camera)
    place = box / rig.size[camera].repeat(1, 2)
    inside = ((place > BORDER) & (place < 1 - BORDER)).all(1)
    full_body = box[:, 3] - box[:, 1] > WHOLE_ASPECT * (box[:, 2] - box[:, 0])
    usable = (height > 0) & (box[:, 3] > box[:, 1])  # rounding gives a flat box some height
    for wanted in (inside, full_body):
        if (usable & wanted).sum() >= min(_MIN_BOXES, int(usable.sum())):
            usable &= wanted
    return float(height[usable].median()) if usable.any() else PERSON_HEIGHT
