"""Which correction of a rig explains its boxes much better.

Every fault proposes corrections for each camera that agrees poorly enough to gain from it. The one
that gains most is adopted, if it convinces, and all is tried again. A sound camera beside a faulty
one agrees poorly too, but no correction of it does as much good.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from sgccca.calibrate.agreement import kappa, standard_errors
from sgccca.calibrate.views import View, spread_instants
from sgccca.check.evidence import Correction, Evidence, Trial
from sgccca.check.faults import FAULTS, Fault
from sgccca.check.findings import ROUGH, Problem, Timing
from sgccca.check.scene import observations
from sgccca.core.floor import find_floor
from sgccca.geometry.projective import ground_homography

MIN_QUALITY = 0.1  # below which a camera is neither confirmed nor put right by a correction
SURE = 3.5  # standard errors
_BOXES = 700  # a camera, on which corrections are judged
_SUSPECTS, _FINALISTS, _MOST_FAULTS = 4, 5, 8
_BEST = 0.9  # the quality of a careful rig
_POOR, _HARMFUL = 0.2, 0.7  # in a quick check: a quality, and a share of the others', to examine
_BROKEN = 1.5  # the factor by which a correction helps, from which answers without it are useless
_OF_THE_TYPICAL = 0.33  # share of the other cameras' quality that a correction must reach


class _Hypothesis(NamedTuple):
    fault: Fault
    corrections: tuple[Correction, ...]


class Diagnosis:
    """Of calibrated cameras that have boxes.

    Args:
        views: The cameras.
        timing: How to name a moment.
        thorough: Whether to examine even cameras that agree well, for what does little harm.
    """

    def __init__(self, views: list[View], timing: Timing, thorough: bool) -> None:
        self.given = self.rig = Evidence(views, spread_instants(views, _BOXES), timing)
        self.problems: dict[str | None, Problem] = {}
        self.slight: list[Problem] = []  # those that leave the rig usable
        self.rough: dict[str, Correction] = {}
        self._thorough, self._cleared = thorough, set[str]()
        while best := self._certain() or self._likeliest():
            self._adopt(best)
        # Moving the rough ones has only served to keep them from being blamed for something else.
        if self.rough:
            self.rig = self.rig.corrected(self.given.views[name] for name in self.rough)

    def _open(self) -> list[View]:
        done = self.problems.keys() | self.rough.keys()
        return [] if None in done else [v for k, v in self.rig.views.items() if k not in done]

    def _certain(self) -> _Hypothesis | None:
        for fault in (fault for fault in FAULTS if not fault.factor):
            if found := [c for view in self._open() for c in self._proposals(fault, view)]:
                return _Hypothesis(fault, sum(found, ()))
        return None

    def _likeliest(self) -> _Hypothesis | None:
        """Among the worst cameras; if none of them has a fault, among the next worst."""
        rig = self.rig
        worst = {view.name: self._worst_quality(view.name) for view in self._open()}
        while len(self.problems) < _MOST_FAULTS and len(rig.views) > 1:
            suspects = sorted(worst.keys() - self._cleared, key=lambda k: (worst[k], k))[:_SUSPECTS]
            best, most, hypotheses = None, 0.0, []
            for fault in FAULTS:
                tried = [name for name in suspects if self._could_gain(fault, worst[name])]
                found = [
                    c
                    for k in tried
                    for c in self._screened([*self._proposals(fault, rig.views[k])])
                ]
                if not (fault.relative or self._cleared or self.problems):
                    found += self._screened(self._for_all(fault))
                hypotheses += [_Hypothesis(fault, each) for each in found]
            for hypothesis in hypotheses:
                trial = rig.trial(hypothesis.corrections)
                gain = hypothesis.corrections[0].prior * trial.gain
                if gain > most and self._convinces(hypothesis, trial):
                    best, most = hypothesis, gain
            if best or not hypotheses:
                return best
            self._cleared.update(suspects)
        return None

    def _worst_quality(self, name: str) -> float:
        period = self.rig.worst_period(name)
        return period.quality if period else self.rig.quality[name]

    def _could_gain(self, fault: Fault, quality: float, shared: bool = False) -> bool:
        """A slight fault may hide in a fair rig. A gross one leaves it far below the others."""
        best, slight = max(self.rig.quality.values()), fault.factor < 2
        harmful = quality < max(_POOR, _HARMFUL * np.quantile([*self.rig.quality.values()], 0.7))
        wanted = self._thorough or harmful or (slight and not fault.relative)
        reachable = _BEST if slight or shared else max(1.5 * best, 1.5 * _POOR)
        moves = len(self.rig.instants) > 2  # or else chance is unknown
        return bool(fault.factor and moves and wanted and quality * fault.factor < reachable)

    def _proposals(self, fault: Fault, view: View) -> Iterator[tuple[Correction, ...]]:
        first_of_two = len(self.rig.views) == 2 and view.name == next(iter(self.rig.views))
        if not (
            fault.relative and fault.factor and (first_of_two or not self.rig.partners(view.name))
        ):
            for found in fault.propose(view, self.rig):
                yield found if isinstance(found, tuple) else (found,)

    def _for_all(self, fault: Fault) -> list[tuple[Correction, ...]]:
        """One mistake in every camera. The floor is sought anew, since it was found under it."""
        median = float(np.median([*self.rig.quality.values()]))
        if not self._could_gain(fault, median, shared=True):
            return []
        by_fix = defaultdict(list)
        for view in self.rig.views.values():
            for (correction,) in self._proposals(fault, view):
                by_fix[correction.kind, correction.fix.partition(", with")[0]].append(correction)
        found = [tuple(each) for each in by_fix.values() if len(each) > len(self.rig.views) / 2]
        poor = median < _POOR and len(found) <= _FINALISTS
        return [*found, *filter(None, map(self._on_their_floor, found if poor else []))]

    def _on_their_floor(self, corrections: tuple[Correction, ...]) -> tuple[Correction, ...]:
        views = [correction.view for correction in corrections]
        whole = len(views) == len(self.rig.views) and all(v.rig.has_projection[0] for v in views)
        if not (whole and (floor := find_floor(*observations(views, self.rig.instants)))):
            return ()
        moved = floor.projections(np.concatenate([view.rig.projection for view in views]))
        return tuple(
            replace(
                c,
                view=replace(
                    c.view, rig=replace(c.view.rig, projection=p, homography=ground_homography(p))
                ),
            )
            for c, p in zip(corrections, torch.from_numpy(moved)[:, None], strict=True)
        )

    def _screened(self, found: list[tuple[Correction, ...]]) -> list[tuple[Correction, ...]]:
        """The most promising, by a trial on few boxes."""
        if len(found) <= 2 * _FINALISTS:
            return found
        return sorted(found, key=lambda c: -c[0].prior * self.rig.glance(c))[:_FINALISTS]

    def _convinces(self, hypothesis: _Hypothesis, trial: Trial) -> bool:
        """Whether it multiplies the agreement, surely, and brings it near that of the others.

        A modest gain must not make boxes less like people: vague ones suit a noisy rig better.
        """
        new = [correction.view for correction in hypothesis.corrections]
        was = np.concatenate([self.rig.people[view.name].fit for view in new])
        now = np.concatenate([view.people(self.rig.instants).fit for view in new])
        typical = self.rig.typical([view.name for view in new])
        return bool(
            trial.after.sum() > hypothesis.fault.factor * trial.before.sum()
            and standard_errors(trial.after - trial.before, trial.room) > SURE
            and kappa(trial.after, trial.room) > max(_OF_THE_TYPICAL * typical, MIN_QUALITY)
            and (now.mean() > 0.9 * was.mean() or trial.after.sum() > 3 * trial.before.sum())
        )

    def _adopt(self, hypothesis: _Hypothesis) -> None:
        fault, corrections = hypothesis
        names, known = [c.view.name for c in corrections], set(self.problems)
        before, self.rig = self.rig, self.rig.corrected(c.view for c in corrections)
        if len(corrections) > 2 and fault.factor:  # a few may have been right as they were
            undone = [replace(c, view=before.views[c.view.name]) for c in corrections]
            right = {
                c.view.name: c.view
                for c in undone
                if self._convinces(_Hypothesis(fault, (c,)), self.rig.trial([c]))
            }
            if 0 < len(right) < len(corrections):
                corrections = tuple(c for c in corrections if c.view.name not in right)
                self.rig = self.rig.corrected(right.values())
        if len(corrections) == len(self.rig.views) > 1 and not fault.relative:
            self.problems[None], corrections = corrections[0].problem.shared(), ()
        for correction in corrections:
            problem = correction.problem
            if (
                fault.relative
                and fault.factor
                and len(corrections) == 1
                and len(self.rig.views) == 2
            ):
                cause = f"{problem.cause} (of two cameras, the first is taken to be right)"
                problem = replace(problem, cause=cause)
            if problem.kind == ROUGH:
                self.rough[correction.view.name] = correction
            else:
                self.problems[correction.view.name] = problem
        # Over the whole recording: where feet are hidden, some part of it can always be improved.
        was, now = (sum(rig.quality[name] for name in names) for rig in (before, self.rig))
        if fault.factor and now * hypothesis.corrections[0].prior < _BROKEN * was:
            self.slight += [self.problems[name] for name in self.problems.keys() - known]
