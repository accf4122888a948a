"""What a benchmark measures with, and what it returns."""

import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Timing:
    work: str  # what was done, on which data
    unit: str  # what the seconds are per: "scene", "frame", "run"
    seconds: float
    baseline: str = ""
    baseline_seconds: float | None = None


def seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The best wall-clock time of a few runs, which leaves out warm-up and other programs."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)
