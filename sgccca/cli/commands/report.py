"""Write one self-contained page, for run folders or for a rig's predictions.

For runs it shows a leaderboard and each run's metrics and stress test; a folder of runs, such as a
sweep's, stands for all of them. For a rig it shows who was matched with whom, frame by frame.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from sgccca.cli.output import Outcome
from sgccca.errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="+", type=Path, metavar="PATH", help="runs; or a rig, and any predictions")
    add("-o", "--output", required=True, type=Path, metavar="OUT.html", help="the page to write")
    add("--method", help="for a rig without predictions; default raylink")
    add("--checkpoint", type=Path, metavar="FILE", help="the weights of that method")


def run(arguments: Namespace) -> Outcome:
    from sgccca.report.rig_page import is_rig, write_rig_report
    from sgccca.report.runs_page import write_runs_report

    options = {name: getattr(arguments, name) for name in ("method", "checkpoint")}
    options = {name: value for name, value in options.items() if value is not None}
    if any(map(is_rig, arguments.paths)):
        summary = write_rig_report(arguments.paths, arguments.output, **options)
    elif options:
        cause = "--method and --checkpoint are for a rig, and no path holds a rig.yaml"
        raise InputError(cause, "name the rig's folder, or leave them out")
    else:
        summary = write_runs_report(arguments.paths, arguments.output)
    return Outcome(summary, f"Wrote {arguments.output}")
