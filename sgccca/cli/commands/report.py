"""Write one self-contained page, for a rig's people or for the runs of a study.

For a rig it follows each person through the cameras and over the ground. It shows the table that
you name, which needs frame (or instant), camera, a box, and track or cluster; confidence, ground_x,
ground_y and id are optional. A folder of `sgccca run`, or its rig, shows that run's tracks. Any
other rig is tracked as `sgccca track` would do it.

For runs of train or evaluate it shows a leaderboard, and each run's metrics, stress test and
failure cases. A folder of runs, such as a sweep's, stands for all of them.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from sgccca.cli.options import add_tracker_argument, frame_range
from sgccca.cli.output import Outcome
from sgccca.errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="+", type=Path, metavar="PATH", help="runs; or a rig, and any predictions")
    add("-o", "--output", required=True, type=Path, metavar="OUT.html", help="the page to write")
    add("--method", help="for a rig without predictions; default raylink")
    add("--checkpoint", type=Path, metavar="FILE", help="the weights of that method")
    add_tracker_argument(parser)
    add("--frames", type=frame_range, metavar="A:B", help="only A to B - 1, with more pictures")


def run(arguments: Namespace) -> Outcome:
    from sgccca.io.own_rig.config import is_rig
    from sgccca.pipeline.review import rig_of_run
    from sgccca.report.rig_page import write_rig_report
    from sgccca.report.runs_page import write_runs_report

    paths = [path if is_rig(path) else rig_of_run(path) or path for path in arguments.paths]
    rigs = [path for path in paths if is_rig(path)]
    others, output = [path for path in paths if path not in rigs], arguments.output
    chosen = {key: getattr(arguments, key) for key in ("method", "checkpoint", "tracker")}
    if rigs:
        if len(rigs) > 1 or len(others) > 1:
            fix = "give it, and at most one table of predictions"
            raise InputError("a page shows one rig", fix)
        saved = next(iter(others), None)
        summary = write_rig_report(rigs[0], saved, output, stretch=arguments.frames, **chosen)
    elif tables := [path for path in others if path.is_file() and path.suffix != ".json"]:
        fix = "if it holds predictions, name its rig too, as in: sgccca report RIG people.csv"
        raise InputError("is neither a run nor a rig", fix, tables[0])
    elif any(value is not None for value in chosen.values()):
        cause = "--method, --checkpoint and --tracker are for a rig, and no path holds a rig.yaml"
        raise InputError(cause, "name the rig's folder, or leave them out")
    else:
        summary = write_runs_report(others, output, arguments.frames)
    return Outcome(summary, f"Wrote {output}")
