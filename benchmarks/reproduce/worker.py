"""One run, inside a worker process that pays for its imports once."""

import time
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import torch

from benchmarks.reproduce.plan import Run
from sgccca.cli import main

_SIGNALLED = 128  # an exit status above this one names a signal


def perform(run: Run, runs: Path) -> str:
    """Start or resume the run in its folder under `runs`, and say how it went."""
    torch.set_num_threads(1)  # the order of sums, and so the last digit, depends on the count
    (runs / run.folder).mkdir(parents=True, exist_ok=True)
    log, start = runs / run.folder / "output.log", time.process_time()
    with log.open("a") as output, redirect_stdout(output), redirect_stderr(output):
        status = main(run.words(runs))
    if status > _SIGNALLED:  # else Ctrl-C would only move on to the next run
        raise KeyboardInterrupt
    outcome = f"failed; see {log}" if status else f"{time.process_time() - start:.0f} s"
    return f"{' '.join(run.arguments)}: {outcome}"
