"""Saves a run's scores for `sgccca score` and `sgccca stress`."""

from dataclasses import replace
from typing import Any

from lightning import Callback, LightningModule, Trainer
from torch import Tensor

from sgccca.core.batch import Association, Batch
from sgccca.io.scores.writer import save_split

from ..module import Evaluated
from .run_state import current_split, is_reporting, run_folder


class SaveScores(Callback):
    """Writes `SPLIT_pairs.csv` and `SPLIT_detections.csv` for the last validation and the test."""

    def __init__(self, enabled: bool = True) -> None:
        self.enabled = enabled
        self._results: list[tuple[Batch, Association, Tensor]] = []

    def on_validation_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, *_: Any, **__: Any
    ) -> None:
        assert isinstance(outputs, Evaluated)
        if self.enabled and is_reporting(trainer):
            bare = replace(outputs.batch, embedding=None, crops=None)  # the large parts
            self._results.append((bare, outputs.association, outputs.identity))

    def on_validation_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._results:
            folder, split = run_folder(trainer), current_split(trainer)
            pairs, boxes = folder / f"{split}_pairs.csv", folder / f"{split}_detections.csv"
            save_split(pairs, boxes, self._results)
            self._results.clear()

    on_test_batch_end = on_validation_batch_end
    on_test_epoch_end = on_validation_epoch_end
