"""Learning-rate schedules in shares of the run, so that they follow `trainer.max_epochs`."""

from torch.optim import Optimizer
from torch.optim.lr_scheduler import LinearLR, LRScheduler, StepLR


def warm_up(optimizer: Optimizer, total_steps: int, share: float) -> LRScheduler:
    """Rise linearly over the first `share` of the run, then stay."""
    steps = max(round(share * total_steps), 1)
    return LinearLR(optimizer, start_factor=1 / steps, total_iters=steps)


def step_down(optimizer: Optimizer, total_steps: int, share: float, factor: float) -> LRScheduler:
    """Multiply by `factor` after each `share` of the run."""
    return StepLR(optimizer, max(round(share * total_steps), 1), factor)
