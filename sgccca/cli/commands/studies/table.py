"""Print the table of a study: mean ± deviation over seeds, by setup, method and swept value.

Give any mix of train and evaluate runs, or folders that hold runs. Only runs that differ in
nothing but their seed are averaged.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from sgccca.cli.output import Outcome


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("runs", nargs="+", type=Path, metavar="RUNS", help="runs, or folders of runs")
    add("--format", choices=("markdown", "latex", "csv"), default="markdown")
    add(
        "--metrics",
        nargs="+",
        default=[],
        metavar="KEY",
        help="metrics such as ari, families such as clustering, or all",
    )


def run(arguments: Namespace) -> Outcome:
    from sgccca.io.runs import find_runs
    from sgccca.report.study_table import StudyTable

    table = StudyTable(find_runs(arguments.runs), arguments.metrics)
    return Outcome(table.to_json(), getattr(table, arguments.format)().removesuffix("\n"))
