"""Where each fitted group lies on the rig's ground, and which stated cameras it replaces."""

from dataclasses import dataclass

import numpy as np

from sgccca.calibrate.comparison import better_fitted
from sgccca.calibrate.export import fitted_camera
from sgccca.calibrate.ground_frames import fit_frame, shifted, stated_ground
from sgccca.calibrate.joining import Group
from sgccca.calibrate.locate import locate
from sgccca.calibrate.recover import Recovery
from sgccca.core.recording import Recording
from sgccca.geometry.rig import Rig

_COMPARED = 1000  # boxes, on which a refinement must prove itself
_ENOUGH_MEETINGS, _LEAST_POINTS = 100, 10  # boxes that tie a group to the stated ground
_APART = 30.0  # metres between groups, so that no method matches across them
_DISPUTED = 0.5  # metres by which a calibrated camera may miss the others' people


@dataclass(frozen=True, eq=False)
class Placement:
    frames: dict[int, np.ndarray]  # of each camera that is fitted: from its group's to the rig's
    adrift: list[int]  # fitted cameras that no calibrated one ties to the rig's ground
    disputed: list[int]  # calibrated cameras that the boxes contradict


def place(recording: Recording, found: Recovery, refine: bool) -> Placement:
    """On the calibrated cameras' ground where a group has some, and else beside it."""
    rig, given = recording.rig, recording.rig.has_homography.numpy()
    fitted = [fitted_camera(rig, found.pinholes, index, np.eye(4)) for index in range(len(rig))]
    own = Rig.from_cameras(fitted)
    frames: dict[int, np.ndarray] = {}
    disputed: list[int] = []
    for group, matches in found.matches.items():
        stays = given & ~_improvable(recording, found, own, matches) if refine else given
        if anchored := _anchor(recording, found, own, matches, stays):
            frame, contradicted = anchored
            frames |= {camera: frame for camera in group if not stays[camera]}
            disputed += contradicted

    loose = [g for g in found.matches if any(not given[c] and c not in frames for c in g)]
    taken = stated_ground(recording, found.sightings.row[:: len(found.sightings.row) // 5000 + 1])
    adrift: dict[int, np.ndarray] = {}
    for group, frame in zip(loose, _side_by_side(found, loose, taken), strict=True):
        adrift |= {camera: frame for camera in group if not given[camera]}
    return Placement(frames | adrift, list(adrift), disputed)


def _improvable(recording: Recording, found: Recovery, own: Rig, matches: np.ndarray) -> np.ndarray:
    """[C] whether the fit of the group with these matches should replace the stated camera."""
    sightings = found.sightings
    matches = matches[recording.rig.has_homography.numpy()[sightings.camera[matches]].all(1)]
    if len(matches) == 0:
        return np.zeros(len(own), bool)
    matches = matches[:: len(matches) // _COMPARED + 1]
    footed = locate(sightings, found.pinholes, matches.ravel()).footed.reshape(-1, 2).min(1)
    camera, tick = sightings.camera[matches[:, 1]], sightings.tick[matches[:, 1]]
    owner, partner = sightings.at(camera, tick)
    pairs = recording.take(sightings.row[np.column_stack([matches[owner, 0], partner]).ravel()])
    return better_fitted(own, pairs, owner, footed > 0.5)


def _anchor(
    recording: Recording, found: Recovery, own: Rig, matches: np.ndarray, stays: np.ndarray
) -> tuple[np.ndarray, list[int]] | None:
    """The group's frame, and the calibrated cameras that disagree with it.

    It is fitted where the cameras that stay meet the others; if none stays, to all stated ones.
    """
    camera = found.sightings.camera[matches]
    anchoring = (
        stays[camera] if stays[camera].any() else recording.rig.has_homography.numpy()[camera]
    )
    meeting = anchoring & ~anchoring[:, ::-1]
    used = meeting if meeting.sum() > _ENOUGH_MEETINGS else anchoring
    rows = found.sightings.row[matches[used]]
    ours, theirs = stated_ground(recording, rows, own), stated_ground(recording, rows)
    known = np.isfinite(ours) & np.isfinite(theirs)
    if known.sum() < _LEAST_POINTS:
        return None
    camera = camera[used][known]
    frame, error = fit_frame(ours[known], theirs[known], camera)
    judged = np.flatnonzero(np.bincount(camera) >= _LEAST_POINTS).tolist()
    return frame, [index for index in judged if np.median(error[camera == index]) > _DISPUTED]


def _side_by_side(found: Recovery, groups: list[Group], taken: np.ndarray) -> list[np.ndarray]:
    """Frames that lay the groups out in a row, beyond the ground that is `taken`."""
    taken, frames = taken[np.isfinite(taken)], []
    edge = np.quantile(taken.real, 0.99) + _APART if len(taken) else None
    for group in groups:
        ground = locate(found.sightings, found.pinholes, found.matches[group].ravel()).ground
        east = -np.median(ground.real) if edge is None else edge - ground.real.min()
        frames.append(shifted(complex(east, -np.median(ground.imag))))
        edge = east + ground.real.max() + _APART
    return frames
