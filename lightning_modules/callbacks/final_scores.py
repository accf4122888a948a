"""The base of the callbacks whose work is done once, when a run ends."""

from typing import Any

from lightning import Callback, LightningModule, Trainer

from sgccca.metrics.ranking import RankingMetrics
from sgccca.metrics.scores import PairScores

from ..module import AssociationModule, Evaluated
from .run_state import current_split, is_reporting


class FinalScores(Callback):
    """Gathers the last validation and the test in the first process, and hands them to `finish`."""

    def __init__(self) -> None:
        # Any family of pair metrics gathers the scores; these are never computed.
        self._seen = {"val": RankingMetrics(), "test": RankingMetrics()}

    def finish(
        self, trainer: Trainer, module: AssociationModule, test: PairScores, val: PairScores | None
    ) -> None:
        raise NotImplementedError

    def on_validation_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._seen[current_split(trainer)].reset()

    def on_validation_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, *_: Any, **__: Any
    ) -> None:
        assert isinstance(outputs, Evaluated)
        if is_reporting(trainer):
            seen = self._seen[current_split(trainer)]
            seen.update(outputs.batch, outputs.association, outputs.identity)

    def on_test_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        assert isinstance(pl_module, AssociationModule)
        test, val = self._seen["test"], self._seen["val"]
        if test.update_called:
            self.finish(
                trainer, pl_module, test.scores(), val.scores() if val.update_called else None
            )

    on_test_epoch_start = on_validation_epoch_start
    on_test_batch_end = on_validation_batch_end
