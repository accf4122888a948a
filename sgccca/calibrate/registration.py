"""From boxes to groups of cameras, each group in a ground frame and on a clock of its own.

This is incremental structure from motion (Schönberger and Frahm 2016), with people for features.
Each camera is levelled alone. Cameras then join along their strongest links: matching alternates
with bundle adjustment, and a link holds only if other instants confirm it.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from tqdm import tqdm

from sgccca.calibrate.agreement import PARTNERS, Agreement, kappa, match, nearest, standard_errors
from sgccca.calibrate.clocks import Clock, ClockSearch, pace
from sgccca.calibrate.correspondences import Link, Patches, first_of_each, nearest_pairs
from sgccca.calibrate.likelihood import LEGS, Sightings, explain
from sgccca.calibrate.pinholes import Pinholes
from sgccca.calibrate.views import People, View, spread_instants
from sgccca.utils.arrays import rank_within

Group = tuple[int, ...]

# Where a fit may start: focal length in picture sides, tilt, and share of legless boxes. A short
# box is a legless one or a steep view, and a fit seldom changes its mind about which.
_STARTS = ((0.9, 0.35, 0.5), (1.5, 0.35, 0.01), (1.3, 0.2, 0.9))
_BOXES, _MATCHES, _MIN_MATCHES = 1500, 150, 24  # a camera: sampled, and fitted to; of a link
_TRIES, _ROUNDS = 3, 6  # to join the same two groups; of matching and fitting
_MIN_QUALITY, _SURE_QUALITY, _SURE_VISITS = 0.1, 0.3, 25
_LOW_NOISE, _HIGH_NOISE = 0.085, 0.12  # metres
_UNAMBIGUOUS = 0.85  # the probability of a match that is fitted to
_MIN_BREADTH = 0.18  # metres


class Confirmation(NamedTuple):
    """How well some cameras' boxes are confirmed by others', at instants that were not fitted."""

    visits: float  # confirmed beyond chance; a visit is one spot in one period
    quality: float
    certainty: float  # standard errors
    noise: float  # metres, of an edge
    breadth: float  # metres: the confirmed visits' standard deviation across their main line

    @property
    def convincing(self) -> bool:
        """A fit to cameras that saw different scenes confirms a few visits too, but not well."""
        many = self.visits * self.quality > 6 and self.quality > _MIN_QUALITY and self.certainty > 4
        return many or (
            self.certainty > 5 and self.quality > 1.5 * _MIN_QUALITY and self.visits > 10
        )

    @property
    def sure(self) -> bool:
        enough = self.visits * self.quality >= _SURE_VISITS and self.quality >= _SURE_QUALITY
        return enough and self.noise < _HIGH_NOISE


def register(
    views: list[View],
    usable: list[int],
    max_lag: int,
    rng: Generator,
    progress: bool,
    starts: int | None,
) -> "Registration":
    """The first fit that is beyond doubt, or else the one that explains most boxes best."""
    fits: list[Registration] = []
    for start in _STARTS[:starts]:
        fits.append(Registration(views, usable, start, max_lag, rng))
        fits[-1].run(progress)
        best = max(fits, key=lambda fit: fit.evidence)
        sure = all(found.sure for found in best.confirmations.values())
        footed = best.pinholes.models["hidden"][usable].max() < 0.5
        # Two signs that it is right will do. Legless bodies fit anything, so they are tried last.
        if best.groups == [tuple(usable)] and sum([sure, bool(footed), len(fits) > 1]) >= 2:
            break
    return best


class Registration:
    """The cameras as far as they are known. Only the `usable` ones are fitted."""

    def __init__(
        self,
        views: list[View],
        usable: list[int],
        start: tuple[float, float, float],
        max_lag: int,
        rng: Generator,
    ) -> None:
        self._views, self._usable, self._max_lag, self._rng = views, usable, max_lag, rng
        own, phase = [views[camera] for camera in usable], rng.random()
        self._instants = spread_instants(own, _BOXES, phase)
        self.held_out = spread_instants(own, _BOXES * 5 // 3, (phase + 0.5) % 1)
        self._group: dict[int, Group] = {camera: (camera,) for camera in usable}
        self._matches: dict[Group, list[Sightings]] = {}
        self.lags = np.zeros(len(views), int)  # frames behind its group's clock
        self.on_a_line: set[int] = set()  # cameras refused a link for this reason alone
        self.confirmations: dict[int, Confirmation] = {}  # of each camera, by the rest of its group
        self.evidence = 0.0
        self.pinholes = self._levelled(*start)
        self.pace = pace([self.view(camera) for camera in usable])
        self._periods = int(
            np.clip(max(len(v.frames) * v.stride for v in own) / self.pace / 20, 4, 60)
        )

    @property
    def groups(self) -> list[Group]:
        """Those of two cameras or more."""
        return sorted({group for group in self._group.values() if len(group) > 1})

    def view(self, camera: int) -> View:
        """Under its fitted model, and on its own clock."""
        return self._views[camera].under(self.pinholes.models[[camera]])

    def people(self, camera: int, instants: np.ndarray | None = None) -> People:
        """At instants of its group's clock, by default those that are not fitted."""
        instants = self.held_out if instants is None else instants
        return self.view(camera).people(instants + self.lags[camera])

    def run(self, progress: bool) -> None:
        def bar(items: Sequence, name: str) -> Iterable:
            return tqdm(items, name, leave=False, disable=not progress)

        patches = Patches(
            {c: self.view(c) for c in self._usable}, self.pace, self._max_lag, self._rng
        )
        many = len(self._usable) > PARTNERS + 1
        untried = patches.likeliest_pairs() if many else list(combinations(self._usable, 2))
        for _ in range(2):  # each camera's likeliest partners, and then those in other groups
            pairs = first_of_each(untried)
            links = [patches.by_occupancy(*pair) for pair in bar(pairs, "comparing cameras")]
            self._join(bar(_strongest_first(links), "joining cameras"))
            untried = [pair for pair in untried if pair not in pairs and self._apart(*pair)]
        stated = [camera for camera in self._usable if self._views[camera].calibrated]
        if pairs := [pair for pair in combinations(stated, 2) if self._apart(*pair)]:
            centres = np.zeros(len(self._views), complex)
            centres[stated] = [self._views[c].people(self._instants).centre for c in stated]
            links = [patches.by_calibration(p, self._views) for p in nearest_pairs(pairs, centres)]
            self._join(_strongest_first(links))
        for group in bar(self.groups, "refining together"):
            self._refine(group)
            for camera in group:
                others = self._around((camera,), tuple(set(group) - {camera}))
                self.confirmations[camera] = self._confirmation((camera,), others)
        # Whole people and legless ones may explain the boxes equally well. Their build decides.
        fit = sum(each.visits * np.log(0.5 / each.noise) for each in self.confirmations.values())
        self.evidence = fit * np.exp(-0.1 * self.pinholes.oddity[self._usable].mean())

    def _levelled(self, focal: float, tilt: float, hidden: float) -> Pinholes:
        """Each camera's tilt, roll and height, from how its boxes grow down the picture.

        People are taken to be upright and of about one height (Lv et al. 2006).
        """
        guess, samples = Pinholes.guess(self._views, focal, tilt), []
        guess.models["hidden"] = hidden
        for camera in self._usable:
            _, box, seen = self._views[camera].boxes(self._instants)
            # From all over the picture, however long someone stood in one place.
            spot = (box[:, 0] + 1j * box[:, 1]) / np.median(box[:, 2] - box[:, 0]).clip(1)
            rows = _spread(np.unique(spot.round(), return_inverse=True)[1], self._rng).argsort()
            seen = seen.take(rows[: 2 * _MATCHES])
            samples.append(seen._replace(camera=seen.camera + camera))
        return guess.fitted(Sightings.join(samples), 8)

    def _apart(self, first: int, second: int) -> bool:
        return self._group[first] != self._group[second]

    def _join(self, links: Iterable[Link]) -> None:
        tries: Counter[frozenset[Group]] = Counter()
        for link in links:
            sides = frozenset(self._group[camera] for camera in link.cameras)
            tries[sides] += 1
            if len(sides) == 2 and tries[sides] <= _TRIES:
                before = self.pinholes, self.lags.copy()
                if not self._joins(link):
                    self.pinholes, self.lags = before

    def _joins(self, link: Link) -> bool:
        """Whether its two groups, matched and fitted in turn, confirm each other's people."""
        fixed, moving = (self._group[camera] for camera in link.cameras)
        small, large = sorted((fixed, moving), key=len)
        self._place(link)
        near = self._around(small, large, link.cameras)  # the rest of a large group is held
        held, within = (
            set(large) - set(near),
            self._matches.get(fixed, []) + self._matches.get(moving, []),
        )
        fitted = [seen for seen in within if not held.issuperset(np.unique(seen.camera))]
        pairs = nearest_pairs(list(product(small, near)), self.pinholes.pivot)
        self.pinholes = self.pinholes.fitted(Sightings.join([*fitted, link.seen]), 6, held)
        before = Confirmation(0, 0, 0, np.inf, 0)
        for done in range(_ROUNDS):
            between = self._sample(pairs, 2 * _MATCHES * len(small), 0.15 * (not done))
            if len(between.camera) < _MIN_MATCHES:
                return False
            self.pinholes = self.pinholes.fitted(Sightings.join([*fitted, between]), 3, held)
            found = self._confirmation(small, near)
            gaining = found.visits > 1.1 * before.visits + 3 or found.noise < 0.92 * before.noise
            if not gaining or (found.visits > 100 and found.sure and found.noise < _LOW_NOISE):
                break
            before = found
        if found.convincing and found.breadth < _MIN_BREADTH:
            self.on_a_line.update(link.cameras)
        elif found.convincing:
            group = tuple(sorted(fixed + moving))
            self._group |= dict.fromkeys(group, group)
            self._matches[group] = [*within, between.take(slice(_MATCHES * len(small)))]
        return not self._apart(*link.cameras)

    def _place(self, link: Link) -> None:
        """The second camera's group, on the first's clock and, by Procrustes, on its ground."""
        (first, second), models = link.cameras, self.pinholes.models
        sides = []
        for alone in (Sightings(*(values[:, [v]] for values in link.seen)) for v in (0, 1)):
            found = explain(models, alone)
            chance = found.posterior(models["hidden"][alone.camera])
            sides.append((chance * (found.body[..., :2] @ [1, 1j])).sum(1))
        (target, source), moving = sides, list(self._group[second])
        turn = np.exp(1j * np.angle(np.vdot(source - source.mean(), target - target.mean())))
        self.pinholes = self.pinholes.moved(moving, turn, target.mean() - turn * source.mean())
        self.lags[moving] += link.lag + self.lags[first] - self.lags[second]

    def _refine(self, group: Group) -> None:
        """Fit the group's cameras and offsets together, until their noise no longer falls."""
        pairs = nearest_pairs(list(combinations(group, 2)), self.pinholes.pivot)
        for done in range(2 * _ROUNDS):
            noise, lags = self._noise(group), self.lags.copy()
            seen = self._sample(pairs, _MATCHES * len(group), 0.15 * (not done))
            self.pinholes = self.pinholes.fitted(seen, 3)
            for camera in group if self._max_lag and done < _ROUNDS else ():
                self._synchronise(camera, group, 0)
            settled = np.ptp((lags - self.lags)[list(group)]) <= self.pace // 8
            if done and settled and self._noise(group) > 0.96 * noise:
                break
        for camera in group if np.ptp(self.lags[list(group)]) else ():
            self._synchronise(camera, group, 1.5)
        seen = self._sample(pairs, 3 * _MATCHES * len(group), 0.05)
        self.pinholes = self.pinholes.fitted(seen, 4)

    def _synchronise(self, camera: int, group: Group, errors: float) -> None:
        """With its main partners. A small offset must beat none by so many standard `errors`."""
        others, pivot = np.setdiff1d(group, camera), self.pinholes.pivot
        others = others[nearest(pivot[camera], pivot[others], 3)]
        theirs = self.lags[others] - self.lags[camera]
        partners = [self.view(c).delayed(-lag) for c, lag in zip(others, theirs, strict=True)]
        search = ClockSearch(self.view(camera), partners, self.pace)
        (lag,) = search.polished(Clock((0,))).lags
        none = theirs[abs(theirs - lag).argmin()]
        if errors and abs(lag - none) <= self.pace // 2 and search.beats(lag, none) < errors:
            lag = none
        if abs(lag - none) <= self._max_lag:
            self.lags[camera] += lag

    def _noise(self, cameras: Group) -> float:
        return float(self.pinholes.models["noise"][list(cameras), :LEGS].mean())

    def _confirmation(self, own: Group, others: Group) -> Confirmation:
        partners = [self.people(camera) for camera in others]
        found = [Agreement.of(self.people(camera), partners) for camera in own]
        weight = np.concatenate([each.confirmed * each.visits(self._periods) for each in found])
        gain, room = np.sum([[each.gain, each.room] for each in found], 0)
        # Across two cameras' positions, the covariance is free of either's noise.
        seen = [
            (f.people.ground[j >= 0], p.ground[j[j >= 0]])
            for f in found
            for p in partners
            for j in match(f.people, p)[0]
        ]
        a, b = (np.concatenate(side) for side in zip(*seen, strict=True))
        a, b = (side - side.sum() / max(len(side), 1) for side in (a, b))
        breadth = np.sqrt(max(np.vdot(a, b).real - abs(a @ b), 0) / 2 / max(len(a), 1))
        quality, certainty = max(kappa(gain, room), 0), standard_errors(gain, room)
        return Confirmation(max(weight.sum(), 0), quality, certainty, self._noise(own), breadth)

    def _sample(self, pairs: list[tuple[int, int]], count: int, sway: float) -> Sightings:
        """So many matches between these cameras; no busy square metre outweighs the others."""
        people = {camera: self.people(camera, self._instants) for camera in np.unique(pairs)}
        found = [match(people[a], people[b], sway=sway) for a, b in pairs]
        matched = [partner[0] for partner, _, _ in found]
        rows = [np.flatnonzero(sure[0] > _UNAMBIGUOUS) for _, _, sure in found]
        spots = [people[a].ground[i].round() for (a, _), i in zip(pairs, rows, strict=True)]
        ranks = [_spread(np.unique(spot, return_inverse=True)[1], self._rng) for spot in spots]
        limit = np.sort(np.concatenate([[0], *ranks]))[: count + 1][-1]
        parts = []
        for (a, b), partner, i, rank in zip(pairs, matched, rows, ranks, strict=True):
            kept = i[rank <= limit]
            sides = [people[a].sightings(kept, a), people[b].sightings(partner[kept], b)]
            parts.append(Sightings.join(sides, 1))
        seen = Sightings.join(parts)
        return seen.take(self._rng.permutation(len(seen.camera)))

    def _around(self, own: Group, others: Group, keep: Group = ()) -> Group:
        """The `others` that are among the nearest to one of `own`, or that are to be kept."""
        pivot = self.pinholes.pivot
        near = {others[k] for camera in own for k in nearest(pivot[camera], pivot[list(others)])}
        return tuple(sorted(near | set(keep) & set(others)))


def _strongest_first(links: Iterable[Link | None]) -> list[Link]:
    return sorted(filter(None, links), key=lambda link: -link.strength)


def _spread(spot: np.ndarray, rng: Generator) -> np.ndarray:
    """[N] random ranks, by which a spot's share of a sample grows with the root of its crowd."""
    order, rank = rng.permutation(len(spot)), np.empty(len(spot))
    rank[order] = rank_within(spot[order]) + rng.random(len(spot))
    return rank / np.sqrt(np.bincount(spot)[spot])
