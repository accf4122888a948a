"""The CPU seconds of `detect` for one camera-minute of 1080p at 30 frames a second.

A whole minute through a network would take an hour. So the minute is decoded, gated, coloured and
written with a detector that costs nothing, which also counts the examined pictures, and each
detector is timed on four. Loading is not timed. It needs DETR from the hub; the others have random
weights.
"""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.detectors import NAMES, random_detector
from benchmarks.footage import joined_video
from benchmarks.staged import eight_people, full_hd_clips
from benchmarks.timing import Timing
from sgccca.detect.examiner import kept_boxes
from sgccca.detect.job import detect_rig
from sgccca.detect.loading import DETR, DetectOptions, load_detector
from sgccca.detect.motion import MotionGate
from sgccca.detect.sources import open_sources
from sgccca.video.decoder import VideoReader

_SAMPLE, _MINUTE = 4, 1800  # pictures


def measure() -> Iterator[Timing]:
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
        for title in NAMES:
            spec = DETR if title == "DETR" else random_detector(title, folder / title)
            network, beside = _picture_seconds(spec, busy)
            work = f"Between the decoder and the boxes, outside {title}"
            yield Timing(work, "picture", beside, "the network", network)
            for kind, (seconds, examined) in passes.items() if title in ("DETR", NAMES[0]) else ():
                work = f"`detect` with {title}, {kind}: {examined} of {_MINUTE:,} pictures"
                total = seconds + examined * (network + beside)
                yield Timing(work, "camera-minute", total)
        for kind, (seconds, _) in passes.items():
            yield Timing(f"`detect` without a network, {kind}", "camera-minute", seconds)


def _without_network(video: Path, folder: Path) -> tuple[float, int]:
    """The seconds, and the pictures that were examined."""
    start, options = time.process_time(), DetectOptions(eight_people)
    found = detect_rig(open_sources([video]), folder / "rig", options, folder / "colours.npy")
    return time.process_time() - start, found["examined"]


def _picture_seconds(spec: str, video: Path) -> tuple[float, float]:
    """In the network, and in all else between the decoder and the boxes."""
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
