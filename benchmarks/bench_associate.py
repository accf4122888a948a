"""`associate` from file to file and one instant at a time, beside a plain SciPy program.

`python -m benchmarks.bench_associate FRAMES [OPTION ...]` runs the command on so many frames.
"""

import gc
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from benchmarks.recordings import like_terrace, like_wildtrack
from benchmarks.timing import Timing, seconds
from sgccca.core.recording import Recording
from sgccca.io.own_rig import Detections, read_rig_config
from sgccca.io.own_rig.writer import write_rig
from sgccca.io.tables import table_writer
from sgccca.pipeline import Associator
from sgccca.pipeline.files import associate_files
from sgccca.pipeline.runner import Runner
from tests.reference.iterated_hungarian import clusters

_BASELINE = "iterated Hungarian, SciPy"
_WARM_UP, _TIMED = 256, 1_000  # instants

_Instant = dict[str, np.ndarray]  # each camera's corners


class Latency(NamedTuple):
    """Seconds for a live instant. The rig is checked in another process meanwhile."""

    median: float
    slow: float  # the 99th percentile
    warm_up: float  # the worst of those before, but for the first, which loads compiled code


def measure() -> Iterable[Timing]:
    few = like_terrace()
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        plain = seconds(partial(_plain_files, long_rig(few, 3_000, folder)), 2) / 3_000
        torch.set_num_threads(2)
        for name, frames in (("raylink", 30_000), ("distance", 30_000)):
            rig, runner = long_rig(few, frames, folder), Runner(name)
            spent = seconds(partial(associate, rig, runner)) / frames
            work = f"`associate` with {name}, two threads, {frames:,} frames of {few.name}"
            yield Timing(work, "frame", spent, _BASELINE, plain)
        torch.set_num_threads(1)
        for recording in (few, like_wildtrack()):
            for compiled in (True, False):
                yield from _latencies(recording, compiled, folder)


def associate(rig: Path, runner: Runner) -> None:
    associate_files(Detections(read_rig_config(rig)), runner, rig / "out.csv")


def long_rig(recording: Recording, frames: int, scratch: Path) -> Path:
    """The recording over and over, one camera after the other within each repeat."""
    folder = scratch / f"{recording.name} {frames}"
    if not folder.exists():
        write_rig(replace(recording, identity=None), folder)
        rows = pd.read_csv(folder / "detections.csv")
        known, rows["frame"] = np.unique(rows["frame"], return_inverse=True)
        with table_writer(folder / "detections.csv") as write:
            for first in range(0, frames, len(known)):
                repeat = rows.assign(frame=rows["frame"] + first)
                write(repeat[repeat["frame"] < frames])
    return folder


def latency(work: Callable[[_Instant], object], instants: list[_Instant]) -> Latency:
    gc.collect()  # an object that was dropped ends its check of the rig now, and not while timing
    times = []
    for boxes in islice(cycle(instants), _WARM_UP + _TIMED):
        start = time.perf_counter()
        work(boxes)
        times.append(time.perf_counter() - start)
    median, slow = np.quantile(times[_WARM_UP:], [0.5, 0.99]).tolist()
    return Latency(median, slow, max(times[1:_WARM_UP]))


def _latencies(recording: Recording, compiled: bool, scratch: Path) -> Iterator[Timing]:
    rig = long_rig(recording, 1, scratch)
    frames = recording.frames[:: len(recording.frames) // _TIMED + 1]
    instants = list(instants_of(recording, frames))
    plain = latency(partial(_plain_instant, homographies=_homographies(rig)), instants)
    ours = latency(Associator(rig, compiled=compiled).instant, instants)
    work = f"One instant of {recording.name}{'' if compiled else ' without Numba'}"
    yield Timing(f"{work}, median", "frame", ours.median, _BASELINE, plain.median)
    yield Timing(f"{work}, 99th percentile", "frame", ours.slow, _BASELINE, plain.slow)


def instants_of(recording: Recording, frames: np.ndarray) -> Iterator[_Instant]:
    frame, camera = recording.table["frame"].to_numpy(), recording.camera.numpy()
    box = recording.box.numpy()
    for chosen in frames:
        names = enumerate(recording.rig.names)
        yield {name: box[(frame == chosen) & (camera == index)] for index, name in names}


def _homographies(rig: Path) -> dict[str, np.ndarray]:
    return {
        camera.name: np.linalg.inv(np.asarray(camera.projection)[:, [0, 1, 3]])
        if camera.homography is None
        else np.asarray(camera.homography)
        for camera in read_rig_config(rig).cameras
    }


def _plain_files(rig: Path) -> None:
    rows, homographies = pd.read_csv(rig / "detections.csv"), _homographies(rig)
    corners = np.column_stack([rows["x"], rows["y"], rows["x"] + rows["w"], rows["y"] + rows["h"]])
    camera, cluster = rows["camera"].to_numpy(object), np.empty(len(rows), int)
    for own in rows.groupby("frame").indices.values():
        views = {name: own[camera[own] == name] for name in homographies}
        boxes = {name: corners[view] for name, view in views.items()}
        cluster[np.concatenate(list(views.values()))] = _plain_instant(boxes, homographies)
    rows.assign(cluster=cluster).to_csv(rig / "plain.csv", index=False)


def _plain_instant(boxes: _Instant, homographies: dict[str, np.ndarray]) -> np.ndarray:
    feet = [
        np.column_stack([(box[:, 0] + box[:, 2]) / 2, box[:, 3], np.ones(len(box))])
        @ homographies[name].T
        for name, box in boxes.items()
    ]
    camera = np.repeat(np.arange(len(feet)), [len(own) for own in feet])
    ground = np.concatenate(feet)
    cluster = np.empty(len(ground), int)
    for number, group in enumerate(clusters(ground[:, :2] / ground[:, 2:], camera)):
        cluster[list(group)] = number
    return cluster


def run_command(name: str, frames: int, options: list[str]) -> None:
    with TemporaryDirectory() as scratch:
        recording = like_terrace()
        rig = long_rig(recording, frames, Path(scratch))
        start = time.perf_counter()
        command = [sys.executable, "-m", "sgccca", name, str(rig), "-o", f"{rig}/out.csv"]
        subprocess.run([*command, *options], check=True)
        elapsed, usage = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    print(f"{elapsed:.0f} s, {usage.ru_utime + usage.ru_stime:.0f} s of CPU, {peak:.2f} GB")


if __name__ == "__main__":
    run_command("associate", int(sys.argv[1]), sys.argv[2:])
