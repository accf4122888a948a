"""Logs every metric family on validation and test."""

from collections.abc import Mapping
from typing import Any

from lightning import Callback, LightningModule, Trainer
from torchmetrics import Metric

from sgccca.errors import InputError, require_choice
from sgccca.metrics.names import as_stored, warn_undefined

from ..module import AssociationModule, Evaluated
from .run_state import PAIR_PROTOCOLS, current_split, is_reporting, protocol_in_effect


class MetricsLogger(Callback):
    """Logs `FAMILY/SPLIT_KEY`, such as `clustering/val_ari`, and fills the run's report.

    Families that have a `threshold` share it. Unless one of them was given it, they choose it on
    validation and keep the last choice for the test; under test-to-test they choose again there.
    """

    def __init__(self, families: Mapping[str, Metric], protocol: str = "val_to_test") -> None:
        require_choice("pair_protocol", protocol, PAIR_PROTOCOLS)
        self.families = {name: metric for name, metric in families.items() if metric is not None}
        for name, metric in self.families.items():
            if not isinstance(metric, Metric):
                fix = "switch it off with null, or give a _target_ that builds one"
                raise InputError(f"metrics.{name} is not a torchmetrics Metric", fix)
        self.protocol = protocol
        self._thresholded = [m for m in self.families.values() if hasattr(m, "threshold")]
        given: list[Any] = [m.threshold for m in self._thresholded if m.threshold is not None]
        self._given: float | None = given[0] if given else None

    def on_validation_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._begin(pl_module, self._given)

    def on_test_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        assert isinstance(pl_module, AssociationModule)
        protocol = protocol_in_effect(self.protocol, trainer)
        threshold = pl_module.report["val"].get("threshold")
        if self._given is not None:
            protocol, threshold = "given", self._given
        elif protocol == "test_to_test" or threshold is None:
            protocol, threshold = "test_to_test", None
        pl_module.report["pair_protocol"] = protocol
        self._begin(pl_module, threshold)

    def on_validation_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, *_: Any, **__: Any
    ) -> None:
        assert isinstance(outputs, Evaluated)
        for metric in self.families.values():
            metric.update(outputs.batch, outputs.association, outputs.identity)

    def on_validation_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        assert isinstance(pl_module, AssociationModule)
        split = current_split(trainer)
        for family, metric in self.families.items():
            values = metric.compute()
            pl_module.log_dict({f"{family}/{split}_{key}": value for key, value in values.items()})
            pl_module.report[split] |= as_stored(values)
            metric.reset()
        if is_reporting(trainer):
            warn_undefined(pl_module.report[split], "test" if trainer.testing else "validation")

    on_test_batch_end = on_validation_batch_end
    on_test_epoch_end = on_validation_epoch_end

    def _begin(self, module: LightningModule, threshold: float | None) -> None:
        for metric in self.families.values():
            metric.to(module.device).reset()
        for metric in self._thresholded:
            metric.threshold = threshold
