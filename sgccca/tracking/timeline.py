"""Seconds for each instant: from time stamps, from a rate, or from how people move."""

from pathlib import Path
from statistics import median

import numpy as np

from sgccca.core.batch import Batch
from sgccca.errors import InputError, warn
from sgccca.geometry.person import PERSON_HEIGHT
from sgccca.metrics.tracking import LONGEST_ABSENCE
from sgccca.tracking import links
from sgccca.tracking.records import BOX, NONE, ROUNDING, Settings
from sgccca.utils.arrays import thinned

USUAL_RATE = 10.0  # frames a second, while nothing says otherwise
_SHORTEST_STEP = 0.0005  # seconds between instants
_LEAST_STEPS, _TICKS = 5, 255  # to judge the steps by, and the rate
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
        self._stamp: tuple[int, float] | None = None  # frame and time of the clock's last tick
        self._clocks: dict[int, tuple[int, float]] = {}  # the same for each camera
        self._rates: list[float] = []  # between the first ticks
        self._steps, self._unusable, self._unusable_step = 0, 0, 0.0
        self._warned = False

    def of(self, batch: Batch) -> np.ndarray:
        """[B] for a batch."""
        scene = batch.scene.numpy()
        time = None if batch.time is None else batch.time.numpy()
        return self.of_boxes(batch.frame.numpy()[scene], batch.camera.numpy(), time)

    def of_boxes(
        self, frame: np.ndarray, camera: np.ndarray, time: np.ndarray | None
    ) -> np.ndarray:
        """[instants] for boxes [N]. An instant's time is the mean of its pictures' known times."""
        pictures: dict[int, dict[int, float]] = {number: {} for number in np.unique(frame).tolist()}
        if time is not None:
            order = np.lexsort([time, camera, frame])
            order = order[np.isfinite(time[order])]
            first = np.diff(frame[order], prepend=-1) | np.diff(camera[order], prepend=-1)
            rows = (values[order[first != 0]].tolist() for values in (frame, camera, time))
            for number, view, stamp in zip(*rows, strict=True):
                pictures[number][view] = stamp
        return np.array([self._next(*instant) for instant in pictures.items()])

    @property
    def stamped_rate(self) -> float | None:
        """Frames a second by the time stamps; a pause does not change it."""
        return median(self._rates) if self._rates else None

    def fault(self) -> InputError | None:
        """Whether nearly all instants so far lie too far apart to track, or absurdly close."""
        if self._unusable < max(0.9 * self._steps, _LEAST_STEPS):
            return None
        return InputError(
            f"instants lie about {self._unusable_step:.2g} s apart, and tracking needs "
            f"{_SHORTEST_STEP} to {LONGEST_ABSENCE:g} s",
            "check that times are in seconds, that fps is right, and that few frames are left out",
            self._source,
        )

    def _next(self, frame: int, stamps: dict[int, float]) -> float:
        stamp = self._tick(frame, stamps) if stamps else None
        if self._last is None:
            self.origin = frame / self._counting_rate if stamp is None else stamp
            self._last = frame, 0.0
            return 0.0
        before, first_tick = self._last[1], stamp is not None and not self._rates
        step = 0.0 if stamp is None or first_tick else stamp - self.origin - before
        if step <= 0:
            # After a tick, counting frames has run ahead of a coarse clock, and has to wait for it.
            slowed = 1.0 if stamp is None or first_tick else 0.5
            step = slowed * (frame - self._last[0]) / self._counting_rate
        if stamp is not None and first_tick:  # it comes after instants without a time
            self.origin = stamp - before - step
        self._steps += 1
        if not _SHORTEST_STEP <= step <= LONGEST_ABSENCE + ROUNDING:
            self._unusable, self._unusable_step = self._unusable + 1, step
        self._last = frame, before + max(step, 2 * ROUNDING)
        return round(self._last[1], 6)

    @property
    def _counting_rate(self) -> float:
        return self.rate or self.stamped_rate or USUAL_RATE

    def _tick(self, frame: int, stamps: dict[int, float]) -> float | None:
        """The instant's time, if it is the latest yet. Cameras' clocks may differ a little."""
        least = min(stamps.values())  # equal times must not be rounded apart
        stamp = least + sum(own - least for own in stamps.values()) / len(stamps)
        for camera, own in stamps.items():
            self._require_forward(self._clocks.get(camera), frame, own, 0.0)
        self._require_forward(self._stamp, frame, stamp, LONGEST_ABSENCE)
        self._clocks |= {camera: (frame, own) for camera, own in stamps.items()}
        if self._stamp is not None:
            if stamp == self._stamp[1] and not self._warned:
                self._warned = True
                warn(
                    f"frames {self._stamp[0]} and {frame} have the same time, so the clock is too "
                    "coarse; tracking counts frames between its ticks"
                )
            if stamp <= self._stamp[1]:
                return None
            if len(self._rates) < _TICKS:
                self._rates.append((frame - self._stamp[0]) / (stamp - self._stamp[1]))
        self._stamp = frame, stamp
        return stamp

    def _require_forward(
        self, earlier: tuple[int, float] | None, frame: int, stamp: float, slack: float
    ) -> None:
        if earlier is not None and stamp < earlier[1] - slack:
            raise InputError(
                f"time runs backwards, from {earlier[1]:.15g} s at frame {earlier[0]} to "
                f"{stamp:.15g} s at frame {frame}",
                "look for a clock that was set back or passed midnight, or for two recordings "
                "that were joined; correct the times, or give fps, which then replaces them",
                self._source,
            )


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
        if (rate := _WALKING / speed) / step < 2 * pictures_a_second:
            break
    return float(rate)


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
