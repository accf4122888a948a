"""What `detect` adds to its model, in time and in memory.

The first two rows have a detector that costs nothing: they show the price of decoding, caching and
writing, and that a video ten times as long needs no more memory. In the others the baseline is the
time inside the network during the same run, so the speed-up column is the model's share. Loading
the model is not timed. Times are CPU times, so decoding counts though another thread does it.
"""

import os
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from unittest import mock

import numpy as np
from PIL import Image

from benchmarks.footage import drifting_video
from benchmarks.timing import Timing
from sgccca.detect.detector import Detector
from sgccca.detect.hub import HubDetector
from sgccca.detect.job import DetectOptions, detect_rig, load_detector
from sgccca.detect.sources import open_sources


def measure() -> Iterator[Timing]:
    with tempfile.TemporaryDirectory() as name, mock.patch.dict(os.environ, SGCCCA_CACHE=name):
        folder = Path(name)
        for frames in (400, 4000):
            work = f"`detect` with a trivial detector, {frames:,} frames of 360×288"
            yield Timing(work, "picture", _detect(_Trivial(), folder, frames, (360, 288)))
        detr, marks = load_detector(DetectOptions(device="cpu")), []
        assert isinstance(detr, HubDetector)
        detr.network.register_forward_pre_hook(lambda *_: marks.append(-time.thread_time()))
        detr.network.register_forward_hook(lambda *_: marks.append(time.thread_time()))
        for frames, (width, height) in ((24, (360, 288)), (8, (1920, 1080))):
            marks.clear()
            total = _detect(detr, folder, frames, (width, height))
            work = f"`detect` with DETR, {frames} frames of {width}×{height}"
            yield Timing(work, "picture", total, "the model's own part", sum(marks) / frames)


class _Trivial:
    name = digest = "trivial"

    def prepare(self, pictures: Sequence[Image.Image]) -> int:
        return len(pictures)

    def find(self, prepared: int, size: tuple[int, int]) -> list[np.ndarray]:
        return [np.array([[40 * n, 50, 40 * n + 30, 150, 0.9] for n in range(6)])] * prepared


def _detect(detector: Detector, folder: Path, frames: int, size: tuple[int, int]) -> float:
    """Seconds a picture from the video to the rig, with an empty cache."""
    video = drifting_video(folder / f"{frames}.mp4", frames, size)
    start = time.process_time()
    detect_rig(open_sources([video]), folder / "rig", DetectOptions(), detector)
    return (time.process_time() - start) / frames
