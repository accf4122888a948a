"""Puts a run's scores through the stress test."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

from lightning.pytorch.loggers import WandbLogger

from sgccca.core.batch import Association, Batch
from sgccca.errors import InputError, require_between, require_choice, warn
from sgccca.io.runs import drafts, write_stress_record
from sgccca.metrics.bootstrap import NOT_TESTED
from sgccca.metrics.evaluation import Evaluation
from sgccca.metrics.names import FAMILY_OF, LABELS, PAPER_COLUMNS
from sgccca.metrics.scores import PairScores
from sgccca.ops.graphs import connected_components
from sgccca.stress.settings import Settings
from sgccca.stress.trial import Trial

from ..loggers import surviving_wandb
from ..module import PAIR_PROTOCOLS, AssociationModule, Evaluated, Reporter
from .metrics_logger import MetricsLogger


class StressTest(Reporter):
    """Runs `sgccca.stress_test` on the test, and logs `FAMILY/test_KEY_raw` and `_transformed`.

    Under `stress/` it logs `tau`, `gamma`, `table`, and the paper's Fig. 3 to 5 as `change`,
    `scores_raw`, `scores_transformed` and `sweep`. The components of the matches are tracked too,
    but those changes have no interval.

    Args:
        protocol: `val_to_test` fits the transform on validation, `test_to_test` on the test.
        sweep_pairs: About how many pairs the temperature sweep scores; None takes all.
        ablations: Whether to fit the variants of the paper's Tables 2 to 4 as well.
        **settings: Those of `sgccca.stress_test`.
    """

    def __init__(
        self,
        protocol: str = "val_to_test",
        sweep_pairs: int | None = 50_000,
        ablations: bool = False,
        **settings: Any,
    ) -> None:
        require_choice("pair_protocol", protocol, PAIR_PROTOCOLS)
        if sweep_pairs is not None:
            require_between("sweep_pairs", sweep_pairs, 1)
        self.protocol, self.sweep_pairs, self.ablations = protocol, sweep_pairs, ablations
        self.settings = Settings(**settings)

    def report(self, module: AssociationModule, test: PairScores) -> None:
        val = module.scores("val") if module.pair_protocol(self.protocol) == "val_to_test" else None
        try:
            trial = Trial.fitted(test, val, self.settings)
        except InputError as error:
            warn(f"{error.cause}, and is left out")
            return
        summary = trial.summary(module.report.get("bootstrap", {}).get("blocks"))
        _add_tracking(summary, trial, module)
        if self.ablations:
            summary["ablations"] = trial.ablations(self.settings)
        module.report["stress"] = summary
        figures = {"histograms": trial.histograms(), "sweep": trial.sweep(self.sweep_pairs)}
        write_stress_record(drafts(module.folder), figures)

        for logger in module.loggers:
            logger.log_metrics(_scalars(summary), module.global_step)
            if isinstance(logger, WandbLogger):
                with surviving_wandb("log the stress test's charts"):
                    logger.experiment.log(_wandb_charts(summary, figures))


def _add_tracking(summary: dict[str, Any], trial: Trial, module: AssociationModule) -> None:
    """If the run has the tracking family, track the matches of the raw and transformed scores."""
    callbacks = module.trainer.callbacks  # type: ignore[attr-defined]
    tracking = next((c.tracking for c in callbacks if isinstance(c, MetricsLogger)), None)
    if tracking is None or module.report["test"].get("idf1") is None:
        return
    before, after = (
        tracking(module.splits.test, _as_answers(stage, module.final["test"]), module.tracker)
        for stage in (trial.raw, trial.transformed)
    )
    for key, raw in before.items():
        summary["raw"][key], summary["transformed"][key] = raw, (transformed := after[key])
        if raw is not None and transformed is not None:  # tracks cannot be resampled in blocks
            change = {"difference": transformed - raw, "interval": None, "verdict": NOT_TESTED}
            summary["change"][key] = change


def _as_answers(
    stage: Evaluation, steps: Sequence[Evaluated]
) -> Iterator[tuple[Batch, Association]]:
    """The steps with this stage's scores, and with the components of its matches as clusters."""
    assert stage.scores is not None
    assert stage.threshold is not None
    matches = stage.scores.pairs[:, stage.scores.matched(stage.threshold)]
    clusters = connected_components(matches, len(stage.truth)).split([len(s.batch) for s in steps])
    scores = stage.scores.score.float().split([len(s.association.affinity) for s in steps])
    for (batch, association, _), score, cluster in zip(steps, scores, clusters, strict=True):
        numbered = cluster.unique(return_inverse=True)[1]
        yield batch, Association(association.pairs, score.clamp(0, 1), numbered)


def _scalars(summary: dict[str, Any]) -> dict[str, float]:
    values = {f"stress/{name}": summary[name] for name in ("tau", "gamma")}
    for stage in ("raw", "transformed"):
        values |= {f"{FAMILY_OF[k]}/test_{k}_{stage}": v for k, v in summary[stage].items()}
    return {name: value for name, value in values.items() if value is not None}


def _wandb_charts(summary: dict[str, Any], figures: dict[str, Any]) -> dict[str, Any]:
    """The raw-against-transformed table, and Fig. 3, 4 and 5 of "Ranking vs. Assignment"."""
    import wandb  # slow, and not needed if logging is disabled

    change, sweep = summary["change"], figures["sweep"]
    rows: list[Any] = []
    for key, found in change.items():
        values = summary["raw"][key], summary["transformed"][key], found["difference"]
        low, high = found["interval"] or (None, None)
        rows.append([FAMILY_OF[key], LABELS[key], *values, low, high, found["verdict"]])
    columns = ["family", "metric", "raw", "transformed", "change", "low", "high", "verdict"]
    bars: list[Any] = [
        [LABELS[key], change[key]["difference"]] for key in PAPER_COLUMNS if key in change
    ]
    charts = {
        "stress/table": wandb.Table(list(columns), rows),
        "stress/change": wandb.plot.bar(
            wandb.Table(["metric", "change"], bars), "metric", "change", "Change per metric"
        ),
        "stress/sweep": wandb.plot.line_series(
            [math.log10(tau) for tau in sweep["tau"]],
            list(sweep["transformed"].values()),
            [LABELS[key] for key in sweep["transformed"]],
            "Metrics against the temperature",
            "log10 tau",
        ),
    }
    for stage, histogram in figures["histograms"].items():
        edges = histogram["edges"]
        charts[f"stress/scores_{stage}"] = wandb.plot.line_series(
            [(low + high) / 2 for low, high in pairwise(edges)],
            [histogram["true"], histogram["false"]],
            ["true pairs", "false pairs"],
            f"Share of pairs by {stage} score",
            "score",
        )
    return charts
