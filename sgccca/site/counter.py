"""From where people are to what they do: the events behind `run`'s tables and `live`'s output."""

from collections.abc import Iterable
from copy import deepcopy
from typing import Any, NamedTuple, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from sgccca.metrics.tracking import LONGEST_ABSENCE
from sgccca.site.borders import Band, Edge, Line
from sgccca.site.counting import LEAST_STAY
from sgccca.site.layout import Site

LINGERING = 10.0  # seconds on one side of an edge that count as much as the margin does
MEMORY = 60.0  # seconds out of sight after which a track has to earn its count again
_ROUNDING = 1e-4  # seconds
_AREA = "area:"  # borders are called by their kind and their name
_ORDER = {"appeared": 0, "entered": 2, "crossed": 1, "exited": 3, "left": 4}  # at one moment

_Moment = list[float]  # time, ground_x, ground_y


class Event(NamedTuple):
    """`type` is appeared or left for the area, entered or exited for a zone, or crossed."""

    time: float
    type: str
    track: int
    zone: str | None = None
    line: str | None = None
    direction: int | None = None
    ground_x: float | None = None
    ground_y: float | None = None

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in self._asdict().items() if value is not None}


class _Side(TypedDict):
    """One person at one border."""

    sure: bool  # whether they are in, as the events have it
    now: bool  # whether they were in when last seen
    met: _Moment | None  # where they were last on the border; None if beyond a line's end


class _Person(TypedDict):
    last: _Moment
    excused: float  # seconds since then in which their cameras were down
    sides: dict[str, _Side]  # empty while they are away
    stay: list[float]  # the first and the last time of their present stay in the area
    counts: bool
    held: list[list[Any]]  # their events, until they count


