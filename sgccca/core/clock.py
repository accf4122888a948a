"""The one clock: a camera is a sequence of time-stamped pictures, and instants are made of those.

Frame numbers and rates are only ways to get the stamps. `Stamps` says when one camera took each
picture, `Clock` which pictures of all cameras form an instant, and `WallClock` what date and time
a second of the recording was. `timeline` gives a tracker the seconds of those instants.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

_SHARE_OF_INTERVAL = 0.55  # just over half, so that a camera in antiphase still finds a partner
_WITHOUT_INTERVAL = 0.02  # seconds of tolerance
_WIDEST_TOLERANCE = 0.3  # seconds, to which it grows while cameras slow down
_JITTER_PICTURES, _JITTER_SECONDS = 1.25, 0.05  # to be off by more than both is no jitter
_BURST = 8  # pictures, over which stamps that came in bunches even out
_SAME_RATE = 0.05  # relative difference
_TIE = 1e-5  # seconds; a picture halfway between two instants always joins the earlier


@dataclass(frozen=True, eq=False)
class Stamps:
    """When one camera took its pictures, which are numbered from 0.

    Args:
        rate: Pictures a second while none is lost; None if nothing says.
        ticks: [pictures] intervals of that rate since the first picture; None if they are evenly
            spaced. They rise, except where a file repeats the end of the one before it.
        start: The first picture's date and time, if known.
        length: The number of pictures, or 0 if unknown.
    """

    rate: float | None = None
    ticks: np.ndarray | None = None
    start: datetime | None = None
    length: int = 0

    @classmethod
    def of(cls, seconds: np.ndarray, header: float | None = None) -> Self:
        """From each picture's time. The rate in a `header` only undoes the times' rounding.

        >>> lossy = Stamps.of(np.array([5.0, 5.1, 5.2, 5.5, 5.6]))
        >>> lossy.rate, lossy.ticks.tolist()
        (10.0, [0.0, 1.0, 2.0, 5.0, 6.0])
        """
        count, seconds = len(seconds), seconds - seconds[:1]
        fresh = seconds[~_repeats(seconds)]
        if len(fresh) < 2:
            return cls(header, length=count)
        steps, span = np.diff(fresh), fresh[-1]
        shortest = np.quantile(steps, 0.1, method="lower")
        multiples = steps / steps[abs(steps / shortest - 1) < 0.25].mean()
        intervals = np.rint(multiples).clip(1).sum()
        # Lost pictures leave whole intervals empty. Stamps that come in bunches fit any tiny one.
        lattice = np.mean(abs(multiples - np.rint(multiples)) < 0.15) > 0.9 and shortest > 0.004
        off_even = abs(seconds - np.linspace(0, span, count)).max()
        jitter = max(_JITTER_PICTURES * span / (count - 1), _JITTER_SECONDS)
        steady = off_even <= jitter and len(fresh) == count and not (lattice and intervals >= count)
        if steady or lattice:
            rate = (count - 1 if steady else intervals) / span
        else:
            reach = min(_BURST, len(steps))
            rate = np.quantile(reach / (fresh[reach:] - fresh[:-reach]), 0.9)
        rate = header if header and abs(header - rate) * span < 0.1 else float(f"{rate:.7g}")
        return cls(rate, None if steady else (seconds * rate).round(4), length=count)

    def at_rate(self, stated: float | None) -> Self:
        """Under a rate that the user states. Uneven stamps that bear it out stay as they are."""
        if not stated or not self.rate or self.ticks is None:
            return replace(self, rate=stated or self.rate)
        slowest = self.rate / np.quantile(np.diff(self.ticks).clip(1), 0.9)
        mean = self.rate * (self.length - 1) / self.ticks.max()
        if min(slowest, mean) * (1 - _SAME_RATE) < stated < self.rate * (1 + _SAME_RATE):
            return self
        return replace(self, rate=stated)

    def ticks_of(self, numbers: np.ndarray) -> np.ndarray:
        """Of these pictures. Beyond the footage they go on evenly."""
        if self.ticks is None:
            return numbers.astype(float)
        within = numbers.clip(0, self.length - 1)
        return self.ticks[within] + (numbers - within)

    def repeats(self, numbers: np.ndarray) -> np.ndarray:
        """Whether an earlier file has already shown the moments of these pictures."""
        if self.ticks is None:
            return np.zeros(len(numbers), bool)
        return np.isin(numbers, np.flatnonzero(_repeats(self.ticks, 0.25)))


def _repeats(times: np.ndarray, margin: float = 0.0) -> np.ndarray:
    """Those that fall back, until they have passed the latest before them by `margin`."""
    latest = np.maximum.accumulate(np.append(-np.inf, times[:-1]))
    after_one = np.append(False, times[:-1] < latest[1:])
    return (times <= latest + 1e-6) | (after_one & (times < latest + margin))


class Clock:
    """Groups pictures into instants, with at most one picture from each camera.

    The camera with the most pictures sets the first instants. Each further camera's pictures
    join their nearest instant within the tolerance, or else become instants themselves.

    Args:
        times: For each camera, the rising seconds of its pictures.
        tolerance: In seconds. By default it is just over half of the fastest camera's interval,
            and wider where both sides have slowed down.
        rate: Numbers the instants as frames of this rate, so that a pause leaves a gap. Without
            it they are numbered from 0.

    Attributes:
        frames: For each camera, its pictures' instants.
        widest: The most seconds by which a picture differs from its instant.
    """

    def __init__(
        self, times: Sequence[np.ndarray], tolerance: float | None = None, rate: float | None = None
    ) -> None:
        intervals = [np.median(np.diff(own)) for own in times if len(own) > 1]
        usual = _SHARE_OF_INTERVAL * min(intervals) if intervals else _WITHOUT_INTERVAL
        self.tolerance, self._widens = float(tolerance or usual), not tolerance
        self.times, self._instants = times, np.empty(0)
        joined = list(times)
        for camera in sorted(range(len(times)), key=lambda camera: -len(times[camera])):
            joined[camera] = np.sort(self._join(times[camera]))
            self._instants = np.union1d(self._instants, joined[camera])
        number = np.arange(len(self._instants))
        if rate:  # the nearest frame, or the next that is free
            closest = np.floor(self._instants * rate + 0.5 - 1e-6).astype(np.int64)
            number += np.maximum.accumulate(closest - number)
        self.frames = [number[self._instants.searchsorted(own)] for own in joined]
        self.widest = float(abs(np.concatenate(joined) - np.concatenate(times)).max(initial=0))

    def instants(self, time: np.ndarray, camera: np.ndarray) -> np.ndarray:
        """[rows] each box's instant: that of its camera's picture which is nearest in time."""
        frame = np.zeros(len(time), np.int64)
        for index in np.unique(camera):
            if len(self.times[index]):
                own = camera == index
                frame[own] = self.frames[index][nearest(self.times[index], time[own])]
        return frame

    def _join(self, times: np.ndarray) -> np.ndarray:
        """The time of the instant that each picture joins or founds."""
        joined = times.copy()
        pictures, instants = np.arange(len(times)), self._instants
        own_reach, reach = self._reach(times), self._reach(instants)
        while len(pictures) and len(instants):
            wanted = nearest(instants, times[pictures] - _TIE)
            tolerance = np.minimum(own_reach[pictures], reach[wanted]) + 1e-6
            near = abs(instants[wanted] - times[pictures]) <= tolerance
            pictures, wanted = pictures[near], wanted[near]
            # Of the pictures that want one instant, the nearest gets it; the rest try again.
            by_gap = np.argsort(abs(instants[wanted] - times[pictures]), kind="stable")
            taken, first = np.unique(wanted[by_gap], return_index=True)
            joined[pictures[by_gap[first]]] = instants[taken]
            pictures = np.delete(pictures, by_gap[first])
            instants, reach = np.delete(instants, taken), np.delete(reach, taken)
        return joined

    def _reach(self, times: np.ndarray) -> np.ndarray:
        """The tolerance at each of the rising times. A lone picture shows no slower rate."""
        gaps = np.diff(times, prepend=-np.inf, append=np.inf)
        local = _SHARE_OF_INTERVAL * np.minimum(gaps[:-1], gaps[1:])
        slowed = self._widens & (local <= _WIDEST_TOLERANCE)
        return np.maximum(np.where(slowed, local, 0), self.tolerance)


def nearest(rising: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each of the values, the index of the nearest in `rising`."""
    after = np.searchsorted(rising, values).clip(max=len(rising) - 1)
    before = (after - 1).clip(min=0)
    return np.where(abs(values - rising[before]) <= abs(rising[after] - values), before, after)


