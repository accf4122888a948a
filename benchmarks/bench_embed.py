"""What `embed` adds to its encoder, in time and in memory.

The baseline is the time inside the network during the same run, so the speed-up column is the
encoder's share. The first two rows have a network that costs almost nothing: they show the price
of decoding, cropping and caching, and that a video ten times as long needs no more memory.
"""

import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from torch import nn

from benchmarks.footage import drifting_video
from benchmarks.timing import Timing, seconds
from sgccca.core.recording import Footage, Recording
from sgccca.geometry.rig import Camera, Rig
from sgccca.reid import Encoder
from sgccca.reid.features import FeatureJob
from sgccca.reid.resnet import ResNet50Fc256

_PEOPLE = 5  # in each picture, as on Terrace
_CROP = (128, 64)


def measure() -> Iterator[Timing]:
    with tempfile.TemporaryDirectory() as name, mock.patch.dict(os.environ, SGCCCA_CACHE=name):
        folder = Path(name)
        pooling = nn.Sequential(nn.AvgPool2d(4), nn.Flatten())  # 1,536 values, or 6 kB, a box
        for frames in (400, 4000):
            recording = _recording(folder, frames, (360, 288))
            work = f"`embed` with a trivial encoder, {frames:,} frames of 360×288"
            yield Timing(work, "crop", _embed(recording, pooling, folder) / len(recording))
        for frames, (width, height) in ((40, (360, 288)), (24, (1920, 1080))):
            recording, network = _recording(folder, frames, (width, height)), _Timed()
            total = _embed(recording, network, folder)
            yield Timing(
                f"`embed` with ResNet50-fc256, {frames} frames of {width}×{height}",
                "crop",
                total / len(recording),
                "the encoder's own part",
                network.seconds / len(recording),
            )


class _Timed(ResNet50Fc256):
    seconds = 0.0

    def __call__(self, *inputs: object) -> object:
        start = time.perf_counter()
        output = super().__call__(*inputs)
        self.seconds += time.perf_counter() - start
        return output


def _embed(recording: Recording, network: nn.Module, folder: Path) -> float:
    """From the video to the file of features, with an empty cache."""
    encoder = Encoder(network, _CROP)
    return seconds(lambda: FeatureJob(recording, encoder).write(folder / "out.npy"), repeats=1)


def _recording(folder: Path, frames: int, size: tuple[int, int]) -> Recording:
    """A texture that drifts past one camera, as H.264, with boxes 45% of the picture's height."""
    (width, height), random = size, np.random.default_rng(0)
    video = drifting_video(folder / f"{frames}-{width}.mp4", frames, size)
    corner = random.uniform(0, 0.5, (frames * _PEOPLE, 2)) * size
    table = pd.DataFrame(corner, columns=["x", "y"]).assign(
        w=0.17 * height, h=0.45 * height, frame=np.arange(frames).repeat(_PEOPLE), camera=0
    )
    return Recording(Rig.from_cameras([Camera("c0", size)]), table, footage={"c0": Footage(video)})
