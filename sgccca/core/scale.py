"""A ground frame in metres, centred on the people, for a rig in any unit and origin."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from sgccca.core.recording import Recording
from sgccca.errors import InputError
from sgccca.geometry.person import BORDER, full_projection
from sgccca.geometry.projective import camera_centre, foot_points, homogeneous
from sgccca.geometry.rig import Rig

PERSON_HEIGHT = 1.7  # metres
_DEPTH = 0.08  # of the height: from the toes, where a box ends, to the back of the head
_FRAMES = 1000
_ENOUGH = 10  # boxes for a median


def fit_ground_frame(recording: Recording, units_per_metre: float | None = None) -> Recording:
    """The recording with its rig's origin among the people and its unit the metre.

    `units_per_metre` is of the user's own ground frame. Without it, the median person is taken to
    be 1.7 m tall. Cameras without calibration are left out; row order does not matter.
    """
    if units_per_metre is not None and not 0 < units_per_metre < np.inf:
        raise InputError(
            f"units_per_metre is {units_per_metre}", "give a positive number", recording.name
        )
    frames = recording.frames
    sample = recording.at_frames(frames[:: len(frames) // _FRAMES + 1])
    rig = recording.rig
    ground = rig.to_ground(foot_points(sample.box), sample.camera)
    located = ground.isfinite().all(1)
    if located.any():
        rig = rig.reframed(centre=ground[located].median(0).values)
    if units_per_metre is not None:
        rig = rig.reframed(scale=units_per_metre / float(rig.units_per_metre[0]))
    elif located.any():
        height = _median_height(rig, sample.box[located], sample.camera[located])
        rig = rig.reframed(scale=height / PERSON_HEIGHT)
    return replace(recording, rig=rig)


def _median_height(rig: Rig, box: Tensor, camera: Tensor) -> float:
    """In the rig's unit: where the ray through a box's top passes above its foot point."""
    projection = full_projection(rig)
    centre = camera_centre(projection)[camera]
    foot = foot_points(box)
    top = rig.undistort(torch.stack([foot[:, 0], box[:, 1]], 1), camera)
    to_ray = torch.linalg.inv_ex(projection[..., :3]).inverse
    ray = (to_ray[camera] @ homogeneous(top)[..., None]).squeeze(2)
    distance = (rig.to_ground(foot, camera) - centre[:, :2]).norm(dim=1)
    slope = centre[:, 2].sign() * ray[:, 2] / ray[:, :2].norm(dim=1)
    height = (centre[:, 2].abs() + distance * slope) / (1 + _DEPTH * slope.abs())

    place = box / rig.size[camera].repeat(1, 2)
    whole = ((place > BORDER) & (place < 1 - BORDER)).all(1)
    slim = box[:, 3] - box[:, 1] > 1.8 * (box[:, 2] - box[:, 0])  # a squat box lacks the legs
    usable = (height > 0) & (box[:, 3] > box[:, 1])  # rounding gives a flat box some height
    for wanted in (whole, slim):
        if (usable & wanted).sum() >= min(_ENOUGH, usable.sum()):
            usable &= wanted
    return float(height[usable].median()) if usable.any() else PERSON_HEIGHT
