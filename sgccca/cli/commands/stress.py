"""See how far the metrics move when a method's pair scores are only reshaped.

A dustbin Sinkhorn normalisation is fitted to the scores, which are in the format of sgccca score.
With --val the protocol is val-to-test, else test-to-test.
"""

from argparse import SUPPRESS, ArgumentParser, Namespace
from dataclasses import fields
from pathlib import Path

from sgccca.cli.commands.score import add_split_arguments
from sgccca.cli.output import Outcome
from sgccca.metrics.names import PAPER_COLUMNS
from sgccca.report.text import change_columns, metric_table, stress_heading, variant_table
from sgccca.stress.settings import LOSSES, PARAMETERS, TRANSFORMS, Settings


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--test", required=True, type=Path, metavar="P.csv", help="the pair scores to report on")
    add_split_arguments(parser, "tau, gamma and the thresholds")
    add("--sweep", action="store_true", help="also give the metrics for 15 temperatures")
    add("--ablations", action="store_true", help="also fit every variant of the paper's tables")

    group = parser.add_argument_group("the transform and its fit", argument_default=SUPPRESS)
    add = group.add_argument  # an option that is left out keeps the default of `Settings`
    add("--transform", choices=TRANSFORMS, help="default sinkhorn")
    add("--no-dustbin", dest="dustbin", action="store_false", help="leave the dustbins out")
    add("--learn", nargs="*", choices=PARAMETERS, help="what to fit; default both")
    add("--losses", nargs="+", choices=LOSSES, help="default both")
    add("--grid", action="store_true", help="search a grid in place of gradient descent")
    for name, kind, meaning in (
        ("tau", float, "the temperature at the start"),
        ("gamma", float, "the dustbin score at the start"),
        ("iterations", int, "of Sinkhorn"),
        ("steps", int, "of Adam"),
        ("learning_rate", float, "of Adam"),
        ("eta", float, "the rank loss's temperature"),
        ("fit_pairs", int, "fit on evenly spaced scenes with at most about so many pairs"),
    ):
        text = f"{meaning}; default {getattr(Settings, name)}"
        add(f"--{name.replace('_', '-')}", type=kind, metavar="N", help=text)


def run(arguments: Namespace) -> Outcome:
    from sgccca.io.scores.pairs import read_splits
    from sgccca.stress.trial import stress_test

    settings = {f.name: getattr(arguments, f.name) for f in fields(Settings) if f.name in arguments}
    files = arguments.test, arguments.val, arguments.detections, arguments.val_detections
    result = stress_test(
        *read_splits(*files), sweep=arguments.sweep, ablations=arguments.ablations, **settings
    )
    stages = {stage: result[stage] for stage in ("raw", "transformed")}
    parts = [stress_heading(result), metric_table(stages | change_columns(result["change"]))]
    if sweep := result.get("sweep"):
        points = {
            f"{tau:g}": {key: values[place] for key, values in sweep["transformed"].items()}
            for place, tau in enumerate(sweep["tau"])
        }
        parts.append(variant_table("tau", {"raw": sweep["raw"]} | points, PAPER_COLUMNS))
    if "ablations" in result:
        parts.append(variant_table("variant", result["ablations"], (*PARAMETERS, *PAPER_COLUMNS)))
    return Outcome(result, "\n\n".join(parts))
