"""Instants for cameras that share a clock but not a frame rate."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from sgccca.errors import InputError, warn
from sgccca.io.tables import Table

_SHARE_OF_INTERVAL = 0.55  # just over half, so that a camera in antiphase still finds a partner
_WITHOUT_INTERVAL = 0.02  # seconds
_PER_SECOND = {
    "ms(ecs?)?|milli(s|sec(ond)?s?)": 1e3,
    "[uμ]s(ecs?)?|micro(s|sec(ond)?s?)": 1e6,
    "ns(ecs?)?|nano(s|sec(ond)?s?)": 1e9,
    "min(ute)?s?": 1 / 60,
    "h(ou)?rs?|h": 1 / 3600,
    "s|sec(ond)?s?|unix|epoch|posix|utc": 1.0,
}


class Clock:
    """Groups pictures into instants, with at most one picture from each camera.

    The camera with the most pictures sets the first instants. Each further camera's pictures
    join their nearest instant within the tolerance, or else become instants themselves.
    """

    def __init__(self, times: Sequence[np.ndarray], tolerance: float | None = None) -> None:
        """`times` holds, for each camera, the rising times of its pictures."""
        intervals = [np.median(np.diff(own)) for own in times if len(own) > 1]
        usual = _SHARE_OF_INTERVAL * min(intervals) if intervals else _WITHOUT_INTERVAL
        self.tolerance = float(tolerance or usual)
        self._times = times
        self._instants = np.empty(0)
        self._joined = {}
        for camera in sorted(range(len(times)), key=lambda camera: -len(times[camera])):
            self._joined[camera] = self._join(times[camera])
            self._instants = np.union1d(self._instants, self._joined[camera])

    def instants(self, time: np.ndarray, camera: np.ndarray) -> np.ndarray:
        """[rows] each box's instant, numbered from 0 in time order."""
        joined = np.empty(len(time))
        for index in np.unique(camera):
            own = camera == index
            joined[own] = self._joined[index][np.searchsorted(self._times[index], time[own])]
        return np.searchsorted(self._instants, joined)

    def _join(self, times: np.ndarray) -> np.ndarray:
        """The time of the instant that each picture joins or founds."""
        joined = times.copy()
        pictures, instants = np.arange(len(times)), self._instants
        while len(pictures) and len(instants):
            wanted = _nearest(instants, times[pictures])
            near = abs(instants[wanted] - times[pictures]) <= self.tolerance * (1 + 1e-9)
            pictures, wanted = pictures[near], wanted[near]
            # Of the pictures that want one instant, the nearest gets it; the rest try again.
            by_gap = np.argsort(abs(instants[wanted] - times[pictures]), kind="stable")
            taken, first = np.unique(wanted[by_gap], return_index=True)
            joined[pictures[by_gap[first]]] = instants[taken]
            pictures, instants = np.delete(pictures, by_gap[first]), np.delete(instants, taken)
        return joined


def per_second(table: Table) -> float:
    """How many of the unit that the heading of `time` names make a second."""
    unit = table.unit("time")
    words = re.findall(r"[^\W\d_]+", unit)
    for spelling, count in _PER_SECOND.items():
        if any(re.fullmatch(spelling, word) for word in words):
            return count
    if words:
        warn(f'{table.path}: the unit "{unit[:30]}" of time is unknown, and is taken for seconds')
    return 1.0


def seconds_or_nan(table: Table) -> np.ndarray:
    """[rows] the `time` column, from numbers in its heading's unit, ISO 8601 dates or hh:mm:ss."""
    seconds = table.numbers_or_nan("time")
    if table.unit("time") and not np.isnan(seconds).all():
        seconds = seconds / per_second(table)
    if not np.isnan(seconds).any():
        return seconds
    index, written = table.labels("time")
    if ":" not in next(filter(None, written), ""):
        return seconds
    text = pd.Series(written).str.replace(",", ".")
    text = text.where(~text.str.match(r"\d\d?:"), "1970-01-01 " + text)
    moments = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")
    return (moments - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy()[index]


def read_seconds(table: Table) -> np.ndarray:
    """The same, where every row needs a time."""
    seconds = seconds_or_nan(table)
    if np.isnan(seconds).any() and ":" not in table.text("time")[0]:
        return table.numbers("time")  # which says what is wrong with the number
    fix = "write seconds, or a time such as 2025-06-30T14:03:07.120"
    table.refuse(np.isnan(seconds), "time is neither a number nor an ISO 8601 time", fix)
    return seconds


def warn_if_frames_drift(table: Table, frame: np.ndarray, camera: np.ndarray) -> None:
    """Notice cameras whose equal frame numbers have times that lie several frames apart."""
    try:
        rows = pd.DataFrame({"frame": frame, "camera": camera, "time": read_seconds(table)})
    except InputError:  # the column is only carried through
        return
    pictures = rows.groupby(["camera", "frame"])["time"].first()
    interval = pictures.groupby("camera").diff().median()
    spread = pictures.groupby("frame").agg(["min", "max", "size"]).query("size > 1")
    if (gap := (spread["max"] - spread["min"]).median()) > 2 * interval > 0:
        warn(
            f"{table.path}: boxes are matched by frame, but the times within one frame differ by "
            f"{gap:.3g}; to match by time, set time_tolerance in rig.yaml"
        )


def _nearest(rising: np.ndarray, values: np.ndarray) -> np.ndarray:
    after = np.searchsorted(rising, values).clip(max=len(rising) - 1)
    before = (after - 1).clip(min=0)
    return np.where(abs(values - rising[before]) <= abs(rising[after] - values), before, after)
