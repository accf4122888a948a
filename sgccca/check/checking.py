"""The whole check of a recording: as findings, and as the warnings that other commands give."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from sgccca.calibrate.views import View, views_of
from sgccca.check import scene, symptoms, tables
from sgccca.check.diagnosis import MIN_QUALITY, SURE, Diagnosis
from sgccca.check.faults.ground import FAR_OFF
from sgccca.check.findings import ROUGH, CameraStatus, Findings, Problem, Timing
from sgccca.core.recording import Recording
from sgccca.core.trust import has_low_score, people
from sgccca.core.upright import upright
from sgccca.errors import InputError, warn
from sgccca.io.own_rig import Detections, RigConfig, identities, read_rig, read_rig_config

_CLOCKS = ("time_offset", "time_slip", "frame_rate", "counter_restart")
_OF_THE_GROUND = {"ground_frame", "no_agreement", "no_overlap", "wrong_unit", ROUGH}
_TOLERABLE = {ROUGH, "raw_boxes", "not_people", "unverified_floor", "no_overlap"}
_MANY_LOW = 0.1  # share of boxes
_UNCONFIRMED = 0.7  # the agreement of boxes with a low score, over that of the others


def check(recording: Recording, *, timed: bool = False) -> Findings:
    """Name each fault of a rig, with the likely cause and the fix. Identities are never read.

    A camera that agrees poorly with the others is tried with each known fault undone. It is blamed
    if that multiplies its agreement above chance, surely, and brings it near theirs.

    Args:
        recording: The boxes and the rig. Boxes with a low `score` are not relied on.
        timed: Whether the frames were made from a column of times.

    >>> from sgccca.simulate import simulate
    >>> check(simulate(0, 40, "mild", cameras=2)).problems
    []
    """
    return _Check(recording, timed, whole=True, thorough=True).findings()


def check_rig(rig: Path | str | RigConfig) -> Findings:
    """`check` for a rig's folder. It also finds ids that are each camera's own."""
    config = rig if isinstance(rig, RigConfig) else read_rig_config(rig)
    recording = read_rig(replace(config, shared_ids=True), embeddings=False)
    if not len(recording):
        raise InputError("has no boxes to check", "add the detections", config.file)
    findings = check(recording, timed=Detections(config).by_time)
    judged = recording.identity is not None and not (config.shared_ids or findings.problems)
    if judged and identities.by_position(recording):
        cause = "the ids are each camera's own: where cameras see one person, their ids differ"
        fix = "write ids: per_camera in rig.yaml, or ids: shared to deny it"
        findings.problems.append(Problem(None, "per_camera_ids", cause, fix))
    return findings


def require_sound(
    recording: Recording,
    ignore: bool = False,
    *,
    timed: bool = False,
    whole: bool = True,
    harmless: Collection[str] = (),
) -> None:
    """Refuse a rig that is plainly broken, and warn of one that is rough.

    Args:
        recording: The boxes and the rig.
        ignore: Whether only to warn of a broken one too.
        timed: As for `check`.
        whole: False if frames are left out, so that a lag cannot be measured.
        harmless: Kinds that do the caller no harm, such as "raw_boxes" and "not_people".
    """
    for problem, grave in _Check(recording, timed, whole, thorough=False).said(harmless):
        if grave and not ignore:
            fix = f"{problem.fix}. To go on, give --ignore-faults (in Python, ignore_faults=True)"
            raise InputError(problem.finding, fix, recording.name)
        warn(str(problem))


def quick_check(recording: Recording, harmless: Collection[str]) -> list[Problem]:
    """What `require_sound` says."""
    return [problem for problem, _ in _Check(recording, False, True, False).said(harmless)]


def _timing(recording: Recording) -> Timing:
    fields = recording.fields()
    frames, rows = np.unique(fields["frame"], return_index=True)
    if "time" not in fields or not len(rows):
        return Timing(by_time=True)
    return Timing(True, frames, fields["time"][rows] - fields["time"].min())


class _Check:
    """Faults of the table come first, since cameras cannot be compared until they are mended."""

    def __init__(self, recording: Recording, timed: bool, whole: bool, thorough: bool) -> None:
        self._recording = recording = upright(people(recording))
        self._low_score, self._diagnosis = has_low_score(recording), None
        self._whole = whole
        self.advice: list[Problem] = []
        views = every = views_of(recording)
        fix = "give it a homography, or K, R and t, or run sgccca calibrate"
        lacking = [view for view in views if not view.calibrated]
        self.problems = [
            Problem(v.name, "uncalibrated", "it has no calibration", fix) for v in lacking
        ]
        timing = _timing(recording) if timed else Timing()
        if timed and (stamps := tables.stamp_problems(recording, views, whole)):
            self.problems += stamps
            return
        doubled = tables.doubled_boxes(views, scored=bool(self._low_score.any()))
        self.problems += doubled
        if not (doubled or timed) and (restarts := tables.restarted_counters(recording)):
            self.problems += [restarts[0].shared()] if len(restarts) == len(views) > 1 else restarts
            return
        if self._low_score.any():
            views = views_of(recording.take(~self._low_score))
        if judged := [view for view in views if view.calibrated and len(view)]:
            self._diagnosis = Diagnosis(judged, timing, thorough)
            self._describe(self._diagnosis, thorough)
            self._judge_the_scene(self._diagnosis, judged)
        if whole and len(recording):
            self.problems += filter(None, [tables.time_unit_problem(recording, every)])

    def _describe(self, diagnosis: Diagnosis, thorough: bool) -> None:
        """The faults, then what refining would mend, and then what nothing explains."""
        rig, problems = diagnosis.rig, diagnosis.problems
        shifts = [each.details["metres"] for each in diagnosis.rough.values()]
        if thorough and not problems and len(rig.views) > 1:
            diagnosis.rough = symptoms.refinement(rig) or diagnosis.rough
        if None not in problems:
            rest = [name for name in rig.views if name not in problems | diagnosis.rough]
            problems |= symptoms.unexplained(rig, rest)
        if diagnosis.rough:
            advice = symptoms.refining_advice(diagnosis.rough, rig)
            far = (
                max(*shifts, *(c.details["metres"] for c in diagnosis.rough.values()), 0) > FAR_OFF
            )
            (self.problems if far and not problems else self.advice).append(advice)
        self.problems += problems.values()

    def _judge_the_scene(self, diagnosis: Diagnosis, given: list[View]) -> None:
        """By the cameras that are not at fault."""
        rig, faulty = diagnosis.rig, diagnosis.problems
        sound = [v for k, v in rig.views.items() if k not in faulty and np.isfinite(v.height)]
        if floor := scene.unverified_floor(self._recording, given):
            self.advice.append(floor)
        elif sound and (degrees := scene.degrees(sound)):
            self.problems, self.advice = [degrees], []  # which may have caused the rest
        elif sound and None not in faulty:
            if other := scene.not_people(rig, sound):
                self.problems = [p for p in self.problems if p.kind not in _OF_THE_GROUND]
                self.advice = [other]  # refining is for people too
            elif unit := scene.wrong_unit(sound):
                self.problems.append(unit)
        kinds = {problem.kind for problem in self.problems}
        if kinds and kinds <= _OF_THE_GROUND and (other := scene.off_the_ground(given)):
            self.problems, self.advice = [], [other]

    def _status(self, name: str, boxes: int) -> CameraStatus:
        """A faulty camera's agreement is that before its correction."""
        diagnosis = self._diagnosis
        if not diagnosis or name not in diagnosis.rig.views:
            return CameraStatus(boxes)
        faulty = bool({name, None} & diagnosis.problems.keys())
        found = (diagnosis.given if faulty else diagnosis.rig).agreement[name]
        quality = round(float(np.clip(found.quality, 0, 1)), 3) if found.shared.any() else None
        rough = diagnosis.rough.get(name)
        agrees = found.certainty > SURE and found.quality > 2 * MIN_QUALITY
        advice = f"{rough.cause}; {rough.fix}" if rough else None
        return CameraStatus(boxes, quality, bool(agrees or rough) and not faulty, advice)

    def findings(self) -> Findings:
        rig = self._recording.rig
        counts = np.bincount(self._recording.camera.numpy(), minlength=len(rig)).tolist()
        cameras = dict(zip(rig.names, map(self._status, rig.names, counts), strict=True))
        order = {name: index for index, name in enumerate((None, *rig.names))}
        return Findings(cameras, sorted(self.problems, key=lambda p: order[p.camera]), self.advice)

    def said(self, harmless: Collection[str]) -> Iterator[tuple[Problem, bool]]:
        """Each finding for another command's user, and whether it makes the answers useless."""
        slight = self._diagnosis.slight if self._diagnosis else []
        for problem in filter(None, [*self.problems, *self.advice, self._raw_boxes()]):
            grave = problem.kind not in _TOLERABLE and problem not in slight
            if problem.kind in _CLOCKS and not self._whole:
                cause, fix = "it is out of step with the others", "sgccca check says by how much"
                yield replace(problem, cause=cause, fix=fix), grave
            elif problem.kind not in (*harmless, "uncalibrated"):
                yield problem, grave

    def _raw_boxes(self) -> Problem | None:
        """If many boxes have a low score, and other cameras confirm them less than the rest."""
        share, diagnosis = self._low_score.mean() if len(self._low_score) else 0, self._diagnosis
        if share < _MANY_LOW or not diagnosis or self.problems:
            return None
        rig, low = diagnosis.rig, views_of(self._recording.take(self._low_score))
        views = [view for view in low if len(view) and view.name in rig.views][:8]
        theirs = [rig.agreement_of(v.name, v.people(rig.instants)).quality for v in views]
        usual = [rig.quality[view.name] for view in views]
        if not views or np.mean(theirs) >= _UNCONFIRMED * np.mean(usual):
            return None
        cause = (
            f"these look like a detector's raw boxes: {share:.0%} have a low score, and other "
            "cameras seldom confirm those, so the clusters count more people than there are"
        )
        fix = "use sgccca track, which tells false boxes from people, or give --min-score"
        return Problem(None, "raw_boxes", cause, fix)
