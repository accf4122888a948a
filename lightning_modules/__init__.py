"""Lightning adapter for methods: one module for any of them, with its callbacks and loggers."""

from .checkpoints import AtomicCheckpointIO, checkpoint_callbacks
from .loggers import run_loggers, wandb_mode
from .module import AssociationModule, Evaluated, Reporter
from .progress import RunProgressBar

__all__ = [
    "AssociationModule",
    "AtomicCheckpointIO",
    "Evaluated",
    "Reporter",
    "RunProgressBar",
    "checkpoint_callbacks",
    "run_loggers",
    "wandb_mode",
]
