"""The recordings of `setup=sim`."""

from collections.abc import Mapping
from itertools import count
from typing import Any

from sgccca.core.recording import Recording
from sgccca.simulate import simulate

_SEEDS_PER_SET = 10_000


def simulated_rigs(
    rigs: Mapping[str, int], frames: int, seed: int = 0, **conditions: Any
) -> dict[str, Recording]:
    """For `rigs={"train": 2}`, the recordings train-0 and train-1, each of a rig of its own."""
    seeds = count(seed * _SEEDS_PER_SET)
    return {
        f"{split}-{index}": simulate(next(seeds), frames, **conditions)
        for split, number in rigs.items()
        for index in range(number)
    }
