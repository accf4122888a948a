"""One progress bar for a whole run, and not one for each of its epochs."""

import sys
from typing import Any

from lightning import Trainer
from lightning.pytorch.callbacks import ProgressBar
from tqdm.auto import tqdm


class RunProgressBar(ProgressBar):
    def __init__(self, monitor: str | None = None) -> None:
        super().__init__()
        self.monitor = monitor
        self._enabled = True
        self._bar = tqdm(disable=True)

    def disable(self) -> None:
        self._enabled = False

    def enable(self) -> None:
        self._enabled = True

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        self._open("training", trainer.estimated_stepping_batches, trainer.global_step)

    def on_train_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        self._bar.update(trainer.global_step - self._bar.n)

    def on_train_epoch_start(self, trainer: Trainer, module: Any) -> None:
        shown = {
            name: f"{float(value):.4f}"
            for name, value in trainer.callback_metrics.items()
            if name == self.monitor or name.startswith("train/")
        }
        self._bar.set_description(f"epoch {trainer.current_epoch + 1}/{trainer.max_epochs}", False)
        self._bar.set_postfix(shown, refresh=False)

    def on_test_start(self, trainer: Trainer, module: Any) -> None:
        self._open("testing", sum(trainer.num_test_batches))

    def on_test_batch_end(self, *_: Any, **__: Any) -> None:
        self._bar.update()

    def on_exception(self, *_: Any, **__: Any) -> None:
        self._bar.close()

    on_train_end = on_test_end = on_exception

    def _open(self, stage: str, total: float, done: int = 0) -> None:
        self._bar = tqdm(
            desc=stage,
            total=total,
            initial=done,
            unit="batch",
            disable=not self._enabled,
            dynamic_ncols=True,
            mininterval=0.2 if sys.stderr.isatty() else 15,  # a log file keeps every update
        )
