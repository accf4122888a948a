"""The stress test's table and figures, as W&B shows them."""

import math
from itertools import pairwise
from typing import Any

from sgccca.metrics.names import FAMILY_OF, LABELS, PAPER_COLUMNS


def stress_charts(summary: dict[str, Any], figures: dict[str, Any]) -> dict[str, Any]:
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
