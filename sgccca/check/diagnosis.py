"""Which camera is at fault: the one for which undoing one fault makes the others agree with it.

A sound camera beside a faulty one disagrees too, but no correction of it does as much good.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np

from sgccca.check import faults
from sgccca.check.agreement import BOXES, FAIR, Agreement, RigAgreement, agreement, partners_of
from sgccca.check.alignment import ROUGH, frame_corrections
from sgccca.check.findings import CameraStatus, Findings, Problem
from sgccca.check.lags import far_lag, lag_correction, near_lag
from sgccca.check.views import Correction, View, views_of
from sgccca.core.recording import Recording
from sgccca.errors import warn
from sgccca.utils.arrays import thinned

_Hypothesis = list[Correction]  # of cameras that stand or fall together

_QUICK_FRAMES = 400
_MAX_QUICK_CAMERAS = 20  # compared, at about 0.1 s each; in a larger rig, each is judged by itself
_SCREENING_BOXES, _FINALISTS = 150, 6
_SUSPECTS = 4  # examined together
_ROUNDS, _QUICK_ROUNDS = 6, 2
_OFTEN_LEGLESS, _OFTEN_OUTSIDE = 0.25, 0.05  # shares of boxes
_MIN_EVIDENCE = 5  # independent boxes
_MIN_QUALITY = 0.15  # below which no correction has put a camera right


def check(recording: Recording, *, timed: bool = False) -> Findings:
    """Name each faulty camera, with the likely cause and the fix. Identities are never read.

    A camera that agrees poorly with the others is tried with each known fault undone. It is blamed
    if that doubles its agreement above chance, by five standard errors, and brings it near theirs.

    Args:
        recording: The boxes and the rig.
        timed: Whether the frames were made from a column of times, which changes a fix.

    >>> from sgccca.simulate import simulate
    >>> check(simulate(0, 40, "mild", cameras=2)).problems
    []
    """
    views, problems = views_of(recording), []
    counts = np.bincount(recording.table["camera"].to_numpy(np.int64), minlength=len(views))
    cameras = {view.name: CameraStatus(n) for view, n in zip(views, counts.tolist(), strict=True)}
    judged = _judgeable(views)
    diagnosis = Diagnosis(judged, thorough=True, timed=timed) if judged else None
    for view in views:
        if not np.isfinite(view.homography).all():
            fix = "give it a homography, or K, R and t, or run sgccca calibrate"
            problems.append(view.problem("uncalibrated", "it has no calibration", fix))
        elif diagnosis and len(view):
            cameras[view.name] = diagnosis.status(view.name, cameras[view.name].boxes)
            if (problem := diagnosis.problems.get(view.name)) and problem.kind != ROUGH:
                problems.append(problem)
    return Findings(cameras, problems)


def warn_of_faults(recording: Recording) -> None:
    """The quick part of `check`, which searches for no lag and no ground frame, as warnings."""
    views = _judgeable(views_of(recording.at_frames(thinned(recording.frames, _QUICK_FRAMES))))
    problems: Iterable[Problem | None]
    if 0 < len(views) <= _MAX_QUICK_CAMERAS:
        problems = Diagnosis(views, thorough=False, timed=False).problems.values()
    else:
        problems = map(_problem_alone, views)
    for problem in filter(None, problems):
        if problem.kind in ("no_agreement", "no_overlap"):
            cause = "its people do not appear where the other cameras see people"
            warn(f'camera "{problem.camera}": {cause}; sgccca check looks for the cause')
        else:
            warn(f"{problem}; sgccca check looks further")


def _judgeable(views: list[View]) -> list[View]:
    return [view for view in views if np.isfinite(view.homography).all() and len(view)]


def _problem_alone(view: View) -> Problem | None:
    corners = faults.corners_as_size(view)
    return corners.problem if corners else faults.single_view_problem(view)


class Diagnosis:
    """Of calibrated cameras that have boxes. Without `thorough`, only the quick corrections."""

    def __init__(self, views: list[View], thorough: bool, timed: bool) -> None:
        self._thorough, self._timed, self._rig = thorough, timed, RigAgreement(views)
        self.problems: dict[str, Problem] = {}
        # A faulty camera's stays as it was before its correction.
        self.agreements = {view.name: self._rig.overall(view.name) for view in views}

        if evident := list(filter(None, map(faults.corners_as_size, views))):
            self._adopt(evident)
        if len(views) > 1:
            self._correct_suspects()
        self._describe_the_rest()
        while thorough and (correction := self._slight_lag()):
            self._adopt([correction])

    def status(self, name: str, boxes: int) -> CameraStatus:
        found, problem = self.agreements[name], self.problems.get(name)
        quality = round(float(np.clip(found.quality, 0, 1)), 3) if found.shared else None
        if problem and problem.kind == ROUGH:
            return CameraStatus(boxes, quality, True, advice=f"{problem.cause}; {problem.fix}")
        return CameraStatus(boxes, quality, confirmed=found.significant and not problem)

    def _correct_suspects(self) -> None:
        cleared = {name for name, count in self._rig.independent.items() if count < _MIN_EVIDENCE}
        for _ in range(_ROUNDS if self._thorough else _QUICK_ROUNDS):
            suspects = [name for name in self._suspects() if name not in cleared][:_SUSPECTS]
            if hypothesis := self._best(list(self._hypotheses(suspects))):
                self._adopt(hypothesis)
            else:
                cleared.update(suspects)

    def _suspects(self) -> list[str]:
        """The cameras that do worse than the best, the worst first."""
        good = [pair.quality for pair in self._rig.pairs.values() if pair.significant] or [0]
        bar = max(FAIR, 0.65 * np.quantile(good, 0.8)) * (1 if self._thorough else 0.6)
        unblamed = [name for name in self.agreements if name not in self.problems]
        return sorted((name for name in unblamed if self._quality(name) < bar), key=self._quality)

    def _quality(self, name: str) -> float:
        found, sample = self.agreements[name], self._rig.samples[name]
        return found.quality if found.significant and sample.outside < _OFTEN_OUTSIDE else 0

    def _hypotheses(self, suspects: list[str]) -> Iterator[_Hypothesis]:
        rig, views = self._rig, [self._rig.views[name] for name in suspects]
        groups = [[view] for view in views]
        if suspects and not self.problems and rig.typical_quality() <= FAIR:
            groups.append(list(rig.views.values()))  # one mistake is often made for all cameras
        for group in groups:
            for fault in faults.candidate_faults(group[0].size, self._thorough):
                if len(corrections := list(filter(None, map(fault, group)))) == len(group):
                    yield corrections
        for first, second in combinations(views, 2):
            yield [faults.swapped(first, second), faults.swapped(second, first)]
        for name in filter(self._may_be_blamed, suspects if self._thorough else []):
            view, partners = rig.views[name], partners_of(name, rig.views)
            if partners and (lag := far_lag(view, partners)):
                yield [lag_correction(view, lag, self._timed)]
            partners, typical = partners_of(name, rig.samples), rig.typical_quality([name])
            yield from ([c] for c in frame_corrections(view, rig.samples[name], partners, typical))

    def _best(self, hypotheses: list[_Hypothesis]) -> _Hypothesis | None:
        """The convincing one that gains most. All are screened on few boxes first."""

        def gain(hypothesis: _Hypothesis, after: list[Agreement]) -> float:
            before = [self.agreements[c.view.name].excess for c in hypothesis[: len(after)]]
            return hypothesis[0].prior * sum(a.excess for a in after) - sum(before)

        hypotheses.sort(key=lambda h: -gain(h, self._after(h, _SCREENING_BOXES)))
        finalists = [(h, self._after(h, BOXES)) for h in hypotheses[:_FINALISTS]]
        convincing = [finalist for finalist in finalists if self._convinces(*finalist)]
        return max(convincing, key=lambda finalist: gain(*finalist))[0] if convincing else None

    def _after(self, hypothesis: _Hypothesis, boxes: int) -> list[Agreement]:
        """How the first few corrected cameras would agree with the others."""
        corrected = {c.view.name: self._rig.sample(c.view) for c in hypothesis}
        rig, after = self._rig.samples | corrected, []
        for name in list(corrected)[:_SUSPECTS]:
            probe = corrected[name].sample(boxes)
            alike = [p for p in partners_of(name, rig) if 0.65 < probe.height / p.height < 1.5]
            after.append(agreement(probe, alike, boxes, self._rig.independent[name]))
        return after

    def _convinces(self, hypothesis: _Hypothesis, after: list[Agreement]) -> bool:
        views = [correction.view for correction in hypothesis]
        typical = self._rig.typical_quality(view.name for view in views)
        for view, now in zip(views, after, strict=False):
            was = max(self.agreements[view.name].excess, 0)
            # Boxes that return into the picture are evidence in themselves.
            evident = self._rig.samples[view.name].outside > _OFTEN_OUTSIDE and view.outside < 0.005
            # Hidden feet put everybody too far away, which a false correction can partly undo.
            gain = 3 * was if view.legless.mean() > _OFTEN_LEGLESS else was
            enough = was + (2 * now.error if evident else max(gain, 5 * now.error))
            if now.excess <= enough or now.quality <= max(0.7 * typical, _MIN_QUALITY):
                return False
        return True

    def _describe_the_rest(self) -> None:
        """The suspects that no correction has helped."""
        rig, explained = self._rig, set(self.problems)
        for name in self._suspects():
            sample, independent = rig.samples[name], rig.independent[name]
            partners = partners_of(name, rig.samples)
            sound = [p for p in partners if p.name in explained or p.name not in self.problems]
            confirmed = rig.confirming(name) and not sample.outside
            problem = None if confirmed else faults.single_view_problem(sample)
            if not problem and partners and len(sound) == len(partners):
                problem = faults.no_overlap(sample, partners, independent)
            if not problem and sound:
                typical = rig.typical_quality([name])
                problem = faults.no_agreement(sample, sound, independent, typical)
            if problem:
                self.problems[name] = problem

    def _slight_lag(self) -> Correction | None:
        """Of the camera whose lag costs the most: it makes the others seem a little out too."""
        rig, lags, costs = self._rig, {}, {}
        for name, view in rig.views.items():
            linked = sorted(rig.confirming(name), key=lambda other: -rig.pairs[name, other].excess)
            if linked and name not in self.problems and self._may_be_blamed(name):
                partners = [rig.views[other] for other in linked[:4]]
                lags[name], costs[name] = near_lag(view, partners, rig.independent[name])
        if not any(lags.values()):
            return None
        name = max(costs, key=lambda name: costs[name])
        return lag_correction(rig.views[name], lags[name], self._timed)

    def _adopt(self, hypothesis: _Hypothesis) -> None:
        exact = [self._exact_lag(c) if c.problem.kind == "time_offset" else c for c in hypothesis]
        for problem in (correction.problem for correction in exact):
            if problem.kind in ("time_offset", "ground_frame") and len(self._rig.views) == 2:
                cause = f"{problem.cause} (of two cameras, the first is taken to be right)"
                problem = replace(problem, cause=cause)
            self.problems[problem.camera] = problem
        self._rig.update(correction.view for correction in exact)
        sound = [name for name in self.agreements if name not in self.problems]
        self.agreements |= {name: self._rig.overall(name) for name in sound}

    def _exact_lag(self, rough: Correction) -> Correction:
        rig, name = self._rig, rough.view.name
        rest, _ = near_lag(rough.view, partners_of(name, rig.views), rig.independent[name], 0)
        return lag_correction(rig.views[name], rough.problem.details["frames"] + rest, self._timed)

    def _may_be_blamed(self, name: str) -> bool:
        """For a clock or a ground frame: between two cameras, the first sets both."""
        return len(self._rig.views) > 2 or name != next(iter(self._rig.views))
