"""Learning-rate schedules in shares of the run, so that they follow `trainer.max_epochs`."""

from torch.optim import Optimizer
from torch.optim.lr_scheduler import LinearLR, LRScheduler, StepLR


def warm_up(optimizer: Optimizer, total_steps: int, share: float) -> LRScheduler:
    """The rate rises linearly over the first `share` of the `total_steps`, and then stays.

    With n = share × total_steps, step t has the optimiser's rate × min(1, (1 + t − t/n) / n).
    """
    steps = max(round(share * total_steps), 1)
    return LinearLR(optimizer, start_factor=1 / steps, total_iters=steps)


def step_down(optimizer: Optimizer, total_steps: int, share: float, factor: float) -> LRScheduler:
    """Step t has the optimiser's rate × `factor` ^ floor(t / (`share` × `total_steps`))."""
    return StepLR(optimizer, max(round(share * total_steps), 1), factor)
