"""Draw the figures of a study for print, as PDF and PNG.

They show the metrics against each swept key, the methods side by side, and the stress test.
captions.md says what each figure shows, and which data and seeds made it.

The files are methods, sweep-KEY (Fig. 3 of SGC-CCA), and stress-change, stress-scores and
stress-temperature (Fig. 3 to 5 of "Ranking vs. Assignment"). They are as wide as one or both
columns of a paper, with embedded fonts or at 300 dpi. Error bars are sample deviations over seeds.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from sgccca.cli.commands.studies.table import SELECT_HELP, new_names
from sgccca.cli.output import Outcome
from sgccca.errors import require_choice


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("runs", nargs="+", type=Path, metavar="RUNS", help="runs, or folders of runs")
    add("-o", "--output", required=True, type=Path, metavar="DIR", help="the folder to write to")
    add(
        "--metrics",
        nargs="+",
        default=[],
        metavar="KEY",
        help="for sweeps and methods: metrics such as ari, families such as clustering, or all",
    )
    add("--split", choices=("test", "val"), default="test", help="whose figures; default test")
    add("--select", metavar="KEY", help=SELECT_HELP)
    add(
        "--name",
        action="append",
        default=[],
        metavar="OLD=NEW",
        help="what to call a method; the others then get their names in print; may be repeated",
    )


def run(arguments: Namespace) -> Outcome:
    from sgccca.io.runs import find_runs
    from sgccca.report.figures import write_figures
    from sgccca.report.latex import DISPLAY_NAMES
    from sgccca.study.groups import group_runs, require_figures
    from sgccca.study.selection import best_on_validation

    groups = group_runs(find_runs(arguments.runs), arguments.split)
    require_figures(groups)
    if arguments.select:
        groups = best_on_validation(groups, arguments.select)
    if names := new_names(arguments.name, []):
        methods = [group.settings["method"] for group in groups]
        for name in names:
            require_choice("--name", name, methods)
        shown = DISPLAY_NAMES | names
        for group, method in zip(groups, methods, strict=True):
            group.settings = group.settings | {"method": shown.get(method, method)}
    captions = write_figures(groups, arguments.output, arguments.metrics)
    heading = f"Wrote these as PDF and PNG to {arguments.output}, with captions.md:"
    result = {"output": str(arguments.output), "figures": captions}
    return Outcome(result, "\n  ".join([heading, *captions]))