def picture_numbers(
    frames: ArrayLike, first: int, rate: float, known: np.ndarray | None
) -> np.ndarray:
    """A camera's picture that is nearest in time to each of the rig's frames.

    Frame n is picture `first + rate × n`, unless `known` [2, K] lists some rising frames with
    their pictures. The others then lie evenly between those, and go on at `rate` beyond them.
    """
    frames = np.asarray(frames)
    if known is None or not known.size:
        return first + np.rint(frames * rate).astype(np.int64)
    beyond = frames - frames.clip(known[0, 0], known[0, -1])
    return np.rint(np.interp(frames, *known) + beyond * rate).astype(np.int64)


@dataclass(frozen=True)
class WallClock:
    """The date and time of the recording's second 0. Without a zone it is local time.

    >>> WallClock(datetime.fromisoformat("2026-06-01T10:00:00+02:00")).iso([61.5]).tolist()
    ['2026-06-01T10:01:01.500+02:00']
    """

    origin: datetime

    def iso(self, seconds: ArrayLike) -> np.ndarray:
        """ISO 8601 text to the millisecond; None for NaN."""
        seconds = np.asarray(seconds, float)
        known, local = np.isfinite(seconds), self.origin.replace(tzinfo=None)
        milliseconds = np.rint(np.where(known, seconds, 0) * 1e3 + local.microsecond / 1e3)
        moments = np.datetime64(local, "s") + milliseconds.astype("timedelta64[ms]")
        zone = self.origin.isoformat()[len(local.isoformat()) :]
        return np.where(known, np.datetime_as_string(moments).astype(object) + zone, np.array(None))

    def twinned(self, table: pd.DataFrame, *columns: str) -> pd.DataFrame:
        """The table, ending in a column such as `start_at` for each of these columns of seconds."""
        return table.assign(**{f"{c}_at": pd.array(self.iso(table[c]), "str") for c in columns})
