"""Write one self-contained page, for run folders or for a rig's predictions.

For runs it shows a leaderboard and each run's metrics and stress test; a folder of runs, such as a
sweep's, stands for all of them, and a single run also gets its errors, frame by frame. For a rig it
follows each person through the cameras and over the ground.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from sgccca.cli.options import frame_range
from sgccca.cli.output import Outcome
from sgccca.errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="+", type=Path, metavar="PATH", help="runs; or a rig, and any predictions")
    add("-o", "--output", required=True, type=Path, metavar="OUT.html", help="the page to write")
    add("--method", help="for a rig without predictions; default raylink")
    add("--checkpoint", type=Path, metavar="FILE", help="the weights of that method")
    add("--frames", type=frame_range, metavar="A:B", help="show every frame from A to B - 1")


def run(arguments: Namespace) -> Outcome:
    from sgccca.io.own_rig.config import is_rig
    from sgccca.report.failure_cases import write_report_with_cases
    from sgccca.report.rig_page import write_rig_report

    rigs = [path for path in arguments.paths if is_rig(path)]
    others = [path for path in arguments.paths if path not in rigs]
    method, checkpoint, output = arguments.method, arguments.checkpoint, arguments.output
    if rigs:
        if len(rigs) > 1 or len(others) > 1:
            fix = "give it, and at most one table of predictions"
            raise InputError("a page shows one rig", fix)
        saved = next(iter(others), None)
        summary = write_rig_report(rigs[0], saved, output, method, checkpoint, arguments.frames)
    elif tables := [path for path in others if path.is_file() and path.suffix != ".json"]:
        fix = "if it holds predictions, name its rig too, as in: sgccca report RIG people.csv"
        raise InputError("is neither a run nor a rig", fix, tables[0])
    elif method is not None or checkpoint is not None:
        cause = "--method and --checkpoint are for a rig, and no path holds a rig.yaml"
        raise InputError(cause, "name the rig's folder, or leave them out")
    else:
        summary = write_report_with_cases(others, output, arguments.frames)
    return Outcome(summary, f"Wrote {output}")
