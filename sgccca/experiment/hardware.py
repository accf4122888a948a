"""What a run computes on: its device, and how it uses the processor."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch

from sgccca.core.recording import Recording
from sgccca.methods import Method

_PAIRS_PER_THREAD = 250_000  # with less to do in a step, threads mostly wait for each other


def useful_threads(method: Method, recordings: Sequence[Recording], batch_size: int) -> int | None:
    """How many threads a step of `batch_size` scenes can keep busy. None is all of them."""
    if "crops" in method.needs:
        return None
    boxes = np.concatenate([recording.table["frame"].value_counts() for recording in recordings])
    return max(int(batch_size * np.square(boxes).mean() / _PAIRS_PER_THREAD), 1)


@contextmanager
def at_most_threads(limit: int | None) -> Iterator[None]:
    """Use no more of torch's threads, unless the user has chosen their number."""
    before = torch.get_num_threads()
    if limit and not os.environ.keys() & {"OMP_NUM_THREADS", "MKL_NUM_THREADS"}:
        torch.set_num_threads(min(limit, before))
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def flushed_denormals() -> Iterator[None]:
    """Weight decay takes unused weights below 1e-38, where an epoch takes 13 times as long."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
