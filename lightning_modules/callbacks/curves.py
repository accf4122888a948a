"""The curves of a training: losses and learning rate by step, throughput and validation loss."""

import math
import time
from copy import deepcopy
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.pytorch.utilities import move_data_to_device
from lightning.pytorch.utilities.seed import isolate_rng
from torch import Tensor

from sgccca.datamodules import examples_of
from sgccca.errors import require_between, warn
from sgccca.methods import Method


class TrainingCurves(Callback):
    """Logs `step/NAME`, `val/NAME` and `speed/NAME`.

    A step's values stay on their device until the epoch ends, so that no step waits for them.

    Args:
        points: About how many evenly spaced steps of a run are logged, if it has more.
        validation_batches: On how many batches the validation loss is computed; 0 is none.
    """

    def __init__(self, points: int = 500, validation_batches: int = 4) -> None:
        require_between("callbacks.curves.points", points, 1)
        require_between("callbacks.curves.validation_batches", validation_batches, 0)
        self.points, self.validation_batches = points, validation_batches
        self._validation: _ValidationLoss | None = None
        self._steps: dict[int, dict[str, Tensor]] = {}
        self._rate = torch.zeros(())  # of the step to come
        self._stride, self._step, self._batches, self._since = 1, 0, 0, 0.0

    def on_fit_start(self, trainer: Trainer, module: Any) -> None:
        self._validation = _ValidationLoss(self.validation_batches)

    def on_train_epoch_start(self, trainer: Trainer, module: Any) -> None:
        self._stride = math.ceil(trainer.estimated_stepping_batches / self.points)
        self._step, self._rate = trainer.global_step, _learning_rate(trainer)
        self._since = time.monotonic()

    def on_train_batch_end(self, trainer: Trainer, module: Any, losses: Any, *_: Any) -> None:
        self._batches += 1
        if (step := trainer.global_step) == self._step:  # gradients are being accumulated
            return
        self._step = step
        if step % self._stride == 0:
            total = losses["loss"] * trainer.accumulate_grad_batches  # Lightning has divided it
            self._steps[step] = {**losses, "loss": total, "lr": self._rate}
        if (step + 1) % self._stride == 0:  # by the end of that step, the scheduler has moved on
            self._rate = _learning_rate(trainer)

    def on_validation_start(self, trainer: Trainer, module: Any) -> None:
        self._log_steps(trainer)

    def on_validation_epoch_end(self, trainer: Trainer, module: Any) -> None:
        if self._validation:
            module.log_dict({f"val/{k}": v for k, v in self._validation(module).items()})

    def on_validation_end(self, trainer: Trainer, module: Any) -> None:
        self._since = time.monotonic()

    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        self._log_steps(trainer)

    def _log_steps(self, trainer: Trainer) -> None:
        if not self._batches:
            return
        rows = [
            (step, {f"step/{name}": float(value) for name, value in values.items()})
            for step, values in self._steps.items()
        ]
        # Reading those has waited for the device, so the clock is read after the work.
        batches = self._batches / (time.monotonic() - self._since)
        loader: Any = trainer.train_dataloader
        examples = batches * len(loader.dataset) / len(loader)  # of all processes
        speed = {"speed/batches_per_second": batches, "speed/examples_per_second": examples}
        for logger in trainer.loggers:
            for step, row in [*rows, (trainer.global_step, speed)]:
                logger.log_metrics(row, step - 1)  # Lightning counts from 0
        self._steps, self._batches = {}, 0


def _learning_rate(trainer: Trainer) -> Tensor:
    return torch.as_tensor(trainer.optimizers[0].param_groups[0]["lr"]).clone()


class _ValidationLoss:
    """The training loss on the same validation examples each time, without dropout.

    It runs on a copy of the method, so that nothing of the validation data can stay in the method.
    """

    def __init__(self, batches: int) -> None:
        self._count = batches
        self._copy: Method | None = None
        self._batches: list[Any] = []

    @torch.no_grad()
    def __call__(self, module: Any) -> dict[str, Tensor]:
        try:
            with isolate_rng():
                torch.manual_seed(0)
                return self._losses(module) if self._count else {}
        except Exception as error:  # a method owes its loss only to training
            warn(f"the validation loss cannot be computed ({error!r})", lasting=False)
            self._count = 0
            return {}

    def _losses(self, module: Any) -> dict[str, Tensor]:
        if self._copy is None:
            self._copy = deepcopy(module.method).cpu().eval()
            self._batches = self._draw(self._copy, module)
        self._copy.to(module.device).load_state_dict(module.method.state_dict())
        found = [self._copy.loss(move_data_to_device(b, module.device)) for b in self._batches]
        if not found:
            return {}
        means = {name: torch.stack([terms[name] for terms in found]).mean() for name in found[0]}
        return means | {"loss": torch.stack(list(means.values())).sum()}

    def _draw(self, method: Method, module: Any) -> list[Any]:
        if (examples := examples_of(module.splits.val, method, module.device)) is None:
            return []
        drawn = torch.randperm(len(examples)).split(module.trainer.datamodule.batch_size)
        return [examples.collate(indices.tolist()) for indices in drawn[: self._count]]
