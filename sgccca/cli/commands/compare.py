"""Say whether the second run is really better than the first, metric by metric.

Both must have been tested on the same data. The interval of each difference comes from resampling
the same blocks of frames for both runs. It covers the choice of frames, not of the training seed.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from sgccca.cli.output import Outcome
from sgccca.errors import InputError, warn
from sgccca.report.text import change_columns, metric_table


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("first", type=Path, metavar="FIRST", help="the baseline's output_dir")
    parser.add_argument("second", type=Path, metavar="SECOND", help="the candidate's output_dir")


def run(arguments: Namespace) -> Outcome:
    from sgccca.io.runs import Run
    from sgccca.metrics.bootstrap import paired_difference

    runs = {"first": Run.read(arguments.first), "second": Run.read(arguments.second)}
    first, second = (one.require_blocks() for one in runs.values())
    try:
        change = paired_difference(first, second)
    except InputError as error:
        raise error.at(arguments.second) from None
    if runs["first"].metrics.get("pair_protocol") != runs["second"].metrics.get("pair_protocol"):
        warn("the runs chose their thresholds in different ways; see pair_protocol in metrics.json")

    values = {"first": first.values, "second": second.values}
    lines = [f"{role}: {one.name} ({one.folder})" for role, one in runs.items()]
    lines += ["", metric_table(values | change_columns(change))]
    return Outcome(values | {"change": change, "blocks": len(first)}, "\n".join(lines))
