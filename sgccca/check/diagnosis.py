"""Blame by repair: a camera is faulty if undoing one fault makes the others agree with it.

A sound camera beside a faulty one disagrees too, but no repair of it does as much good.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np

from sgccca.check import symptoms
from sgccca.check.agreement import Agreement, agreement, partners_of
from sgccca.check.findings import Problem
from sgccca.check.ground_frame import other_frames
from sgccca.check.lags import far_lag, in_step, near_lag
from sgccca.check.slips import Mend, corners, slips, swapped
from sgccca.check.survey import BOXES, FAIR, Survey
from sgccca.check.views import View

_Repair = list[Mend]  # of cameras that stand or fall together

_SCREENING_BOXES = 150
_FINALISTS = 6
_SUSPECTS = 4  # examined together
_ROUNDS, _QUICK_ROUNDS = 6, 2
_OFTEN_SQUAT, _OFTEN_OUTSIDE = 0.25, 0.05  # shares of boxes
_LEAST_EVIDENCE = 5  # independent boxes
_POOREST = 0.15  # the quality below which no repair has put a camera right


class Diagnosis:
    """Of calibrated cameras that have boxes. Without `thorough`, only the quick repairs."""

    def __init__(self, views: list[View], thorough: bool, timed: bool) -> None:
        self._thorough, self._timed = thorough, timed
        self._survey = Survey(views)
        self.problems: dict[str, Problem] = {}
        # A faulty camera's stays as it was before its repair.
        self.agreements = {view.name: self._survey.overall(view.name) for view in views}

        if plain := [mend for view in views if (mend := corners(view))]:
            self._adopt(plain)
        if len(views) > 1:
            self._repair_suspects()
        self._describe_the_rest()
        while thorough and (mend := self._slight_lag()):
            self._adopt([mend])

    def _repair_suspects(self) -> None:
        independent = self._survey.independent
        cleared = {name for name, count in independent.items() if count < _LEAST_EVIDENCE}
        for _ in range(_ROUNDS if self._thorough else _QUICK_ROUNDS):
            suspects = [name for name in self._suspects() if name not in cleared][:_SUSPECTS]
            if repair := self._best(list(self._repairs(suspects))):
                self._adopt(repair)
            else:
                cleared.update(suspects)

    def _suspects(self) -> list[str]:
        """The cameras that do worse than the best, the worst first."""
        good = [pair.quality for pair in self._survey.pairs.values() if pair.significant] or [0]
        bar = max(FAIR, 0.65 * np.quantile(good, 0.8)) * (1 if self._thorough else 0.6)
        merit = {name: self._merit(name) for name in self.agreements if name not in self.problems}
        return sorted((name for name in merit if merit[name] < bar), key=lambda name: merit[name])

    def _merit(self, name: str) -> float:
        found, sample = self.agreements[name], self._survey.samples[name]
        return found.quality if found.significant and sample.outside < _OFTEN_OUTSIDE else 0

    def _repairs(self, suspects: list[str]) -> Iterator[_Repair]:
        views = self._survey.views
        groups = [[views[name]] for name in suspects]
        if suspects and not self.problems and self._survey.usual_quality() <= FAIR:
            groups.append(list(views.values()))  # one slip is often made for all cameras
        for group in groups:
            for slip in slips(group[0].size, self._thorough):
                if len(mends := [mend for view in group if (mend := slip(view))]) == len(group):
                    yield mends
        for first, second in combinations((views[name] for name in suspects), 2):
            yield [swapped(first, second), swapped(second, first)]
        if self._thorough:
            for name in suspects:
                yield from ([mend] for mend in self._in_other_times_and_places(name))

    def _in_other_times_and_places(self, name: str) -> Iterator[Mend]:
        survey = self._survey
        view, partners = survey.views[name], partners_of(name, survey.views)
        if partners and self._may_be_blamed(name):
            if lag := far_lag(view, partners):
                yield in_step(view, lag, self._timed)
            sample, sampled_partners = survey.samples[name], partners_of(name, survey.samples)
            yield from other_frames(view, sample, sampled_partners, survey.usual_quality([name]))

    def _best(self, repairs: list[_Repair]) -> _Repair | None:
        def gain(repair: _Repair, after: list[Agreement]) -> float:
            before = [self.agreements[mend.view.name].excess for mend in repair[: len(after)]]
            return repair[0].prior * sum(a.excess for a in after) - sum(before)

        repairs.sort(key=lambda repair: -gain(repair, self._after(repair, _SCREENING_BOXES)))
        finalists = [(repair, self._after(repair, BOXES)) for repair in repairs[:_FINALISTS]]
        convincing = [finalist for finalist in finalists if self._convinces(*finalist)]
        return max(convincing, key=lambda finalist: gain(*finalist))[0] if convincing else None

    def _after(self, repair: _Repair, boxes: int) -> list[Agreement]:
        """How the first few mended cameras would agree with the others."""
        mended = {mend.view.name: self._survey.sample(mend.view) for mend in repair}
        rig, after = self._survey.samples | mended, []
        for name in list(mended)[:_SUSPECTS]:
            probe = mended[name].sample(boxes)
            alike = [p for p in partners_of(name, rig) if 0.65 < probe.height / p.height < 1.5]
            after.append(agreement(probe, alike, boxes, self._survey.independent[name]))
        return after

    def _convinces(self, repair: _Repair, after: list[Agreement]) -> bool:
        usual = self._survey.usual_quality(mend.view.name for mend in repair)
        for mend, now in zip(repair, after, strict=False):
            was = max(self.agreements[mend.view.name].excess, 0)
            # Boxes that return into the picture are evidence in themselves.
            was_outside = self._survey.samples[mend.view.name].outside > _OFTEN_OUTSIDE
            evident = was_outside and mend.view.outside < 0.005
            # Hidden feet put everybody too far away, which a false repair can partly undo.
            gain = 3 * was if mend.view.squat.mean() > _OFTEN_SQUAT else was
            enough = was + (2 * now.error if evident else max(gain, 5 * now.error))
            if now.excess <= enough or now.quality <= max(0.7 * usual, _POOREST):
                return False
        return True

    def _describe_the_rest(self) -> None:
        survey, explained = self._survey, set(self.problems)
        for name in self._suspects():
            sample, independent = survey.samples[name], survey.independent[name]
            partners = partners_of(name, survey.samples)
            sound = [p for p in partners if p.name in explained or p.name not in self.problems]
            vouched = survey.confirming(name) and not sample.outside
            problem = None if vouched else symptoms.own_symptom(sample)
            if not problem and partners and len(sound) == len(partners):
                problem = symptoms.isolation(sample, partners, independent)
            if not problem and sound:
                usual = survey.usual_quality([name])
                problem = symptoms.disagreement(sample, sound, independent, usual)
            if problem:
                self.problems[name] = problem

    def _slight_lag(self) -> Mend | None:
        """Of the camera whose lag costs the most: it makes the others seem a little out too."""
        survey, lags, costs = self._survey, {}, {}
        for name, view in survey.views.items():
            linked = sorted(survey.confirming(name), key=lambda o: -survey.pairs[name, o].excess)
            if linked and name not in self.problems and self._may_be_blamed(name):
                partners = [survey.views[other] for other in linked[:4]]
                lags[name], costs[name] = near_lag(view, partners, survey.independent[name])
        if not any(lags.values()):
            return None
        name = max(costs, key=lambda name: costs[name])
        return in_step(survey.views[name], lags[name], self._timed)

    def _adopt(self, repair: _Repair) -> None:
        mends = [self._to_the_frame(m) if m.problem.kind == "time_offset" else m for m in repair]
        for mend in mends:
            problem = mend.problem
            if problem.kind in ("time_offset", "ground_frame") and len(self._survey.views) == 2:
                cause = f"{problem.cause} (of two cameras, the first is taken to be right)"
                problem = replace(problem, cause=cause)
            self.problems[problem.camera] = problem
        self._survey.update(mend.view for mend in mends)
        sound = [name for name in self.agreements if name not in self.problems]
        self.agreements |= {name: self._survey.overall(name) for name in sound}

    def _to_the_frame(self, mend: Mend) -> Mend:
        """A lag that is nearly right, made exact."""
        survey, name = self._survey, mend.view.name
        partners = partners_of(name, survey.views)
        rest, _ = near_lag(mend.view, partners, survey.independent[name], least_gain=0)
        return in_step(survey.views[name], mend.problem.details["frames"] + rest, self._timed)

    def _may_be_blamed(self, name: str) -> bool:
        """For a clock or a ground frame: between two cameras, the first sets both."""
        names = list(self._survey.views)
        return len(names) > 2 or name != names[0]
