"""Online: a person's number for each track, from nothing later than the instant itself.

Without features a track is a person. With them, the last seconds of each track are compared with
what every person looked like before, so that a number can pass to someone who has come back, and
two numbers can change places after a close encounter. Earlier answers stay as they were.
"""

from collections import deque
from dataclasses import dataclass, field

import numpy as np
from scipy.optimize import linear_sum_assignment

from sgccca.core.batch import Batch
from sgccca.tracking.appearance import LONG_ENOUGH, Centring, Likeness, unit
from sgccca.tracking.records import NONE, ROUNDING, Settings

_GLANCE = 0.5  # seconds whose features are summed at a time
_RECENT, _PENDING, _KEPT = 2, 6, 14  # glances: compared, not yet a person's, and held for learning
_REMEMBERED = 200  # people
_PAIRS = 2_000  # of each kind, from which `Likeness` is learnt
_CONTINUITY = 3.0, 12.0  # log-odds


@dataclass
class _Track:
    person: int
    last_seen: float
    features: np.ndarray | float = 0.0  # summed in the present glance
    continuity: deque[float] = field(default_factory=lambda: deque([np.inf], _PENDING))
    glances: deque[np.ndarray] = field(default_factory=lambda: deque(maxlen=_KEPT))

    @property
    def looks(self) -> np.ndarray:
        return unit(np.sum(list(self.glances)[-_RECENT:], 0))


class Identities:
    """Called with each instant that an online `Follower` decides. Its memory does not grow."""

    def __init__(self, settings: Settings | None = None) -> None:
        self._settings, self._centring = settings or Settings(), Centring()
        self._tracks: dict[int, _Track] = {}
        self._people, self._reviewed = 0, -np.inf
        self._gallery: dict[int, tuple[np.ndarray, int]] = {}  # summed looks, and their number
        self._same, self._different = deque[float](maxlen=_PAIRS), deque[float](maxlen=_PAIRS)
        self._likeness = Likeness()

    def __call__(self, batch: Batch, boxes: np.ndarray) -> np.ndarray:
        """[N] each box's person, from 1, or NONE while its track may be false."""
        now, track = float(boxes["time"][0]), boxes["track"]
        features = None if batch.embedding is None else self._centring(batch).numpy()
        absence = self._settings.max_absence + ROUNDING
        for number in [n for n, old in self._tracks.items() if now - old.last_seen > absence]:
            self._end(self._tracks.pop(number))
        person = np.where((track != NONE) & (boxes["existence"] > 0), track, NONE)
        present = [n for n in dict.fromkeys(person.tolist()) if n != NONE]
        arrivals = [n for n in present if n not in self._tracks]
        for number in present:
            own = self._tracks.setdefault(number, _Track(NONE, now))
            own.last_seen = now
            if features is not None:
                rows = np.flatnonzero(track == number)
                own.features = own.features + boxes["real"][rows] @ features[rows]
                own.continuity[-1] = min(own.continuity[-1], boxes["continuity"][rows[0]])
        if features is not None and now - self._reviewed >= _GLANCE - ROUNDING:
            self._reviewed = now
            self._review([self._tracks[number] for number in present])
        for number in present if arrivals or self._reviewed == now else ():
            if self._tracks[number].person == NONE:
                self._tracks[number].person = self._people = self._people + 1
        return np.array([NONE if n == NONE else self._tracks[n].person for n in person.tolist()])

    def _review(self, present: list[_Track]) -> None:
        present = [own for own in present if isinstance(own.features, np.ndarray)]
        for own in present:
            own.glances.append(unit(np.asarray(own.features)))
            own.features = 0.0
        if not present:
            return
        looks = np.stack([own.looks for own in present])
        self._learn(present, looks)
        if self._likeness.slope and self._gallery:
            self._reassign(present, looks)
        for own in present:
            own.continuity.append(np.inf)
            if len(own.glances) > _PENDING:
                self._remember(own.person, list(own.glances)[-_PENDING - 1 :][:_RECENT])

    def _learn(self, present: list[_Track], looks: np.ndarray) -> None:
        self._different.extend((looks @ looks.T)[np.triu_indices(len(looks), 1)][:50].tolist())
        apart = 2 * _RECENT + round(LONG_ENOUGH / _GLANCE)
        for own, now in zip(present, looks, strict=True):
            if len(own.glances) >= apart:
                self._same.append(float(now @ unit(np.sum(list(own.glances)[:_RECENT], 0))))
        self._likeness = Likeness.fit(np.array(self._same), np.array(self._different))

    def _reassign(self, present: list[_Track], looks: np.ndarray) -> None:
        """The best one-to-one match of tracks to people, in which any track may be a stranger."""
        unseen = {own.person for own in self._tracks.values()} - {own.person for own in present}
        people = np.array([person for person in self._gallery if person not in unseen], np.int64)
        if not len(people):
            return
        means = np.stack([total / count for total, count in map(self._gallery.get, people)])
        held = np.array([own.person for own in present])
        gain = self._likeness(looks @ means.T) - np.log(len(people)) - self._settings.newcomer
        stays = np.clip([min(own.continuity) for own in present], *_CONTINUITY)
        known = np.isin(held, people)
        gain = np.where(held[:, None] == people, np.maximum(gain, 0) + stays[:, None], gain)
        for row, column in zip(*linear_sum_assignment(gain.clip(0), maximize=True), strict=True):
            if gain[row, column] > 0:
                present[row].person, known[row] = int(people[column]), False
        for row in np.flatnonzero(known):  # someone else is more likely who this track was
            present[row].person = NONE

    def _end(self, track: _Track) -> None:
        glances = list(track.glances)[-_PENDING:]
        for start in range(len(glances) - _RECENT + 1):
            self._remember(track.person, glances[start : start + _RECENT])

    def _remember(self, person: int, glances: list[np.ndarray]) -> None:
        total, count = self._gallery.pop(person, (0.0, 0))
        self._gallery[person] = total + unit(np.sum(glances, 0)), count + 1
        if len(self._gallery) > _REMEMBERED:
            del self._gallery[next(iter(self._gallery))]
