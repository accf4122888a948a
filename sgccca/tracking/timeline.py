"""Seconds for each instant: from time stamps, from a rate, or from how people move."""

import math
from pathlib import Path

import numpy as np

from sgccca.core.batch import Batch
from sgccca.errors import InputError, warn
from sgccca.geometry.person import PERSON_HEIGHT
from sgccca.tracking import links
from sgccca.tracking.records import BOX, NONE, Settings
from sgccca.utils.arrays import thinned

USUAL_RATE = 10.0  # frames a second, while nothing says otherwise
_WALKING = 0.7  # m/s across the line of sight, which a quarter of those who move exceed
_STRIDE = 0.5  # box heights of movement, which jitter cannot explain
_LONGEST_WAIT = 250  # pictures for a stride
_FOLLOWED, _LEAST_STRIDES = 5_000, 20  # boxes
_PLAUSIBLE = 1 / 5, 4.0  # the stated rate over that of the motion


class Timeline:
    """Rising seconds since the first instant, for frames that come in order. It never looks ahead.

    Args:
        rate: Frames a second, for instants without a time of their own. It may be changed.
        source: What messages name.
    """

    def __init__(self, rate: float | None = None, source: Path | str | None = None) -> None:
        self.rate, self._source = rate, source
        self.origin = 0.0  # the time of the first instant
        self._last: tuple[int, float] | None = None  # frame and seconds
        self._stamps: list[tuple[int, float]] = []  # the first and the latest that differed
        self._warned = False

    def of(self, batch: Batch) -> np.ndarray:
        """[B] for a batch. An instant's time is the mean of its boxes' known times."""
        stamps = np.full(batch.num_scenes, np.nan)
        if batch.time is not None and (known := batch.time.isfinite().numpy()).any():
            time, scene = batch.time.numpy()[known], batch.scene.numpy()[known]
            scenes, first, count = np.unique(scene, return_index=True, return_counts=True)
            stamps[scenes] = np.minimum.reduceat(time, first)  # equal times must not round apart
            stamps[scenes] += np.add.reduceat(time - stamps[scene], first) / count
        return np.array(list(map(self._next, batch.frame.tolist(), stamps.tolist())))

    def of_instant(self, frame: int, time: np.ndarray | None) -> np.ndarray:
        """[1] the same for one instant, whose boxes have the `time` [N]."""
        known = np.empty(0) if time is None else np.sort(time[np.isfinite(time)])
        stamp = known[0] + (known - known[0]).mean() if len(known) else np.nan
        return np.array([self._next(frame, float(stamp))])

    @property
    def stamped_rate(self) -> float | None:
        """Frames a second, by the time stamps so far."""
        if len(self._stamps) < 2:
            return None
        (first_frame, first), (frame, stamp) = self._stamps
        return (frame - first_frame) / (stamp - first)

    def _next(self, frame: int, stamp: float) -> float:
        fresh = not math.isnan(stamp) and self._is_fresh(frame, stamp)
        rate = self.rate or self.stamped_rate or USUAL_RATE
        if self._last is None:
            self.origin, seconds = stamp if fresh else frame / rate, 0.0
        else:
            step = (frame - self._last[0]) / rate
            seconds = self._last[1] + step
            if fresh and len(self._stamps) == 1:  # the first time comes after instants without one
                self.origin = stamp - seconds
            if fresh:
                seconds = stamp - self.origin
                if seconds <= self._last[1]:  # counting frames has run ahead of a coarse clock
                    seconds = self._last[1] + step / 2
        self._last = frame, seconds
        return round(seconds, 6)

    def _is_fresh(self, frame: int, stamp: float) -> bool:
        if self._stamps and stamp < self._stamps[-1][1]:
            raise InputError(
                f"time runs backwards, from {self._stamps[-1][1]:.10g} s at frame "
                f"{self._stamps[-1][0]} to {stamp:.10g} s at frame {frame}",
                "look for a clock that was set back or passed midnight, or for two recordings "
                "that were joined; correct the times, or leave them out and give fps",
                self._source,
            )
        if self._stamps and stamp == self._stamps[-1][1]:
            if not self._warned:
                self._warned = True
                warn(
                    f"frames {self._stamps[-1][0]} and {frame} have the same time, so the clock is "
                    "too coarse; tracking counts frames between its ticks"
                )
            return False
        self._stamps[1:] = [(frame, stamp)]
        return True


def rate_of_motion(batch: Batch) -> float | None:
    """Frames a second, if people walk at the usual pace; None if hardly anybody moves.

    Each box is followed in its camera until it has moved by half its height.
    """
    boxes, scene = np.zeros(len(batch), BOX), batch.scene.numpy()
    frames = batch.frame.numpy()
    if len(frames) < 2:
        return None
    boxes["frame"], boxes["camera"] = frames[scene], batch.camera.numpy()
    boxes["corners"], boxes["local_id"] = batch.box.numpy(), NONE
    step = np.median(np.diff(frames))
    for pictures_a_second in (2.0, 8.0):  # links adapt to the true rate only within limits
        boxes["time"] = (frames - frames[0])[scene] / step / pictures_a_second
        boxes["next"] = boxes["previous"] = boxes["velocity"] = 0
        links.link(boxes, 0, links.new_cameras(len(batch.rig)), Settings())
        if (speed := _speed(boxes)) is None:
            return None
        if _WALKING / speed / step < 2 * pictures_a_second:
            break
    return float(_WALKING / speed)


def _speed(boxes: np.ndarray) -> float | None:
    """Metres a frame."""
    left, top, right, bottom = boxes["corners"].T.astype(float)
    middle, height, frame, ahead = (left + right) / 2, bottom - top, boxes["frame"], boxes["next"]
    start = now = thinned(np.flatnonzero(height > 0), _FOLLOWED)
    least = max(_LEAST_STRIDES, 0.1 * len(start))
    speeds = [np.empty(0)]
    for _ in range(_LONGEST_WAIT):
        goes_on = ahead[now] > 0
        start, now = start[goes_on], (now + ahead[now])[goes_on]
        moved = 2 * abs(middle[now] - middle[start]) / (height[now] + height[start])
        far = moved > _STRIDE
        speeds.append((PERSON_HEIGHT * moved / (frame[now] - frame[start]))[far])
        start, now = start[~far], now[~far]
        if not len(now):
            break
    speed = np.concatenate(speeds)
    return float(np.quantile(speed, 0.75)) if len(speed) >= least else None


def warn_if_contradicted(stated: float, moving: float | None, said_by: str) -> None:
    """Compare the rate that `said_by` gives with that of the motion."""
    if moving is not None and not _PLAUSIBLE[0] < stated / moving < _PLAUSIBLE[1]:
        warn(
            f"the rate is {stated:.3g} frames a second by {said_by}, but how fast people move "
            f"suggests about {moving:.3g}; correct the rate, and check that times are in seconds "
            "and that the frames are one sequence"
        )


def warn_of_estimated_rate(moving: float | None, fix: str) -> None:
    how = f"{moving:.2g} frames a second are estimated from how people move" if moving else ""
    how = how or f"people move too little to estimate one, so {USUAL_RATE:g} a second are assumed"
    warn(
        f"no frame rate is given, and {how}; times may be off by a factor of two or more, so {fix}"
    )
