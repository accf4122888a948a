"""A rig from unlabelled boxes: recovered, extended or refined."""

from collections import Counter
from dataclasses import replace

import numpy as np

from sgccca.calibrate.confirmation import Confirmation
from sgccca.calibrate.export import fitted_camera, stated_camera
from sgccca.calibrate.ground_frames import users_frame
from sgccca.calibrate.placement import Placement, place
from sgccca.calibrate.problems import ProblemKind
from sgccca.calibrate.recover import Recovery, recover
from sgccca.calibrate.result import Calibration, Verdict
from sgccca.core.recording import Recording
from sgccca.errors import require_between

_TRIFLE = 3  # frames: in fast video, too small an offset to renumber frames for


def calibrate(
    recording: Recording,
    *,
    refine: bool = False,
    max_offset: int = 50,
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
    placement = place(recording, found, refine)
    fixed = given & (not refine)  # cameras whose offsets stay as they are too
    lags = _lags(found, fixed) * (max_offset > 0)
    problems = _problems(found, placement, given, refine, lags)

    to_user = users_frame(rig) if given.any() else np.eye(4)
    offsets = rig.frame_offset.numpy() + np.where(fixed, 0, lags)
    cameras, verdicts = [], []
    for index, name in enumerate(rig.names):
        if fitted := index in placement.frames:
            camera = fitted_camera(rig, found.pinholes, index, to_user @ placement.frames[index])
        else:
            camera = stated_camera(rig, index)
        cameras.append(replace(camera, frame_offset=int(offsets[index])))
        confirmation = found.confirmations.get(index)
        verdicts.append(_verdict(name, given[index], fitted, confirmation, problems.get(index)))
    groups = tuple(tuple(rig.names[camera] for camera in group) for group in found.matches)
    return Calibration(tuple(cameras), tuple(verdicts), groups)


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


def _problems(
    found: Recovery, placement: Placement, given: np.ndarray, refine: bool, lags: np.ndarray
) -> dict[int, ProblemKind]:
    problems = dict(found.problems)
    if given.any():
        problems |= dict.fromkeys(placement.adrift, ProblemKind.ADRIFT)
    if refine:
        return problems
    if not placement.adrift and len(placement.frames) == (~given).sum():
        # Every new camera is in place, so the calibrated ones' troubles did no harm.
        problems = {camera: problem for camera, problem in problems.items() if not given[camera]}
    out_of_step = np.flatnonzero(given & (lags != 0)).tolist()
    problems |= dict.fromkeys(out_of_step, ProblemKind.OUT_OF_STEP)
    return problems | dict.fromkeys(placement.disputed, ProblemKind.DISPUTED)


def _verdict(
    name: str,
    given: bool,
    fitted: bool,
    confirmation: Confirmation | None,
    problem: ProblemKind | None,
) -> Verdict:
    return Verdict(
        name,
        ("refined" if fitted else "kept") if given else ("recovered" if fitted else "failed"),
        round(confirmation.quality, 3) if confirmation else None,
        round(confirmation.visits) if confirmation else None,
        problem,
    )
