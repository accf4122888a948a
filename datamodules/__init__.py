"""Lightning adapter for data: splits, and the loaders of one method's graphs."""

from .scenes import SceneDataModule, examples_of
from .splits import (
    Splits,
    by_name,
    in_time_order,
    leave_one_out,
    simulated_rigs,
    with_recovered_rigs,
)

__all__ = [
    "SceneDataModule",
    "Splits",
    "by_name",
    "examples_of",
    "in_time_order",
    "leave_one_out",
    "simulated_rigs",
    "with_recovered_rigs",
]
