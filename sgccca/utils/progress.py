"""Progress bars for long jobs."""

import sys

from tqdm import tqdm


def rough_duration(seconds: float) -> str:
    """
    >>> rough_duration(0.2), rough_duration(200), rough_duration(9000), rough_duration(90_000)
    ('1 s', '3 min', '2.5 h', '25 h')
    """
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    if seconds < 5400:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:,.{1 if seconds < 36_000 else 0}f} h"


def progress_bar(step: str, unit: str, total: int | None = None) -> tqdm:
    """Silent for short jobs, and sparing in a log file."""
    interval = 0.2 if sys.stderr.isatty() else 5
    return tqdm(desc=step, unit=unit, total=total, unit_scale=True, delay=3, mininterval=interval)
