"""When to link, and who gets a number: once the recording is known, or as it comes."""

import numpy as np
from scipy.special import expit

from sgccca.tracking.bodies.filter import GAP
from sgccca.tracking.motion import collapsed
from sgccca.tracking.people import CONFIRMED, People
from sgccca.utils.arrays import NONE

_FALSE_TRACK, _BRIEF = (
    12.0,
    2.0,
)  # log-odds against a track of no length, which fade in so many seconds
_ALONE = 0.25  # what a second counts towards that if only one camera sees it

_BLOCK, _LAG = 60.0, 20.0  # seconds between links, and before each that are linked again
_LIVE_BLOCK, _LIVE_LAG = 10.0, 4.0
_DOUBTFUL = 15.0  # a continuity below which an encounter is soon looked at again
_SOON = 1.0  # seconds
_NEAR = 1.0  # metres within which a newcomer may be somebody whom the filter is losing
_RECOGNISED = 3.0  # the weight of look that recognises who has come back: about two seconds


class Offline:
    """Links at fixed times, so that the size of a batch changes nothing.

    Attributes:
        due: The time before which sightings are to be added, until `link` is called.
    """

    def __init__(self, people: People) -> None:
        self._people, self.due = people, _BLOCK
        self._tracklets, self._persons = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
        self._totals: dict[int, list[float]] = {}  # each person's support, seconds and end

    def link(self, gaits: np.ndarray, now: float) -> None:
        """`now` is the time of the next sighting, and infinite at the recording's end."""
        settle = self.due - _LAG if now < np.inf else now
        tracklets, whole = self._people.link(gaits, settle)
        done = tracklets["start"] < settle
        self._tracklets.append(tracklets["id"][done])
        self._persons.append(tracklets["person"][done])
        seconds = whole["measured"] + _ALONE * (whole["seconds"] - whole["measured"])
        totals = np.column_stack([whole["support"], seconds, whole["end"]])[done]
        self._totals.update(zip(whole["person"][done].tolist(), totals.tolist(), strict=True))
        self.due = (np.floor(now / _BLOCK) + 1) * _BLOCK

    def people(self, last: float) -> tuple[np.ndarray, np.ndarray]:
        """Each tracklet's person and its existence, for a recording that ends at `last` seconds."""
        person = np.concatenate(self._persons)[np.concatenate(self._tracklets).argsort()]
        totals = np.zeros((self._people.count, 3))
        totals[list(self._totals)] = np.reshape(list(self._totals.values()), (-1, 3))
        support, seconds, end = totals[person].T
        # The briefer a track, the likelier it is a glitch, unless the recording cuts it short.
        brief = np.exp(-seconds / _BRIEF) * (end < last) * (end >= _BRIEF)
        return np.where(support > CONFIRMED + _FALSE_TRACK * brief, person, NONE), expit(support)


class Online:
    """Links when someone arrives, soon after a doubtful encounter, and otherwise seldom."""

    saved = "_due", "_linked", "_numbers"

    def __init__(self, people: People) -> None:
        self._people, self._due, self._linked = people, 0.0, -np.inf
        self._numbers: dict[int, int] = {}  # each body's person

    def numbers(self, sightings: np.ndarray, gaits: np.ndarray, now: float) -> np.ndarray:
        """For one instant's sightings, once added: each one's person, or NONE while unknown."""
        bodies, support = sightings["body"].tolist(), sightings["total_support"]
        numbered = np.array([body in self._numbers for body in bodies], bool)
        doubtful = numbered & (sightings["continuity"] < _DOUBTFUL)
        if doubtful.any() or self._people.appearance.informative:
            self._due = min(self._due, now + _SOON)
        waiting = ~numbered & (support > CONFIRMED) & (sightings["existence"] > 0)
        new = (support - sightings["support"] <= CONFIRMED) | (now >= self._linked + _SOON / 2)
        if now >= self._due or (waiting & new).any():
            tracklets, whole = self._people.link(gaits, np.floor(now - _LIVE_LAG))
            self._linked, self._due = now, now + _LIVE_BLOCK
            self._renumber(whole[whole["id"] == tracklets["id"]], now)
        return np.array([self._numbers.get(body, NONE) for body in bodies], np.int64)

    def _renumber(self, chains: np.ndarray, now: float) -> None:
        """A newcomer waits for a number while they may turn out to be somebody who has one."""
        published, place = self._people.published, collapsed(chains["tail"])[0][:, :2] @ [1, 1j]
        known = np.array([person in published for person in chains["person"].tolist()], bool)
        waits = chains["seconds"] < _SOON
        waits[~known] &= (abs(place[~known, None] - place[known]) < _NEAR).any(1)
        present = known & (chains["end"] >= now - GAP)
        if self._people.appearance.informative and present.sum() < len(published):
            waits |= chains["clear"] + 0.2 * chains["seconds"] < _RECOGNISED
        shown = chains[known | ((chains["support"] > CONFIRMED) & ~waits)]
        shown = shown[shown["end"].argsort()]  # a body may have been two people
        self._numbers = dict(zip(shown["body"].tolist(), shown["person"].tolist(), strict=True))
        published.update(self._numbers.values())