class Counter:
    """Turns positions into events, an instant or an hour at a time, with the same result.

    Each border has hysteresis: someone has changed sides once they are `MARGIN` past it, and the
    event is dated when they were on it. At an edge, `LINGERING` on the new side does too. Whoever
    is out of sight for `LONGEST_ABSENCE` has left, and crosses no line meanwhile. Zones are cut to
    the area. A track has events only once it counts as a person, by `counted_people`'s rule.

    Args:
        site: The shapes.
        state: What `state` gave, to go on from there. The shapes may have changed since.
        least_stay: Seconds in the area that make a track count.

    >>> door = Counter(Site(lines={"door": np.array([[0, 0], [0, 2]])}))
    >>> events = door.update([0, 1, 2], [7, 7, 7], [[-1.5, 1], [-0.5, 1], [0.5, 1]])
    >>> [(event.type, event.time, event.direction) for event in events + door.finish()]
    [('appeared', 0.0, None), ('crossed', 1.5, 1), ('left', 2.0, None)]
    """

    saved = ("_people", "_now")

    def __init__(
        self, site: Site, state: dict[str, Any] | None = None, least_stay: float = LEAST_STAY
    ) -> None:
        self._least_stay = least_stay - _ROUNDING
        self._borders: dict[str, Edge | Line] = {_AREA: Edge(site.area)} if site.area else {}
        for name, zone in site.zones.items():
            self._borders[f"zone:{name}"] = Edge(zone & site.area if site.area else zone)
        for name, ends in site.lines.items():
            self._borders[f"line:{name}"] = Line(ends, site.forward(name))
        self._people: dict[int, _Person] = dict(deepcopy(state["people"])) if state else {}
        sides = (side for person in self._people.values() for side in person["sides"].items())
        occupied = (name for name, side in sides if side["sure"] and name.startswith("zone:"))
        self._names = list(dict.fromkeys([_AREA, *self._borders, *occupied]))
        self._now: float | None = state["now"] if state else None

    def state(self) -> dict[str, Any]:
        """Plain data, as JSON holds it."""
        return {"now": self._now, "people": deepcopy([*map(list, self._people.items())])}

    def present(self) -> dict[int, list[str]]:
        """Who has appeared and not left, with the zones that they are in."""
        return {
            track: [n[5:] for n, side in sides.items() if n.startswith("zone:") and side["sure"]]
            for track, person in self._people.items()
            if person["counts"] and (sides := person["sides"]) and sides[_AREA]["sure"]
        }

    def update(
        self,
        time: ArrayLike,
        track: ArrayLike,
        ground: ArrayLike,
        now: float | None = None,
        unobserved: Iterable[int] = (),
    ) -> list[Event]:
        """The events that have become sure, by time. Some lie before those of earlier calls.

        Args:
            time: Seconds, one number or [N]; none before those of the last call.
            track: [N] people's numbers, each once in an instant.
            ground: [N, 2] their `ground_x` and `ground_y`.
            now: The time up to which all sightings are in; by default the latest `time`.
            unobserved: Tracks that no camera could have seen since the last call.
        """
        time, track = np.asarray(time, float), np.asarray(track, np.int64)
        now = float(time.max()) if now is None and time.size else now
        if now is None:
            return []
        for number in self._people.keys() & set(unobserved):
            self._people[number]["excused"] += now - (now if self._now is None else self._now)
        self._now, events = now, []
        rows = np.column_stack([np.broadcast_to(time, len(track)), np.reshape(ground, (-1, 2))])
        for number, moment, bands, follows in self._turning_points(track, rows):
            if not follows:
                events += self._expire(number, moment[0])
            events += self._see(number, moment, bands)
        for number in list(self._people):
            events += self._expire(number, now)
        return _in_order(events)

    def finish(self) -> list[Event]:
        """End every visit and stay where its person was last seen."""
        return _in_order(e for number in list(self._people) for e in self._expire(number, np.inf))

    def _turning_points(
        self, track: np.ndarray, rows: np.ndarray
    ) -> Iterable[tuple[int, _Moment, list[int], bool]]:
        """The sightings on both sides of each change of band or absence; the rest change nothing.

        Each comes with whether it `follows` an earlier one of its track without an absence.
        """
        order = np.lexsort([rows[:, 0], track])
        track, rows = track[order], rows[order]
        bands = np.full((len(self._names), len(rows)), Band.FAR_OUT, np.int8)  # of a removed zone
        bands[0] = Band.FAR_IN  # without an area
        for index, name in enumerate(self._names):
            if border := self._borders.get(name):
                bands[index] = border.bands(rows[:, 1:])
        follows, steady = np.zeros((2, len(rows)), bool)
        follows[1:] = (np.diff(track) == 0) & (np.diff(rows[:, 0]) <= LONGEST_ABSENCE + _ROUNDING)
        steady[1:] = follows[1:] & (np.diff(bands) == 0).all(0)
        kept = ~(steady & np.roll(steady, -1))
        columns = track, rows, bands.T, follows
        return zip(*(column[kept].tolist() for column in columns), strict=True)

    def _see(self, track: int, moment: _Moment, bands: list[int]) -> list[Event]:
        if track not in self._people:
            new = _Person(last=moment, excused=0.0, sides={}, stay=[], counts=False, held=[])
            self._people[track] = new
        person = self._people[track]
        sides, events = person["sides"], []
        begins_to_count = not person["counts"] and self._has_stayed(person, moment[0], bands[0])
        for name, band in zip(self._names, bands, strict=True):
            is_in, is_line = band >= Band.JUST_IN, name.startswith("line:")
            if (side := sides.get(name)) is None:
                side = sides[name] = _Side(sure=is_in and is_line, now=is_in, met=moment)
            elif side["now"] != is_in:
                side["now"], side["met"] = is_in, self._meeting(name, person["last"], moment)
            if side["sure"] == is_in:
                continue
            lingers = not is_line and side["met"] and moment[0] - side["met"][0] >= LINGERING
            is_far = band in (Band.FAR_OUT, Band.FAR_IN)
            if is_far or lingers or (name == _AREA and begins_to_count):
                side["sure"] = is_in
                events += [_event(track, name, is_in, side["met"])] if side["met"] else []
        person["last"], person["excused"] = moment, 0.0
        person["counts"] |= begins_to_count
        return self._released(person, events)

    def _has_stayed(self, person: _Person, time: float, band: int) -> bool:
        if band < Band.JUST_IN:
            return False
        stay, sides = person["stay"], person["sides"]
        was_in = bool(sides) and sides[_AREA]["now"]
        goes_on = stay and (was_in or time - stay[1] <= LONGEST_ABSENCE + _ROUNDING)
        person["stay"] = [stay[0] if goes_on else time, time]
        return time - person["stay"][0] >= self._least_stay

    def _meeting(self, name: str, start: _Moment, end: _Moment) -> _Moment | None:
        border = self._borders.get(name)  # it may have gone since the state was saved
        share = border.meeting((start[1], start[2]), (end[1], end[2])) if border else 1.0
        if share is None:
            return None
        return [a + share * (b - a) for a, b in zip(start, end, strict=True)]

    def _expire(self, track: int, time: float) -> list[Event]:
        """See someone out who has been out of sight for too long."""
        if (person := self._people.get(track)) is None:
            return []
        last, events = person["last"], []
        absence = time - last[0] - person["excused"]
        if absence > LONGEST_ABSENCE + _ROUNDING:
            for name, side in person["sides"].items():
                if side["sure"] and not name.startswith("line:"):
                    end = last if side["now"] else side["met"] or last
                    events.append(_event(track, name, False, end))
            person["sides"] = {}
        if absence > MEMORY:
            del self._people[track]
        return self._released(person, events)

    @staticmethod
    def _released(person: _Person, events: list[Event]) -> list[Event]:
        if not person["counts"]:
            person["held"] += map(list, events)
            return []
        held, person["held"] = person["held"], []
        return [*map(Event._make, held), *events]


def _event(track: int, border: str, is_in: bool, moment: _Moment) -> Event:
    kind, _, name = border.partition(":")
    time, x, y = round(moment[0], 6), *(round(v, 3) + 0.0 if v == v else None for v in moment[1:])
    if kind == "line":
        return Event(time, "crossed", track, None, name, 1 if is_in else -1, x, y)
    if kind == "zone":
        return Event(time, "entered" if is_in else "exited", track, name, None, None, x, y)
    return Event(time, "appeared" if is_in else "left", track, None, None, None, x, y)


def _in_order(events: Iterable[Event]) -> list[Event]:
    return sorted(events, key=lambda event: (event.time, event.track, _ORDER[event.type]))
