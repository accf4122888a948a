"""Waiting between attempts to reach another machine."""

import time
from threading import Event

_FIRST, _LONGEST = 0.5, 10.0  # seconds


class Backoff:
    """Pauses that double, and begin anew after an attempt that has lasted."""

    def __init__(self, stop: Event) -> None:
        self._stop, self._pause, self._began = stop, 0.0, time.monotonic()

    def wait(self) -> bool:
        """Until the next attempt, of which the first is at once; False if `stop` is set."""
        if time.monotonic() - self._began > 2 * _LONGEST:
            self._pause = _FIRST
        stopped = self._stop.wait(self._pause)
        self._pause, self._began = min(max(2 * self._pause, _FIRST), _LONGEST), time.monotonic()
        return not stopped
