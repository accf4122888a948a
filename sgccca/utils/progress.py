"""Progress bars for long jobs."""

import sys

from tqdm import tqdm


def progress_bar(step: str, unit: str, total: int | None = None) -> tqdm:
    """Silent for short jobs, and sparing in a log file."""
    interval = 0.2 if sys.stderr.isatty() else 5
    return tqdm(desc=step, unit=unit, total=total, unit_scale=True, delay=3, mininterval=interval)
