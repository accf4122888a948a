"""RayLink from a batch of boxes to groups, confidences and positions, beside iterated Hungarian."""

from collections.abc import Callable, Iterable
from pathlib import Path

import torch

from benchmarks.timing import Timing, seconds
from sgccca.files import data_root
from sgccca.io.epfl import terrace
from sgccca.io.wildtrack import wildtrack
from sgccca.methods import Method
from sgccca.methods.iterated_hungarian import IteratedHungarian
from sgccca.methods.raylink import RayLink
from sgccca.recording import Recording
from sgccca.scenes import split_batch, to_batch
from sgccca.simulate import simulate


def measure() -> Iterable[Timing]:
    yield _batched(_real_or_simulated("EPFL-Terrace", terrace, cameras=4, people=6))
    yield _batched(_real_or_simulated("Wildtrack", wildtrack, cameras=7, people=22))
    torch.set_num_threads(2)  # one instant cannot be shared out as batches are
    for cameras, people in ((16, 250), (64, 1000)):
        crowd = simulate(0, 1, cameras=cameras, people=people)
        work = f"{cameras} simulated cameras, {people:,} people, {len(crowd):,} boxes"
        yield Timing(f"RayLink, two threads, {work}", "frame", _per_frame(RayLink(), crowd))


def _real_or_simulated(folder: str, read: Callable[[Path], Recording], **like: int) -> Recording:
    if (data_root() / folder).is_dir():
        return read(data_root())
    return simulate(0, 400, "mild", **like)


def _batched(recording: Recording) -> Timing:
    return Timing(
        f"RayLink, batched, {recording.name}",
        "frame",
        _per_frame(RayLink.pretrained(), recording),
        "`iterated_hungarian`",
        _per_frame(IteratedHungarian(), recording),
    )


@torch.inference_mode()
def _per_frame(method: Method, recording: Recording) -> float:
    whole = to_batch(recording)
    spent = seconds(lambda: [method(method.connect(batch)) for batch in split_batch(whole)])
    return spent / whole.num_scenes
