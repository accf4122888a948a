"""Cameras join into groups along their strongest overlaps, and are then refined together.

This is incremental structure from motion (Schönberger and Frahm 2016), with people for features:
matching alternates with bundle adjustment, and a link holds only if other instants confirm it.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from itertools import combinations, product

import numpy as np
from numpy.random import Generator

from sgccca.calibrate.bundle_adjustment import MAX_NOISE, adjust
from sgccca.calibrate.correspondences import PARTNERS, PairHypothesis, nearest_pairs
from sgccca.calibrate.matching import Confirmation, Heads, confirmation, locate, locate_at, match
from sgccca.calibrate.pinholes import Pinholes
from sgccca.check.lags import LagSearch
from sgccca.utils.arrays import rank_within, to_xy

Group = tuple[int, ...]

_BOXES_TO_FIT, _BOXES_TO_JUDGE = 1500, 2500  # a camera, in the sampled instants
_MATCHES_TO_JOIN, _MATCHES_TO_REFINE, _MIN_MATCHES = 150, 500, 24  # a camera, and for a link
_TRIES = 3  # to join the same two groups
_ROUNDS = 6  # of matching and fitting, for as long as a weak link keeps gaining
_PROMISING, _STRONG = 35, 100  # visits
_LOW_NOISE = 0.055  # above which a link may still hold many wrong matches
# A fit to cameras that saw different scenes seems to confirm a few visits too, and the more, the
# more of its misfit it can put down to noisy boxes.
_NOISES, _VISITS_NEEDED = (0.025, 0.05, 0.08), (24, 32, 60)
_MIN_QUALITY, _POOR, _GOOD = 0.1, 0.2, 0.45
_MIN_BREADTH = 0.18  # metres
_BINS_PER_PERIOD = 20
_LAG_PARTNERS, _LAG_PERIODS = 3, 16
_NO_MATCHES = np.empty((0, 2), int)


class Registration:
    """Holds the cameras found so far. Each group has a ground frame and a clock of its own."""

    def __init__(self, pinholes: Pinholes, time_bin: int, max_lag: int, rng: Generator) -> None:
        """`time_bin` is that of `Patches`, and `max_lag` the largest offset, both in ticks."""
        self.pinholes, self._time_bin, self._max_lag, self._rng = pinholes, time_bin, max_lag, rng
        self.on_a_line: set[int] = set()  # cameras refused a link for this reason alone
        obs, phase = pinholes.obs, rng.random()
        self._ticks = obs.spread_ticks(_BOXES_TO_FIT, phase)
        self._held_out = obs.spread_ticks(_BOXES_TO_JUDGE, (phase + 0.5) % 1)
        self._periods = int(np.clip(obs.ticks / time_bin / _BINS_PER_PERIOD, 4, 60))
        self._group: dict[int, Group] = {camera: (camera,) for camera in range(len(obs.first))}
        self._matches: dict[Group, np.ndarray] = {}

    @property
    def groups(self) -> list[Group]:
        """Those of two cameras or more."""
        return sorted({group for group in self._group.values() if len(group) > 1})

    def joined(self, first: int, second: int) -> bool:
        return self._group[first] == self._group[second]

    def join(self, hypotheses: Iterable[PairHypothesis]) -> None:
        tries: Counter[frozenset[Group]] = Counter()
        for hypothesis in hypotheses:
            sides = frozenset(self._group[camera] for camera in hypothesis.cameras)
            tries[sides] += 1
            if len(sides) == 2 and tries[sides] <= _TRIES:
                self._try_to_join(hypothesis)

    def refine(self, group: Group) -> None:
        """Fit the group's cameras, and their offsets, to matches between neighbours."""
        unsettled, cameras = self._max_lag > 0, list(group)
        for done in range(2 * _ROUNDS):
            before = self.pinholes
            self._refit(group, _MATCHES_TO_JOIN, 1.0 if done else 1.4)
            if unsettled:
                self._synchronise(group)
                unsettled = done < _ROUNDS and bool((self.pinholes.shift != before.shift).any())
            noise = self.pinholes.noise[cameras].mean()
            if done and not unsettled and 0.96 * before.noise[cameras].mean() < noise < MAX_NOISE:
                break
        self._refit(group, _MATCHES_TO_REFINE, 1.1)

    def judge(self, camera: int) -> Confirmation:
        """How well the rest of its group confirms the camera's boxes."""
        others = _around(self.pinholes, (camera,), tuple(set(self._group[camera]) - {camera}))
        return self._confirmation(self.pinholes, (camera,), others)

    def held_out_matches(self, group: Group) -> np.ndarray:
        """[M, 2] from another sample of instants than the one that the cameras were fitted to."""
        count = _MATCHES_TO_REFINE * len(group)
        return self._sample(
            self.pinholes, _neighbours(self.pinholes, group), count, 1.2, self._held_out
        )

    def _try_to_join(self, hypothesis: PairHypothesis) -> None:
        """Join its two groups if, matched and fitted in turn, they confirm each other's people."""
        fixed, moving = (self._group[camera] for camera in hypothesis.cameras)
        small, large = sorted((fixed, moving), key=len)
        within = np.concatenate([self._matches.get(side, _NO_MATCHES) for side in (fixed, moving)])
        # Of a large group, only the cameras near the other one are fitted again.
        pinholes = self._placed(hypothesis)
        near = _around(pinholes, small, large, hypothesis.cameras)
        held = [camera for camera in large if camera not in near]
        aside = np.isin(pinholes.obs.camera[within], held).all(1)
        untouched, within = within[aside], within[~aside]
        sides = (near, moving) if large == fixed else (fixed, near)
        pairs = nearest_pairs(list(product(*sides)), pinholes.pivot @ [1, 1j])
        pinholes = adjust(pinholes, np.concatenate([within, hypothesis.boxes]), 6, held)
        count, visits_before, noise_before = 2 * _MATCHES_TO_JOIN * len(small), 0.0, np.inf
        for done in range(_ROUNDS):
            slack = 1.0 if done else 1.3
            between = self._sample(pinholes, pairs, count, slack, self._ticks)
            if len(between) < _MIN_MATCHES:
                return
            matches = np.concatenate([within, between])
            pinholes = adjust(pinholes, matches, 3, held)
            # The link's own noise, which the groups' good matches would hide.
            noise = adjust(pinholes, between, 2).noise[pinholes.obs.camera[between]].mean()
            link = self._confirmation(pinholes, small, near)
            strong = link.visits > _STRONG and noise < _LOW_NOISE
            gaining = link.visits > 1.1 * visits_before + 3 or noise < 0.92 * noise_before
            if strong or not (gaining or (link.visits > _PROMISING and noise > _LOW_NOISE)):
                break
            visits_before, noise_before = link.visits, noise
        if not _convincing(link, noise):
            return
        if link.breadth < _MIN_BREADTH:
            self.on_a_line.update(hypothesis.cameras)
            return
        self.pinholes, group = pinholes, tuple(sorted(fixed + moving))
        self._group |= dict.fromkeys(group, group)
        count = max(_MATCHES_TO_JOIN * len(group) - len(untouched), _MATCHES_TO_JOIN * len(small))
        self._matches[group] = np.concatenate([untouched, self._rng.permutation(matches)[:count]])

    def _placed(self, hypothesis: PairHypothesis) -> Pinholes:
        """With the second camera's group on the first's clock and, by Procrustes, on its ground."""
        pinholes, (first, second) = self.pinholes, hypothesis.cameras
        target, source = (locate(pinholes, boxes).ground for boxes in hypothesis.boxes.T)
        turn = float(np.angle(np.vdot(source - source.mean(), target - target.mean())))
        step = to_xy(target.mean() - np.exp(1j * turn) * source.mean())
        ticks = hypothesis.lag + pinholes.shift[first] - pinholes.shift[second]
        return pinholes.moved(list(self._group[second]), turn, step, ticks)

    def _refit(self, group: Group, each: int, slack: float) -> None:
        pairs, count = _neighbours(self.pinholes, group), each * len(group)
        if len(matches := self._sample(self.pinholes, pairs, count, slack, self._ticks)):
            self.pinholes = adjust(self.pinholes, matches, 3)

    def _synchronise(self, group: Group) -> None:
        """Shift each camera in turn to the tick at which it best matches its main partners."""
        heads = {camera: locate_at(self.pinholes, camera, self._ticks) for camera in group}
        shared = np.zeros((len(self._group),) * 2)
        for b, a in _neighbours(self.pinholes, group):
            shared[a, b] = shared[b, a] = len(match(heads[a], heads[b])[0])
        for camera in group:
            partners = np.argsort(-shared[camera])[:_LAG_PARTNERS]
            if others := {other: heads[other] for other in partners if shared[camera, other]}:
                shift = self.pinholes.shift.copy()
                shift[camera] = self._best_shift(camera, others)
                self.pinholes = replace(self.pinholes, shift=shift)
                heads[camera] = locate_at(self.pinholes, camera, self._ticks)

    def _best_shift(self, camera: int, others: dict[int, Heads]) -> int:
        """By hill climbing. A small offset must beat none by two standard errors."""
        pinholes, ticks = self.pinholes, self._ticks

        def by_period(shift: int) -> np.ndarray:
            heads = locate_at(pinholes, camera, ticks + shift - pinholes.shift[camera])
            period, total = heads.instant * _LAG_PERIODS // len(ticks), np.zeros(_LAG_PERIODS)
            for other in others.values():
                i, _, distance2 = match(heads, other)
                total += np.bincount(period[i], np.exp(-distance2 / 6), _LAG_PERIODS)
            return total

        search, in_step = LagSearch(by_period), pinholes.shift[list(others)].tolist()
        best, before, stride = int(pinholes.shift[camera]), None, (self._time_bin + 1) // 2
        while best != before:
            steps = (best - stride, best + stride)
            allowed = [shift for shift in steps if abs(shift - in_step[0]) <= self._max_lag]
            before, best = best, search.best([best, *allowed])
        if stride > 1:  # neighbouring frames differ by less than the noise, so fit a parabola
            around = range(-2 * stride, 2 * stride + 1, stride)
            bend, slope, _ = np.polyfit(around, [search.total(best + step) for step in around], 2)
            best += round(np.clip(-slope / 2 / bend, -stride, stride)) if bend < 0 else 0
        none = min(in_step, key=lambda shift: abs(shift - best))
        return best if abs(none - best) > self._time_bin or search.beats(best, none, 2) else none

    def _confirmation(self, pinholes: Pinholes, own: Group, others: Group) -> Confirmation:
        ticks = self._held_out
        mine, theirs = ([locate_at(pinholes, c, ticks) for c in side] for side in (own, others))
        return confirmation(mine, theirs, len(ticks), self._periods)

    def _sample(
        self, pinholes: Pinholes, cameras: Iterable[Group], count: int, slack: float, at: np.ndarray
    ) -> np.ndarray:
        """[count, 2] boxes matched `at` some ticks; no busy square metre outweighs the others."""
        pairs, boxes, ranks = list(cameras), [], []
        heads = {camera: locate_at(pinholes, camera, at) for camera in np.unique(pairs)}
        for a, b in pairs:
            i, j, _ = match(heads[a], heads[b], slack)
            order = self._rng.permutation(len(i))
            i, j = i[order], j[order]
            boxes.append(np.column_stack([heads[a].box[i], heads[b].box[j]]))
            spot = heads[a].ground[i].round()
            _, place, crowd = np.unique(spot, return_inverse=True, return_counts=True)
            ranks.append((rank_within(place) + self._rng.random(len(i))) / np.sqrt(crowd[place]))
        return np.concatenate(boxes)[np.argsort(np.concatenate(ranks))[:count]]


def _neighbours(pinholes: Pinholes, group: Group) -> list[tuple[int, int]]:
    return nearest_pairs(list(combinations(group, 2)), pinholes.pivot @ [1, 1j])


def _around(pinholes: Pinholes, own: Group, others: Group, keep: Group = ()) -> Group:
    """The `others` that are among the nearest to one of `own`, or that are to be kept."""
    centres, candidates = pinholes.pivot @ [1, 1j], np.array(others)
    nearest = abs(centres[list(own), None] - centres[candidates]).argsort(1)[:, : PARTNERS + 1]
    return tuple(sorted({*candidates[nearest].ravel().tolist(), *set(keep) & set(others)}))


def _convincing(link: Confirmation, noise: float) -> bool:
    needed = float(np.interp(noise, _NOISES, _VISITS_NEEDED))
    if link.quality < _POOR:
        needed *= 1.5
    elif link.quality > _GOOD:
        needed = min(needed, _VISITS_NEEDED[1])
    return link.visits >= needed and link.quality >= _MIN_QUALITY
