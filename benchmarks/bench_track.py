"""`track` beside `associate`, and the time and memory of a live update.

`python -m benchmarks.bench_track FRAMES [OPTION ...]` runs the command on so many frames.
"""

import sys
from collections.abc import Iterable
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from benchmarks.bench_associate import (
    associate,
    instants_of,
    long_rig,
    run_command,
    slowest_hundredth,
)
from benchmarks.recordings import like_terrace, like_wildtrack
from benchmarks.timing import Timing, peak_memory, seconds
from sgccca import Associator, Tracker
from sgccca.io.own_rig import Detections, read_rig_config
from sgccca.pipeline.runner import Runner
from sgccca.pipeline.track_driver import Outputs, track_files

_FRAMES, _UPDATES = 30_000, 100_000


def measure() -> Iterable[Timing]:
    terrace = like_terrace()
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for recording in (like_wildtrack(), terrace):
            rig, instants = (
                long_rig(recording, 1, folder),
                list(instants_of(recording, recording.frames)),
            )
            tracker = Tracker(rig)
            yield Timing(
                f"`Tracker.update`, {recording.name}, 99th percentile",
                "frame",
                slowest_hundredth(tracker.update, instants),
                "`Associator.instant`",
                slowest_hundredth(Associator(rig).instant, instants),
            )
        before = peak_memory()
        spent = seconds(
            lambda: sum(bool(tracker.update(b)) for b in islice(cycle(instants), _UPDATES)), 1
        )
        grown = (peak_memory() - before) / 1e6
        yield Timing(
            f"{_UPDATES:,} more updates; the peak grew by {grown:.1f} MB", "frame", spent / _UPDATES
        )

        torch.set_num_threads(2)
        rig, runner = long_rig(terrace, _FRAMES, folder), Runner()
        yield Timing(
            f"`track`, two threads, {_FRAMES:,} frames of {terrace.name}",
            "frame",
            seconds(partial(_track, rig, runner), 2) / _FRAMES,
            "`associate`",
            seconds(partial(associate, rig, runner), 2) / _FRAMES,
        )


def _track(rig: Path, runner: Runner) -> None:
    track_files(Detections(read_rig_config(rig)), runner, Outputs(rig / "out.csv"))


if __name__ == "__main__":
    run_command("track", int(sys.argv[1]), sys.argv[2:])
