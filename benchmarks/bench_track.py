"""`track` beside `associate`, a live update, and how the tracker's cost grows with the people.

`python -m benchmarks.bench_track FRAMES [OPTION ...]` runs the command on so many frames.
"""

import sys
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from benchmarks.bench_associate import associate, instants_of, latency, long_rig, run_command
from benchmarks.recordings import like_terrace, like_wildtrack
from benchmarks.timing import Timing, peak_memory, seconds
from sgccca import Tracker
from sgccca.core.recording import Recording
from sgccca.io.own_rig import Detections, read_rig_config
from sgccca.pipeline.files import Outputs, track_files
from sgccca.pipeline.runner import Runner
from sgccca.simulate import simulate
from sgccca.tracking.building import chosen_tracker
from sgccca.tracking.run import track_recording

_FRAMES, _UPDATES = 30_000, 30_000
_LATENCIES = "median", "99th percentile", "the worst while it warms up"
_METRES_EACH = 10.0  # square metres of floor for each person present


def measure() -> Iterable[Timing]:
    for people in (20, 200):
        crowd = simulate(0, 20_000 // people, people=people, area=_METRES_EACH * people, reach=60)
        yield _per_box(f"{people} people present", crowd)
    for visitors in (200, 2_000):
        yield _per_box(f"{visitors:,} visitors with features", _visits(visitors))

    terrace = like_terrace()
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for recording in (like_wildtrack(), terrace):
            rig = long_rig(recording, 1, folder)
            instants = list(instants_of(recording, recording.frames))
            tracker = Tracker(rig)
            found = latency(tracker.update, instants)
            for name, spent in zip(_LATENCIES, found, strict=True):
                yield Timing(f"`Tracker.update`, {recording.name}, {name}", "frame", spent)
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


def _visits(visitors: int) -> Recording:
    """Ten people are there at a time, and each stays for about five seconds."""
    area = 10 * _METRES_EACH
    return simulate(0, 2 * visitors, appearance=0.8, people=10, area=area, fps=4.0, stay=5.0)


def _per_box(name: str, recording: Recording) -> Timing:
    """The tracker alone, on RayLink's answers."""
    runner, blind = Runner(), replace(recording, identity=None)
    answers = list(runner.stream(runner.batches(blind)))
    spent = seconds(lambda: track_recording(chosen_tracker(), blind, answers), 2)
    assert recording.identity is not None
    met = len(np.unique(recording.identity))
    return Timing(f"The tracker, simulated, {name} ({met:,} in all)", "box", spent / len(recording))


def _track(rig: Path, runner: Runner) -> None:
    track_files(Detections(read_rig_config(rig)), runner, Outputs(rig / "out.csv"))


if __name__ == "__main__":
    run_command("track", int(sys.argv[1]), sys.argv[2:])
