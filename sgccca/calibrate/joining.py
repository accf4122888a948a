"""Cameras join into groups along their strongest overlaps, and are then refined together."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np
from numpy.random import Generator

from sgccca.calibrate.adjust import adjust
from sgccca.calibrate.bundle import NOISIEST
from sgccca.calibrate.confirmation import Confirmation, confirmation
from sgccca.calibrate.consensus import rigid_motion
from sgccca.calibrate.hunches import Hunch
from sgccca.calibrate.indexing import rank_within
from sgccca.calibrate.locate import locate, locate_at
from sgccca.calibrate.offsets import synchronise
from sgccca.calibrate.pairing import match
from sgccca.calibrate.pinholes import Pinholes
from sgccca.calibrate.sightings import Sightings

Group = tuple[int, ...]

_BOXES_TO_FIT, _BOXES_TO_JUDGE = 1500, 2500  # a camera, in the sampled instants
_MATCHES_TO_JOIN, _MATCHES_TO_POLISH = 150, 500  # a camera
_LEAST_MATCHES = 24
_TRIES = 3  # to join the same two groups
_ROUNDS = 6  # of matching and fitting, for as long as a weak link keeps gaining
_PROMISING, _STRONG = 35, 100  # visits
_CALM = 0.055  # noise, above which a link may still hold many wrong matches
_BEATS_PER_PERIOD = 20
_NO_MATCHES = np.empty((0, 2), int)


@dataclass(frozen=True, eq=False)
class _Link:
    """Two groups fitted to each other."""

    pinholes: Pinholes
    matches: np.ndarray  # [M, 2] a box of each group
    confirmed: Confirmation
    noise: float  # of the matched boxes' edges


class Joiner:
    """Holds the cameras found so far. Each group has a ground frame and a clock of its own."""

    def __init__(
        self, sightings: Sightings, pinholes: Pinholes, beat: int, reach: int, rng: Generator
    ) -> None:
        """`reach` is the largest offset between two cameras, in ticks."""
        self.sightings, self.pinholes = sightings, pinholes
        self.on_a_line: set[int] = set()  # cameras refused a link for this reason alone
        self._beat, self._reach, self._rng = beat, reach, rng
        phase = rng.random()
        self._ticks = sightings.spread_ticks(_BOXES_TO_FIT, phase)
        self._other_ticks = sightings.spread_ticks(_BOXES_TO_JUDGE, (phase + 0.5) % 1)
        self._periods = int(np.clip(sightings.ticks / beat / _BEATS_PER_PERIOD, 4, 60))
        self._group: dict[int, Group] = {camera: (camera,) for camera in range(sightings.cameras)}
        self._matches: dict[Group, np.ndarray] = {}

    @property
    def groups(self) -> list[Group]:
        """Those of two cameras or more."""
        return sorted({group for group in self._group.values() if len(group) > 1})

    def follow(self, hunches: Iterable[Hunch]) -> None:
        tries: Counter[frozenset[Group]] = Counter()
        for hunch in hunches:
            sides = frozenset(self._group[camera] for camera in hunch.cameras)
            tries[sides] += 1
            if len(sides) == 2 and tries[sides] <= _TRIES:
                self._try_to_join(hunch)

    def _try_to_join(self, hunch: Hunch) -> None:
        """Join the hunch's two groups if, placed by it, they confirm each other's people."""
        fixed, moving = (self._group[camera] for camera in hunch.cameras)
        within = np.concatenate([self._matches.get(side, _NO_MATCHES) for side in (fixed, moving)])
        pinholes = self._placed(moving, hunch)
        pinholes = adjust(self.sightings, pinholes, np.concatenate([within, hunch.boxes]), 6)
        link = self._link(pinholes, fixed, moving, within)
        if link is None or not link.confirmed.convincing(link.noise):
            return
        if not link.confirmed.broad:
            self.on_a_line.update(hunch.cameras)
            return
        group = tuple(sorted(fixed + moving))
        self.pinholes = link.pinholes
        self._group |= dict.fromkeys(group, group)
        matches = self._rng.permutation(np.concatenate([within, link.matches]))
        self._matches[group] = matches[: _MATCHES_TO_JOIN * len(group)]

    def _placed(self, moving: Group, hunch: Hunch) -> Pinholes:
        """With that group on the ground and the clock of the hunch's first camera."""
        pinholes, (first, second) = self.pinholes, hunch.cameras
        target, source = (locate(self.sightings, pinholes, boxes).ground for boxes in hunch.boxes.T)
        ticks = hunch.lag + pinholes.shift[first] - pinholes.shift[second]
        return pinholes.moved(list(moving), *rigid_motion(source, target), ticks)

    def _link(
        self, pinholes: Pinholes, fixed: Group, moving: Group, within: np.ndarray
    ) -> _Link | None:
        """Match and fit in turn while it gains. `within` are the matches inside the two groups."""
        small, large = sorted((fixed, moving), key=len)
        link, visits_before, noise_before = None, 0.0, np.inf
        for done in range(_ROUNDS):
            count = 2 * _MATCHES_TO_JOIN * len(small)
            between = self._sample(pinholes, product(fixed, moving), count, 1.0 if done else 1.3)
            if len(between) < _LEAST_MATCHES:
                return None
            pinholes = adjust(self.sightings, pinholes, np.concatenate([within, between]), 3)
            own = adjust(self.sightings, pinholes, between, 2)  # the link's noise, not the groups'
            noise = own.noise[self.sightings.camera[between]].mean()
            link = _Link(pinholes, between, self._confirmation(pinholes, small, large), noise)
            visits = link.confirmed.visits
            strong = visits > _STRONG and noise < _CALM
            gaining = visits > 1.1 * visits_before + 3 or noise < 0.92 * noise_before
            if strong or not (gaining or (visits > _PROMISING and noise > _CALM)):
                break
            visits_before, noise_before = visits, noise
        return link

    def polish(self, group: Group) -> None:
        """Fit the group's cameras, and their offsets, to matches between every two of them."""
        unsettled, cameras = self._reach > 0, list(group)
        for done in range(2 * _ROUNDS):
            before = self.pinholes
            self._refit(group, _MATCHES_TO_JOIN, 1.0 if done else 1.4)
            if unsettled:
                self.pinholes = synchronise(
                    self.sightings, self.pinholes, group, self._ticks, self._beat, self._reach
                )
                unsettled = done < _ROUNDS and bool((self.pinholes.shift != before.shift).any())
            noise = self.pinholes.noise[cameras].mean()
            if done and not unsettled and 0.96 * before.noise[cameras].mean() < noise < NOISIEST:
                break
        self._refit(group, _MATCHES_TO_POLISH, 1.1)

    def _refit(self, group: Group, each: int, slack: float) -> None:
        matches = self._sample(self.pinholes, combinations(group, 2), each * len(group), slack)
        if len(matches):
            self.pinholes = adjust(self.sightings, self.pinholes, matches, 3)

    def judge(self, camera: int) -> Confirmation:
        """How well the rest of its group confirms the camera's boxes."""
        others = tuple(other for other in self._group[camera] if other != camera)
        return self._confirmation(self.pinholes, (camera,), others)

    def fresh_matches(self, group: Group) -> np.ndarray:
        """[M, 2] from another sample of instants than the one that the cameras were fitted to."""
        count = _MATCHES_TO_POLISH * len(group)
        return self._sample(self.pinholes, combinations(group, 2), count, 1.2, self._other_ticks)

    def _confirmation(self, pinholes: Pinholes, own: Group, others: Group) -> Confirmation:
        ticks = self._other_ticks
        mine, theirs = (
            [locate_at(self.sightings, pinholes, camera, ticks) for camera in side]
            for side in (own, others)
        )
        return confirmation(mine, theirs, len(ticks), self._periods)

    def _sample(
        self,
        pinholes: Pinholes,
        cameras: Iterable[tuple[int, int]],
        count: int,
        slack: float,
        ticks: np.ndarray | None = None,
    ) -> np.ndarray:
        """[count, 2] matched boxes, in which no busy square metre outweighs the others."""
        pairs, ticks = list(cameras), self._ticks if ticks is None else ticks
        view = {c: locate_at(self.sightings, pinholes, c, ticks) for c in np.unique(pairs)}
        boxes, ranks = [], []
        for a, b in pairs:
            i, j, _ = match(view[a], view[b], slack)
            order = self._rng.permutation(len(i))
            i, j = i[order], j[order]
            boxes.append(np.column_stack([view[a].box[i], view[b].box[j]]))
            spot = view[a].ground[i].round()
            _, place, crowd = np.unique(spot, return_inverse=True, return_counts=True)
            ranks.append((rank_within(place) + self._rng.random(len(i))) / np.sqrt(crowd[place]))
        return np.concatenate(boxes)[np.argsort(np.concatenate(ranks))[:count]]
