"""The base of the callbacks whose work is done once, when a run ends."""

from pathlib import Path
from typing import Any

from lightning import Callback, LightningModule, Trainer

from sgccca.metrics.ranking import RankingMetrics
from sgccca.metrics.scores import PairScores

from ..module import AssociationModule, Evaluated


class FinalScores(Callback):
    """Gathers the last validation and the test in the first process, and hands them to `finish`."""

    def __init__(self) -> None:
        self._seen = {"validate": RankingMetrics(), "test": RankingMetrics()}

    def finish(
        self, trainer: Trainer, module: AssociationModule, test: PairScores, val: PairScores | None
    ) -> None:
        raise NotImplementedError

    def on_validation_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._seen["test" if trainer.testing else "validate"].reset()

    def on_validation_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, *_: Any, **__: Any
    ) -> None:
        assert isinstance(outputs, Evaluated)
        if trainer.state.fn != "fit" and trainer.is_global_zero:
            seen = self._seen["test" if trainer.testing else "validate"]
            seen.update(outputs.batch, outputs.association, outputs.identity)

    def on_test_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        assert isinstance(pl_module, AssociationModule)
        test, val = self._seen["test"], self._seen["validate"]
        if test.update_called:
            self.finish(
                trainer, pl_module, test.scores(), val.scores() if val.update_called else None
            )

    on_test_epoch_start = on_validation_epoch_start
    on_test_batch_end = on_validation_batch_end


def run_folder(trainer: Trainer) -> Path:
    return Path(trainer.default_root_dir)
