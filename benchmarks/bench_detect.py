"""The CPU seconds of `detect` for one camera-minute of 1080p at 30 frames a second.

A whole minute through a network would take an hour. So the minute is decoded, gated, coloured and
written with a detector that costs nothing, which also counts the examined pictures, and each
detector is timed on four. Version 0.2 examines all 1,800, and is timed on four too. Loading is not
timed. It needs the repository's history, and DETR from the hub; the others have random weights.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_SAMPLE, _MINUTE = 4, 1800  # pictures


def measure() -> Iterator[Any]:
    from benchmarks.detectors import NAMES, random_detector
    from benchmarks.footage import joined_video
    from benchmarks.staged import full_hd_clips
    from benchmarks.timing import Timing
    from sgccca.detect.loading import DETR

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        empty, busy = full_hd_clips(folder)
        footage = {
            "empty for two thirds": [empty] * 10 + [busy] * 10 + [empty] * 10,
            "busy": [busy] * 30,
        }
        passes = {
            kind: _without_network(joined_video(folder / f"minute, {kind}.mp4", clips), folder)
            for kind, clips in footage.items()
        }
        before = _release_seconds(busy, folder)
        for title in NAMES:
            spec = DETR if title == "DETR" else random_detector(title, folder / title)
            network, beside = _picture_seconds(spec, busy)
            work = f"Between the decoder and the boxes, outside {title}"
            yield Timing(work, "picture", beside, "the network", network)
            for kind, (seconds, examined) in passes.items() if title in ("DETR", NAMES[0]) else ():
                work = f"`detect` with {title}, {kind}: {examined} of {_MINUTE:,} pictures"
                total = seconds + examined * (network + beside)
                yield Timing(work, "camera-minute", total, "version 0.2" if before else "", before)
        for kind, (seconds, _) in passes.items():
            yield Timing(f"`detect` without a network, {kind}", "camera-minute", seconds)


def _without_network(video: Path, folder: Path) -> tuple[float, int]:
    """The seconds, and the pictures that were examined."""
    from benchmarks.staged import eight_people
    from sgccca.detect.job import DetectOptions, detect_rig
    from sgccca.detect.sources import open_sources

    start, options = time.process_time(), DetectOptions(eight_people)
    found = detect_rig(open_sources([video]), folder / "rig", options, folder / "colours.npy")
    return time.process_time() - start, found["examined"]


def _picture_seconds(spec: str, video: Path) -> tuple[float, float]:
    """In the network, and in all else between the decoder and the boxes."""
    from sgccca.detect.examiner import kept_boxes
    from sgccca.detect.loading import DetectOptions, load_detector
    from sgccca.detect.motion import MotionGate
    from sgccca.video.decoder import VideoReader

    detector: Any = load_detector(DetectOptions(spec, device="cpu"))
    reader, gate, forward = VideoReader(video), MotionGate(), detector.network.forward
    answers: list[Any] = []
    inside, whole = [], []

    def timed(**inputs: Any) -> Any:
        """After a warm-up and a timed batch, it only repeats its answer."""
        if len(answers) < 2:
            start = time.process_time()
            answers.append(forward(**inputs))
            inside.append(time.process_time() - start)
        return answers[-1]

    detector.network.forward = timed
    for first in range(0, len(reader), _SAMPLE):
        pictures = [reader.read(first + n) for n in range(_SAMPLE)]
        start, size = time.process_time(), pictures[0].size
        list(map(gate.changed, pictures))
        for boxes in detector.find(detector.prepare(pictures), size):
            kept_boxes(boxes, size, DetectOptions.min_score)
        whole.append(time.process_time() - start)
    reader.close()
    return inside[1] / _SAMPLE, sum(whole[2:]) / len(whole[2:]) / _SAMPLE


def _release_seconds(video: Path, folder: Path) -> float | None:
    from benchmarks.bench_release import unpack_release
    from benchmarks.footage import write_video
    from sgccca.video.decoder import VideoReader

    if not unpack_release(folder / "release"):
        return None
    reader = VideoReader(video)
    sample = write_video(folder / "sample.mp4", (reader.read(n).rgb for n in range(_SAMPLE)))
    reader.close()
    environment = {**os.environ, "PYTHONPATH": str(folder / "release"), "OMP_NUM_THREADS": "1"}
    words = [sys.executable, "-P", __file__, str(sample)]
    return float(subprocess.check_output(words, env=environment, cwd=folder)) * _MINUTE / _SAMPLE


def _in_release(video: Path) -> float:
    """This runs in a process of its own, with that version as `sgccca`."""
    from sgccca.detect import job, sources

    old: Any = job
    options = old.DetectOptions(device="cpu", cache=False)
    detector = old.load_detector(options)
    for run in ("warm-up", "timed"):
        start = time.process_time()
        old.detect_rig(sources.open_sources([video]), Path(run), options, detector)
    return time.process_time() - start


if __name__ == "__main__":
    print(_in_release(Path(sys.argv[1])))
