"""What the boxes say of a rig, and of a correction to it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from sgccca.calibrate.agreement import PARTNERS, Agreement, excess, kappa, nearest, standard_errors
from sgccca.calibrate.clocks import pace
from sgccca.calibrate.views import People, View, spread_instants
from sgccca.check.findings import Problem, Timing

_PERIODS, _MIN_VISITS, _MIN_INSTANTS = 16, 20, 32


@dataclass(frozen=True, eq=False)
class Correction:
    """A camera with one fault undone, and what to say if that proves right."""

    view: View
    kind: str  # stable, for scripts; `sgccca check --help` lists them
    cause: str
    fix: str
    details: dict[str, Any] = field(default_factory=dict)
    prior: float = 1.0  # below 1 for a looser explanation, which must gain more to be chosen
    during: tuple[float, float] = (-np.inf, np.inf)  # the frames that it changes
    certain: bool = False  # whether it needs no other camera to confirm it

    @property
    def problem(self) -> Problem:
        return Problem(self.view.name, self.kind, self.cause, self.fix, self.details)


class Trial(NamedTuple):
    """Some cameras' scores beyond chance at each instant [T], as given and as corrected."""

    before: np.ndarray
    after: np.ndarray
    room: np.ndarray  # what `after` could be

    @property
    def ample(self) -> bool:
        """Whether the instants are so many that a camera cannot be fitted to them by luck."""
        return bool(np.count_nonzero(self.room) >= _MIN_INSTANTS)

    @property
    def gain(self) -> float:
        return float(self.after.sum() - max(self.before.sum(), 0))


class Period(NamedTuple):
    """The run of frames in which a camera agrees worst."""

    first: float
    last: float
    quality: float
    otherwise: float  # its quality at other times


class Evidence:
    """Calibrated cameras at some instants, and how well each agrees with those near it."""

    def __init__(self, views: Iterable[View], instants: np.ndarray, timing: Timing) -> None:
        self.views = {view.name: view for view in views}
        self.instants, self.timing = instants, timing
        self.people = {name: view.people(instants) for name, view in self.views.items()}
        self._centres = {name: people.centre for name, people in self.people.items()}
        self._partners = {name: self._near(name, self._centres) for name in self.views}
        self.agreement = {name: self.agreement_of(name) for name in self.views}
        self.quality = {name: found.quality for name, found in self.agreement.items()}

    def corrected(self, views: Iterable[View]) -> "Evidence":
        new = {view.name: view for view in views}
        return Evidence((self.views | new).values(), self.instants, self.timing)

    def glance(self, corrections: Sequence[Correction]) -> float:
        """What a `trial` of a few boxes of up to three cameras would find, to screen many."""
        instants, given = self._few
        new = {c.view.name: c.view.people(instants) for c in corrections[:3]}
        total = 0.0
        for name, own in new.items():
            others = new if len(corrections) > 2 else given | new
            near = self._near(name, {k: people.centre for k, people in others.items()})[:4]
            total += sum(float(excess(own, others[other])) for other in near)
        return total

    @cached_property
    def _few(self) -> tuple[np.ndarray, dict[str, People]]:
        instants = spread_instants(list(self.views.values()), 80, least=6)
        return instants, {name: view.people(instants) for name, view in self.views.items()}

    @cached_property
    def pace(self) -> int:
        return pace(list(self.views.values()))

    def partners(self, name: str, count: int = PARTNERS) -> list[View]:
        """The cameras that share most ground with it."""
        order = np.argsort(-self.agreement[name].shared.sum(1), kind="stable")[:count]
        return [self.views[self._partners[name][k]] for k in order]

    def agreement_of(self, name: str, own: People | None = None, sway: float = 0.0) -> Agreement:
        """Of a camera, or of other boxes in its place."""
        partners = [self.people[other] for other in self._partners[name]]
        return Agreement.of(own or self.people[name], partners, sway)

    def typical(self, without: Sequence[str] = ()) -> float:
        """The quality of the better ones of the other cameras, among themselves."""
        qualities = [0.0]
        for name, found in self.agreement.items():
            others = ~np.isin(self._partners[name], without)
            if name not in without and others.any():
                qualities.append(kappa(found.gains[others], found.rooms[others]))
        return float(np.quantile(qualities[1:] or qualities, 0.7))

    def trial(self, corrections: Sequence[Correction]) -> Trial:
        """Each pair of cameras counts once, so trials of few and of many cameras compare."""
        new = {c.view.name: c.view.people(self.instants) for c in corrections}
        people, centres = self.people | new, self._centres | {k: p.centre for k, p in new.items()}
        total = np.zeros((3, len(self.instants)))
        for name in new:
            near = self._near(name, centres)
            found = Agreement.of(new[name], [people[other] for other in near])
            was, now = (1 - np.isin(names, list(new)) / 2 for names in (self._partners[name], near))
            total += [was @ self.agreement[name].gains, now @ found.gains, now @ found.rooms]
        first, last = corrections[0].during
        return Trial(*total[:, (self.instants >= first) & (self.instants <= last)])

    def worst_period(self, name: str) -> Period | None:
        """If it is clearly under half as good as the rest, by Levin and Kline's scan (1985)."""
        found, count = self.agreement[name], len(self.instants)
        if count < 2 * _PERIODS:
            return None
        edges = np.arange(_PERIODS + 1) * count // _PERIODS
        gain, room = (np.append(0, terms.cumsum())[edges] for terms in (found.gain, found.room))
        start, stop = np.triu_indices(_PERIODS + 1, 1)
        share = ((room[stop] - room[start]) / (room[-1] + 1)).clip(0.05, 0.95)
        best = ((share * gain[-1] - gain[stop] + gain[start]) / np.sqrt(share - share**2)).argmax()
        first, last = edges[start[best]], edges[stop[best]] - 1
        within = (np.arange(count) >= first) & (np.arange(count) <= last)
        low, high = (kappa(found.gain[side], found.room[side]) for side in (within, ~within))
        lost = standard_errors((high * found.room - found.gain)[within], found.room[within])
        visits = found.visits(_PERIODS // 2) @ (found.shared.any(0) & within[found.people.instant])
        if not (
            low < high / 2
            and visits > _MIN_VISITS
            and lost > 4
            and standard_errors(found.gain[~within], found.room[~within]) > 4
        ):
            return None
        ends = np.concatenate([[-np.inf], self.instants[1:-1], [np.inf]])
        return Period(ends[first], ends[last], low, high)

    def _near(self, name: str, centres: dict[str, complex]) -> list[str]:
        place = self.views[name].rig.places
        names = [k for k in centres if k != name and self.views[k].rig.places == place]
        return [names[k] for k in nearest(centres[name], np.array([centres[k] for k in names]))]
