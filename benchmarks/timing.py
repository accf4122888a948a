"""What a benchmark measures with, and what it returns."""

import resource
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module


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


def peak_memory() -> float:
    """The most bytes that this process has held."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )


def measure_topic(topic: str) -> list[tuple[Timing, float]]:
    """Each timing with the process's peak bytes up to then."""
    import torch

    torch.set_num_threads(1)
    timings = import_module(f"benchmarks.bench_{topic}").measure()
    return [(timing, peak_memory()) for timing in timings]
