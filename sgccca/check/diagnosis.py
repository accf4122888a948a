"""Blame by repair: a camera is faulty if undoing one fault makes the others agree with it.

A sound camera beside a faulty one disagrees too, but no repair of it does as much good.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np

from sgccca.check import symptoms
from sgccca.check.agreement import Agreement, agreement, independent_boxes, partners_of
from sgccca.check.findings import Problem
from sgccca.check.ground_frame import other_frames
from sgccca.check.slips import Mend, corners, slips, swapped
from sgccca.check.timing import far_lag, in_step, near_lag
from sgccca.check.views import View

Repair = list[Mend]  # of cameras that stand or fall together

_FRAMES = 500
_BOXES = 600  # of one camera, for a verdict
_SCREENING_BOXES = 150
_FINALISTS = 6
_SUSPECTS = 4  # examined together
_ROUNDS = 6
_OFTEN = 0.25  # share of boxes
_LEAST_EVIDENCE = 5  # independent boxes
_POOREST = 0.15  # the quality below which no repair has put a camera right
_FAIR = 0.3  # the quality to expect of a rig in which no other pair of cameras shows what is usual


class Diagnosis:
    """Of calibrated cameras that have boxes. Without `thorough`, only the quick repairs."""

    def __init__(self, views: list[View], thorough: bool, timed: bool) -> None:
        self.problems: dict[str, Problem] = {}
        self.standing: dict[str, Agreement] = {}  # a faulty camera's is from before its repair
        self._thorough, self._timed = thorough, timed
        self._views = {view.name: view for view in views}
        frames = np.unique(np.concatenate([view.frames for view in views]))
        self._frames = frames[:: len(frames) // _FRAMES + 1]
        self._samples = {view.name: self._sample(view) for view in views}
        self._independent: dict[str, float] = {}

        self._measure()
        if plain := [mend for view in views if (mend := corners(view))]:
            self._adopt(plain)
        if len(views) > 1:
            self._repair_suspects()
        self._describe_the_rest()
        while thorough and (mend := self._slight_lag()):
            self._adopt([mend])

    def _repair_suspects(self) -> None:
        cleared = {name for name, count in self._independent.items() if count < _LEAST_EVIDENCE}
        for _ in range(_ROUNDS if self._thorough else 2):
            suspects = [name for name in self._suspects() if name not in cleared][:_SUSPECTS]
            if repair := self._best(list(self._repairs(suspects))):
                self._adopt(repair)
            elif suspects:
                cleared.update(suspects)

    def _suspects(self) -> list[str]:
        """The cameras that do worse than the best, the worst first."""
        good = [pair.quality for pair in self._pairs.values() if pair.significant] or [0]
        bar = max(_FAIR, 0.65 * np.quantile(good, 0.8)) * (1 if self._thorough else 0.6)
        doubt = {
            name: standing.quality * standing.significant * (self._samples[name].beyond < 0.05)
            for name, standing in self.standing.items()
            if name not in self.problems
        }
        return sorted((name for name in doubt if doubt[name] < bar), key=lambda name: doubt[name])

    def _repairs(self, suspects: list[str]) -> Iterator[Repair]:
        groups = [[self._views[name]] for name in suspects]
        if suspects and not self.problems and self._usual([]) <= _FAIR:
            groups.append(list(self._views.values()))  # one slip is often made for all cameras
        for group in groups:
            for slip in slips(group[0].size, self._thorough):
                if len(mends := [mend for view in group if (mend := slip(view))]) == len(group):
                    yield mends
        for first, second in combinations((self._views[name] for name in suspects), 2):
            yield [swapped(first, second), swapped(second, first)]
        for name in suspects if self._thorough else []:
            view, partners = self._views[name], self._partners(name, self._views)
            if partners and self._may_be_blamed(name):
                if lag := far_lag(view, partners):
                    yield [in_step(view, lag, self._timed)]
                sample, thinned = self._samples[name], self._partners(name, self._samples)
                for mend in other_frames(view, sample, thinned, self._usual([name])):
                    yield [mend]

    def _best(self, repairs: list[Repair]) -> Repair | None:
        def gain(repair: Repair, after: list[Agreement]) -> float:
            before = [self.standing[mend.view.name].excess for mend in repair[: len(after)]]
            return repair[0].prior * sum(a.excess for a in after) - sum(before)

        repairs.sort(key=lambda repair: -gain(repair, self._after(repair, _SCREENING_BOXES)))
        finalists = [(repair, self._after(repair, _BOXES)) for repair in repairs[:_FINALISTS]]
        convincing = [finalist for finalist in finalists if self._convinces(*finalist)]
        return max(convincing, key=lambda finalist: gain(*finalist))[0] if convincing else None

    def _after(self, repair: Repair, boxes: int) -> list[Agreement]:
        """How the first few mended cameras would stand."""
        mended = {mend.view.name: self._sample(mend.view) for mend in repair}
        rig, after = self._samples | mended, []
        for name in list(mended)[:_SUSPECTS]:
            probe = mended[name].sample(boxes)
            alike = [p for p in self._partners(name, rig) if 0.65 < probe.height / p.height < 1.5]
            after.append(agreement(probe, alike, boxes, self._independent[name]))
        return after

    def _convinces(self, repair: Repair, after: list[Agreement]) -> bool:
        names = [mend.view.name for mend in repair]
        for mend, now in zip(repair, after, strict=False):
            was = max(self.standing[mend.view.name].excess, 0)
            # Boxes that return into the picture are evidence in themselves.
            evident = self._samples[mend.view.name].beyond > 0.05 and mend.view.beyond < 0.005
            # Hidden feet put everybody too far away, which a false repair can partly undo.
            gain = 3 * was if mend.view.squat.mean() > _OFTEN else was
            enough = was + (2 * now.error if evident else max(gain, 5 * now.error))
            if now.excess <= enough or now.quality <= max(0.7 * self._usual(names), _POOREST):
                return False
        return True

    def _describe_the_rest(self) -> None:
        explained = set(self.problems)
        for name in self._suspects():
            sample, independent = self._samples[name], self._independent[name]
            partners = self._partners(name, self._samples)
            sound = [p for p in partners if p.name in explained or p.name not in self.problems]
            vouched = self._confirmed(name) and not sample.beyond
            problem = None if vouched else symptoms.own_symptom(sample)
            if not problem and partners and len(sound) == len(partners):
                problem = symptoms.isolation(sample, partners, independent)
            if not problem and sound:
                problem = symptoms.disagreement(sample, sound, independent, self._usual([name]))
            if problem:
                self.problems[name] = problem

    def _slight_lag(self) -> Mend | None:
        """Of the camera whose lag costs the most: it makes the others seem a little out too."""
        lags = {}
        for name, view in self._views.items():
            linked = sorted(self._confirmed(name), key=lambda o: -self._pairs[name, o].excess)
            if linked and name not in self.problems and self._may_be_blamed(name):
                partners = [self._views[other] for other in linked[:4]]
                lags[name] = near_lag(view, partners, self._independent[name])
        name = max(lags, key=lambda name: lags[name][1], default="")
        if not lags or not lags[name][0]:
            return None
        return in_step(self._views[name], lags[name][0], self._timed)

    def _adopt(self, repair: Repair) -> None:
        for mend in repair:
            name, problem = mend.view.name, mend.problem
            if problem.kind == "time_offset":
                partners = self._partners(name, self._views)
                rest, _ = near_lag(mend.view, partners, self._independent[name], least_gain=0)
                mend = in_step(self._views[name], problem.details["frames"] + rest, self._timed)
                problem = mend.problem
            if problem.kind in ("time_offset", "ground_frame") and len(self._views) == 2:
                cause = f"{problem.cause} (of two cameras, the first is taken to be right)"
                problem = replace(problem, cause=cause)
            self.problems[name] = problem
            self._views[name], self._samples[name] = mend.view, self._sample(mend.view)
            del self._independent[name]
        self._measure()

    def _measure(self) -> None:
        self._pairs: dict[tuple[str, str], Agreement] = {}
        for name, sample in self._samples.items():
            if name not in self._independent:
                self._independent[name] = independent_boxes(self._views[name])
            partners, independent = self._partners(name, self._samples), self._independent[name]
            partners = partners if independent > 1 else []  # chance cannot be measured
            if name not in self.problems:
                self.standing[name] = agreement(sample, partners, _BOXES, independent)
            for partner in partners:
                self._pairs[name, partner.name] = agreement(sample, [partner], _BOXES, independent)

    def _confirmed(self, name: str) -> list[str]:
        """The cameras that agree with this one beyond doubt."""
        return [b for (a, b), pair in self._pairs.items() if a == name and pair.significant]

    def _usual(self, without: list[str]) -> float:
        """The quality of the pairs that agree, among the other cameras."""
        qualities = [
            pair.quality
            for names, pair in self._pairs.items()
            if pair.significant and not set(names) & set(without)
        ]
        return float(np.median(qualities)) if qualities else _FAIR

    def _may_be_blamed(self, name: str) -> bool:
        """For a clock or a ground frame: between two cameras, the first sets both."""
        return len(self._views) > 2 or name != next(iter(self._views))

    def _partners(self, name: str, rig: dict[str, View]) -> list[View]:
        return partners_of(rig[name], [view for view in rig.values() if view.name != name])

    def _sample(self, view: View) -> View:
        sample = view.at_frames(self._frames)
        return sample if len(sample) else view.sample(_BOXES)
