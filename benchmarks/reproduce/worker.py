"""One run, inside a worker process that pays for its imports once."""

import time
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import torch

from benchmarks.reproduce.plan import Run
from sgccca.cli import main


def perform(run: Run, folder: Path) -> str:
    """Start or resume the run, and say how it went."""
    torch.set_num_threads(1)  # the order of sums, and so the last digit, depends on the count
    folder.mkdir(parents=True, exist_ok=True)
    log, start = folder / "output.log", time.process_time()
    with log.open("a") as output, redirect_stdout(output), redirect_stderr(output):
        status = main([*run.words, "logger.mode=disabled", f"output_dir='{folder}'"])
    outcome = f"failed; see {log}" if status else f"{time.process_time() - start:.0f} s"
    return f"{' '.join(run.words)}: {outcome}"
