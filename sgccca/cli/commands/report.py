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
    from sgccca.report.rig_page import write_rig_report
    from sgccca.report.runs_page import write_runs_report

    rigs = [path for path in arguments.paths if _is_rig(path)]
    others = [path for path in arguments.paths if path not in rigs]
    method, checkpoint, output = arguments.method, arguments.checkpoint, arguments.output
    if rigs:
        if len(rigs) > 1 or len(others) > 1:
            fix = "give it, and at most one table of predictions"
            raise InputError("a page shows one rig", fix)
        summary = write_rig_report(rigs[0], next(iter(others), None), output, method, checkpoint)
    elif tables := [path for path in others if path.is_file() and path.suffix != ".json"]:
        fix = "if it holds predictions, name its rig too, as in: sgccca report RIG people.csv"
        raise InputError("is neither a run nor a rig", fix, tables[0])
    elif method is not None or checkpoint is not None:
        cause = "--method and --checkpoint are for a rig, and no path holds a rig.yaml"
        raise InputError(cause, "name the rig's folder, or leave them out")
    else:
        summary = write_runs_report(others, output)
    return Outcome(summary, f"Wrote {output}")


def _is_rig(path: Path) -> bool:
    from sgccca.io.own_rig.config import RIG_FILE
    from sgccca.utils.files import reading

    with reading(path):
        named = path.suffix.lower() in (".yaml", ".yml") and not path.is_dir()
        return named or any((path / name).is_file() for name in (RIG_FILE, "rig.yml"))
