"""When cameras gave no pictures. Nobody is taken to have left for being unseen in that time.

A set of cameras is a number with one bit for each, and beyond 64 cameras the bits are shared.
"""

import numpy as np

LONGEST_OUTAGE = 120.0  # seconds after which it is no longer known who is still there

_PAUSE = 1.05  # seconds between two pictures, beyond which the camera was out
_EXPOSURE = 0.2  # seconds of watching that one picture is worth
_SEVERAL, _LONGEST_STALL = 2, 10.0  # boxes and seconds; see `Outages.infer`
_REMEMBERED = 3 * LONGEST_OUTAGE  # seconds, which also cover a tracker's window

OUTAGE = np.dtype([("camera", "i8"), ("start", "f8"), ("end", "f8")])


class Outages:
    """The recent outages of C cameras. Times are seconds on any one clock, and rise."""

    saved = "_ended", "_last", "_now", "_told"

    def __init__(self) -> None:
        self._ended = np.empty(0, OUTAGE)
        self._last = np.empty(0)  # [C] the time from which a gap would count; NaN if none would
        self._now, self._told = -np.inf, False

    def watch(self, time: float, examined: np.ndarray) -> None:
        """The next instant, from a source that knows which cameras [C] gave a picture."""
        if not self._told:
            self._told, self._last = True, np.full(len(examined), time)
        self._forget(time)
        self._end(np.flatnonzero(examined & (time - self._last > _PAUSE)), time)
        self._last[examined], self._now = time, time

    def infer(self, time: np.ndarray, boxes: np.ndarray) -> None:
        """The next instants [B] of a source that does not know, with their counts of boxes [B, C].

        A table does not tell an empty picture from a missing one. But when several people vanish
        at once, and several are there at once a few seconds later, the camera has stalled.
        """
        if self._told or not len(time):
            return
        if not len(self._last):
            self._last = np.full(boxes.shape[1], np.nan)
        self._forget(time[0])
        for now, count in zip(time.tolist(), boxes, strict=True):
            gap, several = now - self._last, count >= _SEVERAL
            self._end(np.flatnonzero(several & (gap > _PAUSE) & (gap <= _LONGEST_STALL)), now)
            self._last[count > 0] = np.nan
            self._last[several] = now

    def recent(self, origin: float = 0.0) -> np.ndarray:
        """`OUTAGE` records in seconds since `origin`. One that still lasts ends now."""
        lasting = np.flatnonzero(self._now - self._last > _PAUSE)
        outages = np.append(self._ended, self._records(lasting, self._now))
        outages["start"] -= origin
        outages["end"] -= origin
        return outages

    def _end(self, cameras: np.ndarray, time: float) -> None:
        if len(cameras):
            self._ended = np.append(self._ended, self._records(cameras, time))

    def _forget(self, time: float) -> None:
        self._ended = self._ended[self._ended["end"] > time - _REMEMBERED]

    def _records(self, cameras: np.ndarray, end: float) -> np.ndarray:
        records = np.empty(len(cameras), OUTAGE)
        records["camera"], records["end"] = cameras, end
        records["start"] = self._last[cameras] + _EXPOSURE
        return records


def camera_sets(camera: np.ndarray, group: np.ndarray, groups: int) -> np.ndarray:
    """[groups] the set of the cameras [N] in each `group` [N]."""
    sets = np.zeros(groups, np.int64)
    np.bitwise_or.at(sets, group, _bit(camera))
    return sets


def unwatched(
    outages: np.ndarray, cameras: np.ndarray, start: np.ndarray, end: np.ndarray
) -> np.ndarray:
    """[N] the most seconds between `start` and `end` [N] for which one of `cameras` [N] was out."""
    most = np.zeros(len(cameras))
    for camera in np.unique(outages["camera"]):
        own = outages[outages["camera"] == camera]
        total = np.cumsum(own["end"] - own["start"])
        times = np.column_stack([own["start"], own["end"]]).ravel()
        so_far = np.column_stack([np.append(0, total[:-1]), total]).ravel()
        seconds = np.interp(end, times, so_far) - np.interp(start, times, so_far)
        most = np.maximum(most, seconds * (cameras & _bit(camera) != 0))
    return most * (end - start <= LONGEST_OUTAGE)


def _bit(camera: np.ndarray) -> np.ndarray:
    return np.int64(1) << (camera % 64)
