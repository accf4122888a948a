"""Write one self-contained page, for run folders or for a rig's predictions.

For runs it shows a leaderboard and each run's metrics and stress test; a folder of runs, such as a
sweep's, stands for all of them. For a rig it shows who was matched with whom, frame by frame.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from sgccca.cli.output import Outcome


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="+", type=Path, metavar="PATH", help="runs; or a rig, and any predictions")
    add("-o", "--output", required=True, type=Path, metavar="OUT.html", help="the page to write")


def run(arguments: Namespace) -> Outcome:
    from sgccca.report.runs_page import write_runs_report

    summary = write_runs_report(arguments.paths, arguments.output)
    return Outcome(summary, f"Wrote {arguments.output}")
