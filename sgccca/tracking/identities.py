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
from sgccca.tracking.appearance import LONG_ENOUGH, Centring, SimilarityModel, unit
from sgccca.tracking.records import NONE, ROUNDING, Settings

_WINDOW = 0.5  # seconds whose features are summed at a time
_RECENT, _PENDING, _KEPT = 2, 6, 14  # windows: compared, not yet a person's, and held for learning
_REMEMBERED = 200  # people
_PAIRS = 2_000  # of each kind, from which `SimilarityModel` is learnt
_CONTINUITY = 3.0, 12.0  # log-odds


@dataclass
class _Track:
    person: int
    last_seen: float
    features: np.ndarray | float = 0.0  # summed in the present window
    continuity: deque[float] = field(default_factory=lambda: deque([np.inf], _PENDING))
    windows: deque[np.ndarray] = field(default_factory=lambda: deque(maxlen=_KEPT))

    @property
    def recent(self) -> np.ndarray:
        return unit(np.sum(list(self.windows)[-_RECENT:], 0))


class Identities:
    """Called with each instant that an online `Follower` decides. Its memory does not grow."""

    def __init__(self, settings: Settings | None = None) -> None:
        self._settings, self._centring = settings or Settings(), Centring()
        self._tracks: dict[int, _Track] = {}
        self._people, self._reviewed = 0, -np.inf
        self._gallery: dict[int, tuple[np.ndarray, int]] = {}  # summed features, and their number
        self._same, self._different = deque[float](maxlen=_PAIRS), deque[float](maxlen=_PAIRS)
        self._similarity = SimilarityModel()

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
        if features is not None and (arrivals or now - self._reviewed >= _WINDOW - ROUNDING):
            self._reviewed = now
            self._review([self._tracks[number] for number in present])
        for number in present if arrivals or self._reviewed == now else ():
            if self._tracks[number].person == NONE:
                self._tracks[number].person = self._people = self._people + 1
        return np.array([NONE if n == NONE else self._tracks[n].person for n in person.tolist()])

    def _review(self, present: list[_Track]) -> None:
        present = [own for own in present if isinstance(own.features, np.ndarray)]
        for own in present:
            own.windows.append(unit(np.asarray(own.features)))
            own.features = 0.0
        if not present:
            return
        recent = np.stack([own.recent for own in present])
        self._learn(present, recent)
        if self._similarity.slope and self._gallery:
            self._reassign(present, recent)
        for own in present:
            own.continuity.append(np.inf)
            if len(own.windows) > _PENDING and own.person != NONE:
                self._remember(own.person, list(own.windows)[-_PENDING - 1 :][:_RECENT])

    def _learn(self, present: list[_Track], recent: np.ndarray) -> None:
        self._different.extend((recent @ recent.T)[np.triu_indices(len(recent), 1)][:50].tolist())
        apart = 2 * _RECENT + round(LONG_ENOUGH / _WINDOW)
        for own, now in zip(present, recent, strict=True):
            if len(own.windows) >= apart:
                self._same.append(float(now @ unit(np.sum(list(own.windows)[:_RECENT], 0))))
        self._similarity = SimilarityModel.fit(np.array(self._same), np.array(self._different))

    def _reassign(self, present: list[_Track], recent: np.ndarray) -> None:
        """The best one-to-one match of tracks to people, in which any track may be a stranger."""
        unseen = {own.person for own in self._tracks.values()} - {own.person for own in present}
        people = np.array([person for person in self._gallery if person not in unseen], np.int64)
        if not len(people):
            return
        sums = (self._gallery[person] for person in people)
        means = np.stack([total / count for total, count in sums])
        held = np.array([own.person for own in present])
        gain = self._similarity(recent @ means.T) - np.log(len(people)) - self._settings.newcomer
        stays = np.clip([min(own.continuity) for own in present], *_CONTINUITY)
        known = np.isin(held, people)
        gain = np.where(held[:, None] == people, np.maximum(gain, 0) + stays[:, None], gain)
        for row, column in zip(*linear_sum_assignment(gain.clip(0), maximize=True), strict=True):
            if gain[row, column] > 0:
                present[row].person, known[row] = int(people[column]), False
        # A track that has lost its number to another takes the one that the other had, if any.
        free = sorted(set(held.tolist()) - {own.person for own in present} - {NONE})
        for row in np.flatnonzero(known):
            present[row].person = free.pop() if free else NONE

    def _end(self, track: _Track) -> None:
        windows = list(track.windows)[-_PENDING:]
        for start in range(len(windows) - _RECENT + 1):
            self._remember(track.person, windows[start : start + _RECENT])

    def _remember(self, person: int, windows: list[np.ndarray]) -> None:
        total, count = self._gallery.pop(person, (0.0, 0))
        self._gallery[person] = total + unit(np.sum(windows, 0)), count + 1
        if len(self._gallery) > _REMEMBERED:
            del self._gallery[next(iter(self._gallery))]
