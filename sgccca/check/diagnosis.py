"""Which camera is at fault: the one for which undoing one fault makes the others agree with it.

A sound camera beside a faulty one disagrees too, but no correction of it does as much good.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np

from sgccca.check import changes, disagreement, faults, lags
from sgccca.check.agreement import (
    BOXES,
    FAIR,
    LOOSE,
    TIGHT,
    TOLERANCE,
    Agreement,
    RigAgreement,
    agreement,
    degraded_by_hidden_feet,
    quick_excess,
)
from sgccca.check.alignment import ROUGH, frame_corrections
from sgccca.check.conventions import alike, shared_convention
from sgccca.check.disagreement import PLENTY
from sgccca.check.findings import CameraStatus, Problem, Timing
from sgccca.check.roughness import Warped, refining_advice
from sgccca.check.views import Correction, View

_Hypothesis = list[Correction]  # of cameras that stand or fall together

_SCREENING_BOXES, _FINALISTS = 100, 6
_SUSPECTS, _ROUNDS = 4, 6  # examined together, and how often
_PARTNERS = 4  # of a camera, for its clock
_OFTEN_LEGLESS, _OFTEN_OUTSIDE = 0.25, 0.05  # shares of boxes
_MIN_EVIDENCE = 5  # independent boxes, to try corrections
_MIN_QUALITY = 0.15  # below which a camera is neither confirmed nor put right by a correction
_POOR, _GOOD = 0.27, 0.75  # a quality that calls for a closer look, and that of a careful rig
_OF_THE_BEST = 0.65  # share of the best cameras' quality: the bar below which one is a suspect
_HARMFUL = 0.6  # share of the bar below which a camera does real harm
_UNLINKED = 0.23  # share of the bar below which two cameras do not count as linked
_OF_THE_TYPICAL = 0.7  # share of the other cameras' quality that a correction must reach
_PART_FACTOR, _PART_ERRORS = 1.7, 3.5  # by which a correction must improve the part that it changes
_RELATIVE = ("time_offset", "time_slip", "frame_rate", "ground_frame", "camera_moved")
_UNEXPLAINED = ("no_agreement", "no_overlap", "above_horizon")


class Diagnosis:
    """Of calibrated cameras that have boxes.

    Args:
        views: The cameras.
        timing: How to name a moment.
        thorough: Whether to search even a rig that agrees well, for what does little harm.
    """

    def __init__(self, views: list[View], timing: Timing, thorough: bool) -> None:
        self._timing, self.rig = timing, RigAgreement(views)
        self.problems: dict[str | None, Problem] = {}
        self.advice: Problem | None = None
        self._rough: dict[str, Problem] = {}
        self._unshifted: list[View] = []  # those cameras as they were given
        self._as_given = dict(self.rig.overall)  # a faulty camera's is that before its correction

        # Each pass needs the faults of those before it undone: gross ones hide slight ones.
        self._adopt(list(filter(None, map(faults.evident_fault, views))))
        if len(views) > 1:
            self._adopt(shared_convention(self.rig))
        self._merge_what_all_share()
        self._correct_restarts()
        if len(views) > 1 and (thorough or self._looks_faulty()):
            self._correct_suspects()
            self._look_past_rough_calibration()
            self._compare_groups()
            self._correct_slight_lags(list(self.rig.views) if thorough else self._to_examine())
            self._describe_lapses()
        self._describe_the_rest()

    def status(self, name: str, boxes: int) -> CameraStatus:
        found, rough = self._as_given[name], self._rough.get(name)
        quality = round(float(np.clip(found.quality, 0, 1)), 3) if found.shared else None
        now = self.rig.overall[name]
        agrees = (now.significant or name in self._rough) and now.quality > _MIN_QUALITY
        confirmed = agrees and not {name, None} & self.problems.keys()
        advice = f"{rough.cause}; {rough.fix}" if rough else None
        return CameraStatus(boxes, quality, confirmed, advice)

    def _looks_faulty(self) -> bool:
        """Whether a fault may be there that does real harm."""
        rig = self.rig
        names = [name for name in rig.views if rig.independent(name) >= _MIN_EVIDENCE]
        legless = degraded_by_hidden_feet(list(rig.samples.values()), rig.typical_quality())
        bar = max(_HARMFUL * self._bar(), 0 if legless else _POOR)
        poor = any(self._quality(name) < bar for name in names)
        harmful = any(lapse and lapse.harmful for lapse in map(self._lapse, names))
        return poor or harmful or bool(self._split_off())

    def _correct_restarts(self) -> None:
        rig = self.rig
        for name, view in list(rig.views.items()):
            partners, memory = rig.overlapping(name, _PARTNERS), rig.memory[name]
            if not (partners and memory):
                continue
            if found := lags.restart(view, partners, memory, self._timing):
                self._adopt([found])

    def _correct_suspects(self) -> None:
        rig = self.rig
        cleared = {name for name in rig.views if rig.independent(name) < _MIN_EVIDENCE}
        for _ in range(_ROUNDS):
            examined = [name for name in self._to_examine() if name not in cleared][:_SUSPECTS]
            if not examined:
                return
            if hypothesis := self._best(list(self._hypotheses(examined))):
                self._adopt(hypothesis)
            else:
                cleared.update(examined)

    def _bar(self) -> float:
        return max(FAIR, _OF_THE_BEST * float(np.quantile(self.rig.qualities() or [0], 0.8)))

    def _suspects(self) -> list[str]:
        """The cameras that do worse than the best, the worst first."""
        bar, names = self._bar(), filter(self._unblamed, self.rig.views)
        return sorted((name for name in names if self._quality(name) < bar), key=self._quality)

    def _to_examine(self) -> list[str]:
        """The suspects, and then the cameras that do worse for a time."""
        lapsing = [name for name in filter(self._unblamed, self.rig.views) if self._lapse(name)]
        return list(dict.fromkeys(self._suspects() + sorted(lapsing, key=self._quality)))

    def _unblamed(self, name: str) -> bool:
        return name not in self.problems and name not in self._rough

    def _quality(self, name: str) -> float:
        found, sample = self.rig.overall[name], self.rig.samples[name]
        return found.quality if sample.outside < _OFTEN_OUTSIDE else 0

    def _lapse(self, name: str) -> changes.Lapse | None:
        return changes.own_lapse(self.rig, name)

    def _hypotheses(self, suspects: list[str]) -> Iterator[_Hypothesis]:
        rig, poor = self.rig, self._suspects()
        views = [rig.views[name] for name in suspects if name in poor]
        for first, second in combinations(views, 2):
            yield [faults.swapped(first, second), faults.swapped(second, first)]
        for view in views:
            kinds = *faults.gross_faults(), *faults.subtle_faults()
            for fault in (*kinds, *faults.resolution_faults(view.size)):
                if correction := fault(view):
                    yield [correction]
        for name in filter(self._may_be_blamed, suspects):
            if name in poor:
                view, sample = rig.views[name], rig.samples[name]
                typical = rig.typical_quality([name])
                yield from ([c] for c in frame_corrections(view, sample, rig.near(sample), typical))
            yield from ([correction] for correction in self._corrections_in_time(rig.views[name]))

    def _corrections_in_time(self, view: View) -> Iterator[Correction]:
        if partners := self.rig.overlapping(view.name, _PARTNERS):
            clock = lags.far_clock(view, partners, self.rig.memory[view.name] or 1)
            if clock.lag(view.frames).any():
                yield lags.clock_correction(view, clock, self._timing)
            if lapse := self._lapse(view.name):
                yield from changes.knocks(view, partners, lapse, self._timing)

    def _best(self, hypotheses: list[_Hypothesis]) -> _Hypothesis | None:
        """The convincing one that gains most. All are screened on few boxes first."""
        rig = self.rig

        def gain(hypothesis: _Hypothesis, after: float) -> float:
            before = sum(rig.overall[correction.view.name].excess for correction in hypothesis)
            return hypothesis[0].prior * after - before

        def screened(hypothesis: _Hypothesis) -> float:
            probes = self._beside_partners(hypothesis, _SCREENING_BOXES)
            return gain(hypothesis, sum(quick_excess(*probe) for probe in probes))

        best, most = None, -np.inf
        for hypothesis in sorted(hypotheses, key=screened, reverse=True)[:_FINALISTS]:
            after = [
                agreement(probe, partners, BOXES, rig.independent(probe.name))
                for probe, partners in self._beside_partners(hypothesis, BOXES)
            ]
            gained = gain(hypothesis, sum(found.excess for found in after))
            if gained > most and self._convinces(hypothesis, after):
                best, most = hypothesis, gained
        return best

    def _beside_partners(
        self, hypothesis: _Hypothesis, boxes: int
    ) -> Iterator[tuple[View, list[View]]]:
        """A sample of each corrected camera, with the cameras that may confirm it."""
        corrected = {correction.view.name: correction.view for correction in hypothesis}
        for view in corrected.values():
            probe = view.sample(boxes)
            partners = self.rig.near(probe, self.rig.views)
            yield probe, alike(probe, [corrected.get(p.name, p) for p in partners])

    def _convinces(self, hypothesis: _Hypothesis, after: list[Agreement]) -> bool:
        typical = self.rig.typical_quality(correction.view.name for correction in hypothesis)
        for correction, now in zip(hypothesis, after, strict=True):
            view, was = correction.view, self.rig.overall[correction.view.name]
            if now.quality <= max(_OF_THE_TYPICAL * typical, _MIN_QUALITY):
                return False
            if correction.part:
                return now.quality > FAIR and self._mends_its_part(*correction.part)
            # Boxes that return into the picture are evidence in themselves.
            evident = self.rig.samples[view.name].outside > _OFTEN_OUTSIDE and view.outside < 0.005
            better = now.excess > max(was.excess, 0) + 2 * now.error
            if not (better if evident else _doubles(view, was, now)):
                return False
        return True

    def _mends_its_part(self, before: View, after: View) -> bool:
        rig, name = self.rig, before.name
        count = rig.independent(name) * len(before) / len(rig.views[name])
        partners = rig.overlapping(name, _PARTNERS)
        # Only a second partner can tell a small change from a time in which the boxes are poor.
        slacks = (TOLERANCE, TIGHT) if len(partners) > 1 else (TOLERANCE,)
        for slack in slacks if len(before) else ():
            was, now = (agreement(v, partners, BOXES, count, slack) for v in (before, after))
            if now.excess > max(_PART_FACTOR * was.excess, was.excess + _PART_ERRORS * now.error):
                return True
        return False

    def _look_past_rough_calibration(self) -> None:
        """Where even the right clock leaves little agreement, compare after warping the ground."""
        rig = self.rig
        if self._unshifted:  # shifting them has only served to find the others' faults
            rig.update(self._unshifted)
        found = self._warped()
        typical = max([FAIR, *(each.after.quality for each in found)])
        for was in sorted(found, key=lambda each: each.after.quality)[:2]:
            view, partners = rig.views[was.name], rig.overlapping(was.name, 3)
            if not self._may_be_blamed(was.name) or was.after.quality > max(0.5 * typical, FAIR):
                continue
            clock = lags.far_clock(view, partners, rig.memory[was.name] or 1, LOOSE)
            correction = lags.clock_correction(view, clock, self._timing)
            now = Warped(correction.view, partners, rig.independent(was.name)).after
            if clock.prior == 1 and _doubles(view, was.after, now) and now.quality > FAIR:
                self._adopt([correction])
                found = self._warped()
                break
        if not degraded_by_hidden_feet(list(rig.samples.values()), rig.typical_quality()):
            self.advice = refining_advice(found)
        if self.advice and (name := self.advice.camera):
            alone = self._quality(name) < _MIN_QUALITY and rig.typical_quality([name]) > _GOOD
            if alone:  # beside such cameras, that is no agreement
                self.problems[name], self.advice = self.advice, None

    def _warped(self) -> list[Warped]:
        """The cameras that agree worst."""
        rig = self.rig
        usable = (name for name in rig.views if rig.independent(name) >= PLENTY / 2)
        poor = [name for name in usable if self._quality(name) < _POOR or name in self._rough]
        names = [name for name in poor if name not in self.problems and rig.overlapping(name, 1)]
        return [
            Warped(rig.views[name], rig.overlapping(name, 3), rig.independent(name))
            for name in sorted(names, key=self._quality)[: 2 * _SUSPECTS]
        ]

    def _split_off(self) -> list[str]:
        """Cameras that agree among themselves, but not with the rest on ground that they share."""
        main, *others = self.rig.groups(_UNLINKED * self._bar())

        def meets_main(name: str) -> bool:
            pairs = [pair for other, pair in self.rig.pairs[name].items() if other in main]
            return any(pair.evidence > PLENTY and pair.shared > 0.3 for pair in pairs)

        return [name for group in others if len(group) > 1 for name in group if meets_main(name)]

    def _compare_groups(self) -> None:
        """Judge each such camera against the largest group alone."""
        rig = self.rig
        for name in filter(self._unblamed, self._split_off()[:_SUSPECTS]):
            main = rig.groups(_UNLINKED * self._bar())[0]
            views = [view for view in rig.near(rig.samples[name], rig.views) if view.name in main]
            alone = Diagnosis([*views, rig.views[name]], self._timing, thorough=False)
            if problem := alone.problems.get(name):
                self.problems[name] = problem
                rig.update([alone.rig.views[name]])

    def _correct_slight_lags(self, names: list[str]) -> None:
        """The camera whose lag costs the most goes first: it makes others seem a little out too."""
        rig = self.rig
        while True:
            found = {}
            for name in filter(self._may_be_blamed, names):
                partners = [v for v in rig.overlapping(name, 3) if v.name in rig.confirming(name)]
                if partners and name not in self.problems:
                    found[name] = lags.near_clock(rig.views[name], partners, rig.independent(name))
            if not (names := [name for name, (_, cost) in found.items() if cost]):
                return
            name = max(names, key=lambda name: found[name][1])
            correction = lags.clock_correction(rig.views[name], found[name][0], self._timing)
            self._adopt([correction], exact=True)
            if len(rig.views) > 3:  # another camera may have gone with it
                names = list(dict.fromkeys([*names, *rig.confirming(name)]))

    def _describe_lapses(self) -> None:
        """The worst one that no correction has explained: it shows in the camera's partners too."""
        rig, found = self.rig, []
        for name in filter(self._may_be_blamed, rig.views):
            lapse = self._lapse(name) if name not in self.problems else None
            if lapse and (problem := changes.unexplained(rig.views[name], lapse, self._timing)):
                found.append((lapse.within.quality, name, problem))
        for _, name, problem in sorted(found)[:1]:
            self.problems[name] = problem

    def _describe_the_rest(self) -> None:
        """The suspects that no correction has helped."""
        rig, explained = self.rig, set(self.problems)
        for name in self._suspects():
            sample = rig.samples[name]
            confirmed = rig.confirming(name) and not sample.outside
            problem = None if confirmed else faults.single_view_problem(sample)
            sound = [
                p for p in rig.near(sample) if p.name in explained or p.name not in self.problems
            ]
            if sound and not problem:
                rough = bool(self.advice and name in self.advice.details["cameras"])
                problem = disagreement.of_camera(rig, sample, sound, rough)
            if problem:
                self.problems[name] = problem
        self._merge_what_all_share()
        kinds = {problem.kind for problem in self.problems.values()}
        unexplained = not self._rough and kinds <= set(_UNEXPLAINED)
        if unexplained and (shared := disagreement.of_rig(rig, kinds)):
            self.problems = {None: shared}

    def _adopt(self, hypothesis: _Hypothesis, exact: bool = False) -> None:
        for correction in hypothesis:
            name, problem = correction.view.name, correction.problem
            if not exact and problem.kind == "time_offset":
                correction = self._exact_lag(correction)
                problem = correction.problem
            if problem.kind in _RELATIVE and len(self.rig.views) == 2:
                cause = f"{problem.cause} (of two cameras, the first is taken to be right)"
                problem = replace(problem, cause=cause)
            if problem.kind == ROUGH:
                self._rough[name] = problem
                self._unshifted.append(self.rig.views[name])
            else:
                self.problems[name] = problem
            self.rig.update([correction.view])
        if hypothesis and None not in self.problems and len(hypothesis) < len(self.rig.views):
            self._as_given |= {k: v for k, v in self.rig.overall.items() if self._unblamed(k)}

    def _exact_lag(self, rough: Correction) -> Correction:
        rig, name = self.rig, rough.view.name
        rest = lags.exact_lag(rough.view, rig.overlapping(name, _PARTNERS))
        clock = lags.Clock((rough.problem.details["frames"] + rest,))
        return lags.clock_correction(rig.views[name], clock, self._timing)

    def _merge_what_all_share(self) -> None:
        """The same fault in every camera is one finding, and none of them is to blame."""
        found = list(self.problems.values())
        alone = (*_RELATIVE, *_UNEXPLAINED, "swapped_cameras")
        kinds = {problem.kind for problem in found}
        if len(found) == len(self.rig.views) > 1 and len(kinds) == 1 and found[0].kind not in alone:
            self.problems = {None: found[0].shared()}

    def _may_be_blamed(self, name: str) -> bool:
        """For a clock or a ground frame: between two cameras, the first sets both."""
        return len(self.rig.views) > 2 or name != next(iter(self.rig.views))


def _doubles(view: View, was: Agreement, now: Agreement) -> bool:
    """Whether a correction doubles the agreement, by five standard errors."""
    before = max(was.excess, 0)
    # Hidden feet put everybody too far away, which a false correction can partly undo.
    gain = 3 * before if view.legless.mean() > _OFTEN_LEGLESS else before
    return now.excess > before + max(gain, 5 * now.error)
