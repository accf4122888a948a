"""Logs every metric family on validation and test."""

from collections.abc import Mapping
from typing import Any

from lightning import Callback, Trainer
from torchmetrics import Metric

from sgccca.errors import InputError, require_choice
from sgccca.metrics.names import FAMILY_OF, as_stored, warn_undefined
from sgccca.metrics.scores import PairMetric

from ..module import PAIR_PROTOCOLS
from .tracking import TrackingMetrics


class MetricsLogger(Callback):
    """Logs `FAMILY/SPLIT_KEY`, such as `clustering/val_ari`, and fills the run's report.

    Args:
        families: By name, metrics with `update(batch, association, identity)` whose `compute`
            returns a dictionary. Those that have a `threshold` share it. `TrackingMetrics` may
            be among them, and is measured once the training is over.
        protocol: Unless a family was given the threshold, `val_to_test` keeps the one chosen on
            the last validation, and `test_to_test` chooses it again on the test.
    """

    def __init__(self, families: Mapping[str, Any], protocol: str = "val_to_test") -> None:
        require_choice("pair_protocol", protocol, PAIR_PROTOCOLS)
        self.tracking = next((m for m in families.values() if isinstance(m, TrackingMetrics)), None)
        self.families = {
            name: metric
            for name, metric in families.items()
            if metric is not None and metric is not self.tracking
        }
        for name, metric in self.families.items():
            if not isinstance(metric, Metric):
                fix = "switch it off with null, or give a _target_ that builds one"
                raise InputError(f"metrics.{name} is not a torchmetrics Metric", fix)
        self.protocol = protocol
        self._owner = {
            key: name for key, name in FAMILY_OF.items() if families.get(name) is not None
        }
        self._thresholded = [m for m in self.families.values() if hasattr(m, "threshold")]
        given: list[Any] = [m.threshold for m in self._thresholded if m.threshold is not None]
        self._given: float | None = given[0] if given else None

    def on_validation_epoch_start(self, trainer: Trainer, module: Any) -> None:
        self._begin(module, self._given)

    def on_test_epoch_start(self, trainer: Trainer, module: Any) -> None:
        protocol = module.pair_protocol(self.protocol)
        threshold = module.report["val"].get("threshold")
        if self._given is not None:
            protocol, threshold = "given", self._given
        elif protocol == "test_to_test" or threshold is None:
            protocol, threshold = "test_to_test", None
        module.report["pair_protocol"] = protocol
        self._begin(module, threshold)

    def on_validation_batch_end(self, trainer: Trainer, module: Any, step: Any, *_: Any) -> None:
        for metric in self.families.values() if len(step.batch) else ():
            metric.update(*step)

    def on_validation_epoch_end(self, trainer: Trainer, module: Any) -> None:
        split = module.split
        alike: list[Any] = [
            m for m in self.families.values() if type(m).update is PairMetric.update
        ]
        for metric in alike:  # so that they share one run of the Hungarian algorithm
            metric.pooled = alike[0].scores()
        for family, metric in self.families.items():
            values = metric.compute()
            module.log_dict({f"{family}/{split}_{key}": value for key, value in values.items()})
            stored = as_stored(values)
            module.report[split] |= {self._name(family, key): v for key, v in stored.items()}
            metric.reset()
        if module.final[split]:
            warn_undefined(module.report[split], "test" if trainer.testing else "validation")
            if self.tracking:
                self._track(self.tracking, module)

    on_test_batch_end = on_validation_batch_end  # type: ignore[assignment]
    on_test_epoch_end = on_validation_epoch_end  # type: ignore[assignment]

    def _track(self, tracking: TrackingMetrics, module: Any) -> None:
        split, tracker, splits = module.split, module.tracker, module.splits
        if split == "val":
            if tuned := tracking.tune(splits.val, module.validation_answers, tracker):
                module.report["tracker"] = {"name": tracker.name, "tuned": tuned}
            counts = tracking.counts(splits.val, module.validation_answers, tracker)
        else:
            counts = module.tracked = tracking.counts(splits.test, module.answers, tracker)
        module.report[split] |= (values := counts.values)
        defined = {f"tracking/{split}_{k}": float(v) for k, v in values.items() if v is not None}
        module.log_dict(defined, rank_zero_only=True)

    def _name(self, family: str, key: str) -> str:
        """A key that another family has is stored as FAMILY/KEY, so that it replaces nothing."""
        return key if self._owner.setdefault(key, family) == family else f"{family}/{key}"

    def _begin(self, module: Any, threshold: float | None) -> None:
        for metric in self.families.values():
            metric.to(module.device).reset()
        for metric in self._thresholded:
            metric.threshold = threshold
