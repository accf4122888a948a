"""Lightning adapter for data: splits, and the loaders of one method's graphs."""

from .recovered import with_recovered_rigs
from .scenes import SceneDataModule
from .simulated import simulated_rigs
from .splits import Splits, by_name, in_time_order, leave_one_out

__all__ = [
    "SceneDataModule",
    "Splits",
    "by_name",
    "in_time_order",
    "leave_one_out",
    "simulated_rigs",
    "with_recovered_rigs",
]
