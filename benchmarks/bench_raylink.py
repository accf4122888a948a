"""RayLink from a batch of boxes to groups, confidences and positions, beside iterated Hungarian."""

from collections.abc import Iterable

import torch

from benchmarks.recordings import like_terrace, like_wildtrack
from benchmarks.timing import Timing, seconds
from sgccca.core.recording import Recording
from sgccca.core.scenes import split_batch, to_batch
from sgccca.methods import Method
from sgccca.methods.iterated_hungarian import IteratedHungarian
from sgccca.methods.raylink import RayLink
from sgccca.simulate import simulate


def measure() -> Iterable[Timing]:
    yield _batched(like_terrace())
    yield _batched(like_wildtrack())
    torch.set_num_threads(2)  # one instant cannot be shared out as batches are
    for cameras, people in ((16, 250), (64, 1000)):
        crowd = simulate(0, 1, cameras=cameras, people=people)
        work = f"{cameras} simulated cameras, {people:,} people, {len(crowd):,} boxes"
        yield Timing(f"RayLink, two threads, {work}", "frame", _per_frame(RayLink(), crowd))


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
