"""Logs every metric family on validation and test."""

from collections.abc import Mapping
from typing import Any

from lightning import Callback, LightningModule, Trainer
from torchmetrics import Metric

from ..module import AssociationModule, Evaluated


class MetricsLogger(Callback):
    """Logs `FAMILY/SPLIT_KEY`, such as `clustering/val_ari`, and fills the run's report."""

    def __init__(self, families: Mapping[str, Metric]) -> None:
        self.families = families

    def on_validation_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        for metric in self.families.values():
            metric.to(module.device).reset()

    def on_validation_batch_end(
        self, trainer: Trainer, module: LightningModule, outputs: Any, *_: Any, **__: Any
    ) -> None:
        assert isinstance(outputs, Evaluated)
        for metric in self.families.values():
            metric.update(outputs.batch, outputs.association, outputs.identity)

    def on_validation_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        assert isinstance(module, AssociationModule)
        split = "test" if trainer.testing else "val"
        for family, metric in self.families.items():
            for key, value in metric.compute().items():
                module.log(f"{family}/{split}_{key}", value)
                module.report[split][key] = None if value.isnan() else value.item()

    on_test_epoch_start = on_validation_epoch_start
    on_test_batch_end = on_validation_batch_end
    on_test_epoch_end = on_validation_epoch_end
