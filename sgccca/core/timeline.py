"""What a tracker needs of the clock: each instant's seconds, and which pictures were examined.

Neither needs to look ahead, so both serve a live system as they serve a recording.
"""

from collections import deque
from collections.abc import Sequence
from pathlib import Path
from statistics import median

import numpy as np

from sgccca.core.batch import Batch
from sgccca.errors import InputError, warn

USUAL_RATE = 10.0  # frames a second, while nothing says otherwise
_SHORTEST_STEP, _LONGEST_STEP = 0.0005, 2.0  # seconds between instants that can be tracked
_ROUNDING = 1e-4  # seconds
_LEAST_STEPS, _TICKS = 5, 255  # to judge the steps by, and the rate
_JUMP = 10.0  # seconds beyond what the frames explain, after which one stamp is not believed
_CAMERA_TIMEOUT = 2.0  # seconds without a box, after which a camera may have stopped
_RECENT_GAPS = 8  # of a camera's last gaps between pictures with boxes, the least is its stride


class Timeline:
    """Rising seconds since the first instant, for frames that come in order. It never looks ahead.

    Args:
        rate: Frames a second, for instants without a time of their own. It may be changed.
        source: What messages name.
        online: Whether to survive a wrong stamp. One that jumps ahead counts as the next frame,
            and is `in_doubt` until the one after it shows whether there was a pause. One that
            falls back is refused; if the next goes on from it, the clock was set back.
    """

    saved = (
        *("rate", "origin", "_stray", "_last", "_stamp", "_clocks", "_rates"),
        *("_steps", "_unusable", "_unusable_step"),
    )

    def __init__(
        self, rate: float | None = None, source: Path | str | None = None, online: bool = False
    ) -> None:
        self.rate, self._source, self._online = rate, source, online
        self.origin = 0.0  # the time of the first instant
        self.in_doubt = False  # whether the last instant's time is
        self._stray: float | None = None  # the last stamp, if it was not believed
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
            f"{_SHORTEST_STEP} to {_LONGEST_STEP:g} s",
            "check that times are in seconds, that fps is right, and that few frames are left out",
            self._source,
        )

    def _next(self, frame: int, stamps: dict[int, float]) -> float:
        self.in_doubt = self._online and bool(stamps) and self._jumps(frame, stamps)
        stamp = self._tick(frame, stamps) if stamps and not self.in_doubt else None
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
        if not _SHORTEST_STEP <= step <= _LONGEST_STEP + _ROUNDING:
            self._unusable, self._unusable_step = self._unusable + 1, step
        self._last = frame, before + max(step, 2 * _ROUNDING)
        return round(self._last[1], 6)

    def _jumps(self, frame: int, stamps: dict[int, float]) -> bool:
        """Whether it lies far ahead, unconfirmed. Two stamps in a row move the clock either way."""
        stray, self._stray = self._stray, None
        if self._stamp is None or self._last is None:
            return False
        counted = (frame - self._stamp[0]) / self._counting_rate
        stamp = min(stamps.values())
        ahead = stamp - self._stamp[1]
        rises = all(own >= self._clocks.get(camera, (0, own))[1] for camera, own in stamps.items())
        if rises and -_LONGEST_STEP <= ahead <= 2 * counted + _JUMP:
            return False
        if stray is None or stamp <= stray or (ahead < 0) != (stray < self._stamp[1]):
            self._stray = stamp
            return ahead > 0
        if ahead < 0:
            warn(f"the clock was set back by {counted - ahead:.6g} s; tracking goes on from there")
            step = max(counted, min(stamp - stray, _LONGEST_STEP / 2))
            self.origin, self._stamp = stamp - self._last[1] - step, (self._stamp[0], stamp - step)
            self._clocks.clear()
        return False

    @property
    def _counting_rate(self) -> float:
        return self.rate or self.stamped_rate or USUAL_RATE

    def _tick(self, frame: int, stamps: dict[int, float]) -> float | None:
        """The instant's time, if it is the latest yet. Cameras' clocks may differ a little."""
        least = min(stamps.values())  # equal times must not be rounded apart
        stamp = least + sum(own - least for own in stamps.values()) / len(stamps)
        for camera, own in stamps.items():
            self._require_forward(self._clocks.get(camera), frame, own, 0.0)
        self._require_forward(self._stamp, frame, stamp, _LONGEST_STEP)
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
                "look for a clock that was set back, or for two recordings "
                "that were joined; correct the times, or remove them and give fps",
                self._source,
            )


class Examined:
    """Which cameras' pictures went through the detector, as far as the boxes so far show.

    A table has no row for an empty picture, and none for one that was skipped or never taken. So a
    camera without a box counts as examined only where its rhythm makes a picture due, and only for
    two seconds after its last box: it may have stopped.

    Args:
        known: Each camera's `Footage.known`, which shows the gaps between its pictures. It rests on
            the whole recording, so it is not for online tracking.
    """

    saved = "_last", "_gaps"

    def __init__(self, known: Sequence[np.ndarray | None] = ()) -> None:
        self._known = known
        self._last: dict[int, tuple[int, float]] = {}  # frame and seconds of each one's last box
        self._gaps: list[deque[int]] = []

    def of(self, batch: Batch, seconds: np.ndarray) -> np.ndarray:
        """[B, cameras] for the next batch, whose instants are at `seconds` [B]."""
        frames = batch.frame.numpy()
        self._gaps = self._gaps or [deque(maxlen=_RECENT_GAPS) for _ in range(len(batch.rig))]
        boxed = np.zeros((len(frames), len(self._gaps)), bool)
        boxed[batch.scene.numpy(), batch.camera.numpy()] = True
        examined = boxed.copy()
        for camera, gaps in enumerate(self._gaps):
            last, heard = self._last.get(camera, (0, -np.inf))
            instants = zip(
                frames.tolist(), seconds.tolist(), boxed[:, camera].tolist(), strict=True
            )
            for scene, (frame, time, has_box) in enumerate(instants):
                if has_box:
                    gaps.extend([frame - last] if heard > -np.inf else [])
                    last, heard = frame, time
                elif gaps and time - heard <= _CAMERA_TIMEOUT:
                    examined[scene, camera] = (frame - last) % max(min(gaps), 1) == 0
            self._last[camera] = last, heard
        for camera, known in enumerate(self._known):
            if known is not None and known.size:
                after = known[0].searchsorted(frames)
                room = np.diff(known[1], prepend=-1, append=known[1, -1] + 2)[after] > 1
                examined[:, camera] &= boxed[:, camera] | room
        return examined
