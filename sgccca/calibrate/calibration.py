"""A rig from unlabelled boxes: recovered, extended or refined."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from sgccca.calibrate.pinholes import squeezes
from sgccca.calibrate.placement import Placement, place
from sgccca.calibrate.problems import ProblemKind, unusable, why_alone
from sgccca.calibrate.registration import Registration, register
from sgccca.calibrate.views import View, views_of
from sgccca.core.recording import Recording
from sgccca.core.trust import trusted
from sgccca.core.upright import turned_back, upright
from sgccca.errors import note, require_between, warn
from sgccca.geometry.rig import Camera, Rig

_Status = Literal["recovered", "refined", "kept", "failed"]
_NEGLIGIBLE_LAG = 3  # frames: in fast video, too small an offset to renumber frames for
_NEARLY_ALL_HIDDEN = 0.82  # share of a camera's feet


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
    views = views_of(upright(trusted(replace(recording, identity=None, embedding=None))))
    for view, squeeze in zip(views, squeezes(views), strict=True):
        if squeeze != 1 and not view.calibrated:
            size = "×".join(f"{side:.0f}" for side in view.size)
            note(f"pictures of {size} are squeezed: a pixel is {squeeze:.2g} times as wide as high")
    timed = "time" in recording.table
    found = calibrate_views(views, refine, max_offset, seed, timed, progress)
    return replace(found, cameras=_turned_back(found.cameras, recording.rig))


def calibrate_views(
    views: list[View],
    refine: bool,
    max_offset: int,
    seed: int = 0,
    timed: bool = True,
    progress: bool = False,
    starts: int | None = None,
) -> Calibration:
    """`calibrate`, of upright cameras. Unless `timed`, offsets keep their frames in common."""
    problems = {c: kind for c, view in enumerate(views) if (kind := unusable(view))}
    usable = [camera for camera in range(len(views)) if camera not in problems]
    given, lags = np.array([view.calibrated for view in views]), np.zeros(len(views), int)
    placed, confirmations, groups = Placement({}, [], []), {}, []
    if len(usable) < 2:
        problems |= dict.fromkeys(usable, ProblemKind.ALONE)
    else:
        found = register(views, usable, max_offset, np.random.default_rng(seed), progress, starts)
        problems |= {camera: kind for camera in usable if (kind := _problem(found, camera))}
        placed, confirmations = place(views, found, refine), found.confirmations
        lags, groups = (
            _lags(views, found, given & (not refine), timed) * (max_offset > 0),
            found.groups,
        )
    if given.any():
        problems |= {camera: ProblemKind.ADRIFT for group in placed.adrift for camera in group}
    if not refine:
        if not placed.adrift and len(placed.fitted) == (~given).sum():
            # Every new camera is in place, so the calibrated ones' troubles did no harm.
            problems = {camera: kind for camera, kind in problems.items() if not given[camera]}
        problems |= dict.fromkeys(np.flatnonzero(given * lags).tolist(), ProblemKind.OUT_OF_STEP)
        problems |= dict.fromkeys(placed.disputed, ProblemKind.DISPUTED)
        lags *= ~given

    cameras, verdicts = [], []
    for index, (view, name) in enumerate(zip(views, _places(views, placed), strict=True)):
        stated = view.rig.camera(0)
        offset = stated.frame_offset + int(lags[index])
        cameras.append(replace(placed.fitted.get(index, stated), frame_offset=offset, place=name))
        status: _Status = "kept" if given[index] else "failed"
        if index in placed.fitted:
            status = "refined" if given[index] else "recovered"
        confirmed = confirmations.get(index)
        quality = round(confirmed.quality, 3) if confirmed else None
        visits = round(confirmed.visits) if confirmed else None
        verdicts.append(Verdict(view.name, status, quality, visits, problems.get(index)))
    names = tuple(tuple(views[camera].name for camera in group) for group in groups)
    return Calibration(tuple(cameras), tuple(verdicts), names)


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
            plan = np.array([[scale, 0, 0], [0, -scale, -500.0 * (index + 1)], [0, 0, 1]])
            cameras[index] = replace(cameras[index], homography=plan)
    return Rig.from_cameras(cameras)


def _turned_back(cameras: tuple[Camera, ...], rig: Rig) -> tuple[Camera, ...]:
    """For the pictures as their owner has them, from cameras that were fitted to upright ones."""
    given = turned_back(Rig.from_cameras(cameras), rig)
    return tuple(given.camera(k) if rig.turns[k] else camera for k, camera in enumerate(cameras))


def _problem(found: Registration, camera: int) -> ProblemKind | None:
    if not (confirmed := found.confirmations.get(camera)):
        return why_alone(found.view(camera), found.people(camera), camera in found.on_a_line)
    if not confirmed.sure:
        return ProblemKind.WEAK
    # Without feet, cameras confirm each other just as well on a floor at the wrong height.
    footless = found.pinholes.models["hidden"][camera] >= _NEARLY_ALL_HIDDEN
    return ProblemKind.HIDDEN_FEET if footless else None


def _places(views: list[View], placed: Placement) -> list[str | None]:
    """Each camera's. If there are several, a new one is named after its first camera."""
    tied = [c for c, view in enumerate(views) if view.calibrated or c in placed.fitted]
    tied = [c for c in tied if not any(c in group for group in placed.adrift)]
    places = [view.rig.places[0] or None for view in views]
    groups = list(filter(None, [tuple(tied), *placed.adrift]))
    for group in groups if len(groups) > 1 else ():
        name = next(filter(None, (places[camera] for camera in group)), views[group[0]].name)
        for camera in group:
            places[camera] = places[camera] or name
    return places


def _lags(views: list[View], found: Registration, fixed: np.ndarray, timed: bool) -> np.ndarray:
    """[C] frames behind the group's clock, which is that of its fixed, or most, cameras."""
    lags = np.zeros(len(views), int)
    for group in map(list, found.groups):
        voters = [camera for camera in group if fixed[camera]] or group
        leader = max(voters, key=lambda c: (found.lags[voters] == found.lags[c]).sum())
        lag = found.lags[group] - found.lags[leader]
        lag[abs(lag) <= min(found.pace * 2 // 5, _NEGLIGIBLE_LAG) * (views[leader].stride == 1)] = 0
        if not timed:  # a lag of part of a step would leave a camera with no frame in common
            gaps = np.concatenate([np.diff(views[camera].frames) for camera in group])
            step = max(np.gcd.reduce(gaps.astype(int)), 1)
            phase = np.array([views[camera].frame[0] for camera in group]) - views[leader].frame[0]
            lag = phase + ((lag - phase) / step).round() * step
        lags[group] = lag
    return lags
