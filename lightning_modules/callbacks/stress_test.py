"""Puts a run's scores through the stress test."""

from typing import Any

from lightning import Trainer
from lightning.pytorch.loggers import WandbLogger

from sgccca.errors import InputError, require_between, require_choice, warn
from sgccca.io.runs import write_figures
from sgccca.metrics.names import FAMILY_OF
from sgccca.metrics.scores import PairScores
from sgccca.stress.settings import Settings
from sgccca.stress.trial import Trial

from ..loggers import surviving_wandb
from ..module import AssociationModule
from .final_scores import FinalScores
from .run_state import PAIR_PROTOCOLS, protocol_in_effect, run_folder
from .wandb_charts import stress_charts


class StressTest(FinalScores):
    """Fits on validation, applies on test, and logs `FAMILY/test_KEY_raw` and `_transformed`."""

    def __init__(
        self,
        protocol: str = "val_to_test",
        sweep_pairs: int | None = 50_000,
        ablations: bool = False,
        **settings: Any,
    ) -> None:
        super().__init__()
        require_choice("pair_protocol", protocol, PAIR_PROTOCOLS)
        if sweep_pairs is not None:
            require_between("sweep_pairs", sweep_pairs, 1)
        self.protocol, self.sweep_pairs, self.ablations = protocol, sweep_pairs, ablations
        self.settings = Settings(**settings)

    def finish(
        self, trainer: Trainer, module: AssociationModule, test: PairScores, val: PairScores | None
    ) -> None:
        if protocol_in_effect(self.protocol, trainer) == "test_to_test":
            val = None
        try:
            trial = Trial.fitted(test, val, self.settings)
        except InputError as error:
            warn(f"{error.cause}, and is left out")
            return
        summary = trial.summary(module.report.get("bootstrap", {}).get("blocks"))
        if self.ablations:
            summary["ablations"] = trial.ablations(self.settings)
        module.report["stress"] = summary
        figures = {"histograms": trial.histograms(), "sweep": trial.sweep(self.sweep_pairs)}
        write_figures(run_folder(trainer), figures)

        for logger in trainer.loggers:
            logger.log_metrics(_scalars(summary), trainer.global_step)
            if isinstance(logger, WandbLogger):
                with surviving_wandb("log the stress test's charts"):
                    logger.experiment.log(stress_charts(summary, figures))


def _scalars(summary: dict[str, Any]) -> dict[str, float]:
    values = {f"stress/{name}": summary[name] for name in ("tau", "gamma")}
    for stage in ("raw", "transformed"):
        values |= {f"{FAMILY_OF[k]}/test_{k}_{stage}": v for k, v in summary[stage].items()}
    return {name: value for name, value in values.items() if value is not None}
