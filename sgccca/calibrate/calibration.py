"""A rig from unlabelled boxes: recovered, extended or refined."""

from collections import Counter
from dataclasses import replace

import numpy as np

from sgccca.calibrate.diagnosis import Problem
from sgccca.calibrate.frames import (
    align,
    shifted,
    stated_camera,
    stated_ground,
    to_camera,
    users_frame,
)
from sgccca.calibrate.joining import Group
from sgccca.calibrate.locate import locate
from sgccca.calibrate.misfit import better_fitted
from sgccca.calibrate.recover import Recovery, recover
from sgccca.calibrate.result import Calibration, Verdict
from sgccca.errors import require_between, warn
from sgccca.recording import Recording
from sgccca.rig import Camera, Rig

MAX_OFFSET = 50  # frames
_TRIFLE = 3  # frames: in fast video, too small an offset to renumber frames for
_COMPARED = 1000  # boxes, on which a refinement must prove itself
_ENOUGH_MEETINGS, _LEAST_POINTS = 100, 10  # boxes that tie a group to the stated ground
_APART = 30.0  # metres between groups, so that no method matches across them
_DISPUTED = 0.5  # metres by which a calibrated camera may miss the others' people


def calibrate(
    recording: Recording,
    *,
    refine: bool = False,
    max_offset: int = MAX_OFFSET,
    seed: int = 0,
    progress: bool = False,
) -> Calibration:
    """Recover the cameras that have no calibration from the people who walk past them.

    Calibrated cameras fix the ground frame and stay as they are. With `refine` they are replaced
    too, within that frame, if that clearly fits better. Offsets of up to `max_offset` frames
    between two cameras are found. Identities are never read.
    """
    require_between("max_offset", max_offset, 0, 10_000)
    require_between("seed", seed, 0)
    recording = replace(recording, identity=None, embedding=None)
    rig, given = recording.rig, recording.rig.has_homography.numpy()
    found = recover(recording, max_offset, np.random.default_rng(seed), progress)
    own = Rig.from_cameras([to_camera(rig, found.pinholes, c, np.eye(4)) for c in range(len(rig))])

    frames: dict[int, np.ndarray] = {}  # by camera: from its group's metres to the rig's
    disputed: list[int] = []
    for group, matches in found.matches.items():
        stays = given & ~_improvable(recording, found, own, matches) if refine else given
        if anchored := _anchor(recording, found, own, matches, stays):
            frames |= {camera: anchored[0] for camera in group if not stays[camera]}
            disputed += anchored[1]

    problems = dict(found.problems)
    adrift = [g for g in found.matches if any(not given[c] and c not in frames for c in g)]
    taken = stated_ground(recording, found.sightings.row[:: len(found.sightings.row) // 5000 + 1])
    for group, frame in zip(adrift, _side_by_side(found, adrift, taken), strict=True):
        frames |= {camera: frame for camera in group if not given[camera]}
        if given.any():
            problems |= {camera: Problem.ADRIFT for camera in group if not given[camera]}

    lags = _lags(found, given & (not refine)) * (max_offset > 0)
    if not refine:
        if not adrift and len(frames) == (~given).sum():  # the others' troubles did no harm
            problems = {c: problem for c, problem in problems.items() if not given[c]}
        problems |= dict.fromkeys(np.flatnonzero(given & (lags != 0)).tolist(), Problem.OUT_OF_STEP)
        problems |= dict.fromkeys(disputed, Problem.DISPUTED)
        lags[given] = 0

    outer = users_frame(rig) if given.any() else np.eye(4)
    offsets = rig.frame_offset.numpy() + lags
    cameras, verdicts = [], []
    for index in range(len(rig)):
        camera = stated_camera(rig, index)
        if index in frames:
            camera = to_camera(rig, found.pinholes, index, outer @ frames[index])
        cameras.append(replace(camera, frame_offset=int(offsets[index])))
        verdicts.append(
            _verdict(found, index, camera.name, given[index], index in frames, problems)
        )
    groups = tuple(tuple(rig.names[camera] for camera in group) for group in found.matches)
    return Calibration(tuple(cameras), tuple(verdicts), groups)


def self_calibrated(recording: Recording, seed: int = 0) -> Rig:
    """A complete rig in metres from the boxes alone, for cameras that are in step.

    A camera that fails is warned of and gets ground of its own, so that its boxes stay alone.
    """
    calibration = calibrate(uncalibrated(recording), max_offset=0, seed=seed)
    for message in calibration.messages:
        warn(f"{recording.name}: {message}")
    return replace(complete_rig(calibration), frame_offset=recording.rig.frame_offset)


def uncalibrated(recording: Recording) -> Recording:
    """The same boxes, under cameras of which only the picture sizes are known."""
    sizes = zip(recording.rig.names, recording.rig.size.tolist(), strict=True)
    return replace(recording, rig=Rig.from_cameras([Camera(n, (w, h)) for n, (w, h) in sizes]))


def complete_rig(calibration: Calibration) -> Rig:
    """A failed camera gets its picture as a plan 10 m across, where no group is ever laid out."""
    cameras = list(calibration.cameras)
    for index, verdict in enumerate(calibration.verdicts):
        if verdict.status == "failed":
            scale = 10 / max(cameras[index].size)
            plan = np.array([[scale, 0, 0], [0, -scale, -200.0 * (index + 1)], [0, 0, 1]])
            cameras[index] = replace(cameras[index], homography=plan)
    return Rig.from_cameras(cameras)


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
    frame, error = align(ours[known], theirs[known], camera)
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


def _lags(found: Recovery, fixed: np.ndarray) -> np.ndarray:
    """[C] frames behind the group's clock, which is that of its fixed, or most, cameras."""
    start = found.pinholes.shift * found.sightings.step + found.sightings.phase
    lags = np.zeros(len(fixed), int)
    for group in found.matches:
        voters = [camera for camera in group if fixed[camera]] or group
        lags[list(group)] = start[list(group)] - Counter(start[list(voters)]).most_common()[0][0]
    step = found.sightings.step
    # However small, a lag that is no whole tick would leave a camera with no frame in common.
    trifling = (abs(lags) <= min(found.beat * step * 2 // 5, _TRIFLE)) & (lags % step == 0)
    return np.where(trifling, 0, lags)


def _verdict(
    found: Recovery, index: int, name: str, given: bool, fitted: bool, problems: dict[int, Problem]
) -> Verdict:
    agreement = found.agreements.get(index)
    return Verdict(
        name,
        ("refined" if fitted else "kept") if given else ("recovered" if fitted else "failed"),
        round(agreement.quality, 3) if agreement else None,
        round(agreement.visits) if agreement else None,
        problems.get(index),
    )
