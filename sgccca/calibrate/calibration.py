"""A rig from unlabelled boxes: recovered, extended or refined."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from sgccca.calibrate.placement import place, stated_camera
from sgccca.calibrate.problems import ProblemKind
from sgccca.calibrate.self_calibration import Reconstruction, reconstruct
from sgccca.core.recording import Recording
from sgccca.core.trust import trusted
from sgccca.core.upright import turned_back, upright
from sgccca.errors import require_between, warn
from sgccca.geometry.rig import Camera, Rig

_Status = Literal["recovered", "refined", "kept", "failed"]
_NEGLIGIBLE_LAG = 3  # frames: in fast video, too small an offset to renumber frames for


@dataclass(frozen=True)
class Verdict:
    """One camera's outcome. If "kept" or "failed", it has the calibration that it came with."""

    name: str
    status: _Status
    quality: float | None  # share of its visits to shared ground confirmed beyond chance, 0 to 1
    visits: int | None  # how many were confirmed; both are None if it joined no other camera
    problem: ProblemKind | None


@dataclass(frozen=True, eq=False)
class Calibration:
    """The result of `calibrate`. Cameras and verdicts are in the rig's order."""

    cameras: tuple[Camera, ...]  # in the user's ground frame and unit if any, else in metres
    verdicts: tuple[Verdict, ...]
    groups: tuple[tuple[str, ...], ...]  # of cameras that confirm each other

    @property
    def complete(self) -> bool:
        """Whether every camera now has a calibration."""
        return all(verdict.status != "failed" for verdict in self.verdicts)

    @property
    def messages(self) -> list[str]:
        """Everything that the user should know, each as "cause; fix". Empty if all is well."""
        messages = []
        for problem in ProblemKind:
            if names := [f'"{v.name}"' for v in self.verdicts if v.problem is problem]:
                who = f"camera {names[0]}" if len(names) == 1 else f"each of {', '.join(names)}"
                messages.append(f"{who} {'; '.join(problem.value)}")
        if len(self.groups) > 1:
            listed = " | ".join(", ".join(group) for group in self.groups)
            messages.append(
                f"the cameras form {len(self.groups)} separate groups that share no ground "
                f"({listed}); if they do overlap, record more people where they do"
            )
        return messages


def calibrate(
    recording: Recording,
    *,
    refine: bool = False,
    max_offset: int = 50,
    seed: int = 0,
    progress: bool = False,
) -> Calibration:
    """Recover the cameras that have no calibration from the people who walk past them.

    Each camera is levelled alone, linked to others by places that fill and empty together, and
    refined by bundle adjustment. Calibrated cameras fix the ground frame and stay as they are.

    Args:
        recording: The boxes and the rig. Identities are never read, nor boxes with a low `score`.
        refine: Whether to replace calibrated cameras too, if that clearly fits better.
        max_offset: The most frames by which two cameras may be out of step.
        seed: For the sampling.
        progress: Whether to show progress bars.

    >>> from sgccca.simulate import simulate
    >>> found = calibrate(uncalibrated(simulate(0, 200, "mild", cameras=2, fps=2)), max_offset=0)
    >>> [verdict.status for verdict in found.verdicts]
    ['recovered', 'recovered']
    """
    require_between("max_offset", max_offset, 0, 10_000)
    require_between("seed", seed, 0)
    as_given = recording.rig
    recording = upright(trusted(replace(recording, identity=None, embedding=None)))
    rig, given = recording.rig, recording.rig.has_homography.numpy()
    found = reconstruct(recording, max_offset, np.random.default_rng(seed), progress)
    fitted, adrift, disputed = place(recording, found, refine)
    fixed = given & (not refine)  # cameras whose offsets stay as they are too
    lags = _lags(found, fixed) * (max_offset > 0)

    problems = found.problems | dict.fromkeys(adrift if given.any() else [], ProblemKind.ADRIFT)
    if not refine:
        if not adrift and len(fitted) == (~given).sum():
            # Every new camera is in place, so the calibrated ones' troubles did no harm.
            problems = {camera: kind for camera, kind in problems.items() if not given[camera]}
        problems |= dict.fromkeys(np.flatnonzero(given * lags).tolist(), ProblemKind.OUT_OF_STEP)
        problems |= dict.fromkeys(disputed, ProblemKind.DISPUTED)

    cameras, verdicts, offsets = [], [], rig.frame_offset.numpy() + np.where(fixed, 0, lags)
    for index, name in enumerate(rig.names):
        camera = fitted.get(index) or stated_camera(rig, index)
        cameras.append(replace(camera, frame_offset=int(offsets[index])))
        status: _Status = "kept" if given[index] else "failed"
        if index in fitted:
            status = "refined" if given[index] else "recovered"
        confirmed = found.confirmations.get(index)
        quality = round(confirmed.quality, 3) if confirmed else None
        visits = round(confirmed.visits) if confirmed else None
        verdicts.append(Verdict(name, status, quality, visits, problems.get(index)))
    groups = tuple(tuple(rig.names[camera] for camera in group) for group in found.matches)
    return Calibration(_turned_back(cameras, as_given), tuple(verdicts), groups)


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


def _turned_back(cameras: list[Camera], rig: Rig) -> tuple[Camera, ...]:
    """For the pictures as their owner has them, from cameras that were fitted to upright ones."""
    given = turned_back(Rig.from_cameras(cameras), rig)
    return tuple(
        replace(stated_camera(given, index), frame_offset=camera.frame_offset)
        if rig.turns[index]
        else camera
        for index, camera in enumerate(cameras)
    )


def _lags(found: Reconstruction, fixed: np.ndarray) -> np.ndarray:
    """[C] frames behind the group's clock, which is that of its fixed, or most, cameras."""
    step, lags = found.pinholes.obs.step, np.zeros(len(fixed), int)
    start = found.pinholes.shift * step + found.pinholes.obs.phase
    for group in found.matches:
        voters = [camera for camera in group if fixed[camera]] or group
        lags[list(group)] = start[list(group)] - Counter(start[list(voters)]).most_common()[0][0]
    # However small, a lag that is no whole tick would leave a camera with no frame in common.
    small = abs(lags) <= min(found.time_bin * step * 2 // 5, _NEGLIGIBLE_LAG)
    return np.where(small & (lags % step == 0), 0, lags)
