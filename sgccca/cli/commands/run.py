"""Go from videos to answers: detect, calibrate if needed, check, track, count, and report.

Each step's files stay in DIR, and the same command again does only what is missing or has changed.
It stops at the first step that fails, with status 1 if the check finds a fault, and else with 2.
"""

import shlex
import sys
from argparse import ArgumentParser, Namespace
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from sgccca.cli.commands.detect import add_detect_arguments, detect_options
from sgccca.cli.options import add_tracker_argument
from sgccca.cli.output import Outcome, count_people


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", type=Path, required=True, metavar="DIR", help="the folder to write")
    add_detect_arguments(parser)
    add("--keep-boxes", action="store_true", help="use a rig's own boxes, and detect nothing")
    add(
        "--like",
        type=Path,
        metavar="OLD_RIG",
        help="take calibration, area, zones, lines and plan from an earlier rig of these cameras",
    )
    add(
        "--encoder",
        metavar="SPEC",
        help="as for sgccca embed, or none; by default the rig's own features, or else colour",
    )
    add("--encoder-normalisation", metavar="KIND", help="as --normalisation of sgccca embed")
    add(
        "--max-offset",
        type=int,
        default=50,
        metavar="FRAMES",
        help="the most by which uncalibrated cameras may be out of step (default 50)",
    )
    add("--ignore-faults", action="store_true", help="go on even if the check finds a fault")
    add("--method", help="raylink, unless a checkpoint is given")
    add("--checkpoint", type=Path, metavar="FILE", help="a best.ckpt that sgccca train wrote")
    add_tracker_argument(parser)


def run(arguments: Namespace) -> Outcome:
    from sgccca.workflow import RunOptions, StepError, Workflow

    given = {f.name: getattr(arguments, f.name) for f in fields(RunOptions) if f.name != "detect"}
    options = RunOptions(detect_options(arguments), **given)
    flow = Workflow(arguments.sources, arguments.output, options)
    folder = flow.folder
    result: dict[str, Any] = {"output": str(folder.path), "steps": folder.results}
    try:
        flow.run(_announce)
    except StepError as error:
        print(f"error: {error}", file=sys.stderr)
        result |= asdict(folder.remarks) | {"error": str(error)}
        return Outcome(result, "Stopped before tracking.", error.status)

    done = [step for step in flow.steps if step.name in folder.results and not step.on_rig]
    outputs = {name: note for step in done for name, note in step.outputs.items()}
    pages_first = sorted(outputs, key=lambda name: not name.endswith(".html"))
    notes = {folder.path / name: outputs[name] for name in pages_first}
    notes[folder.rig] = "the cameras and the boxes, for the other commands"
    people, tracks = folder.results["track"]["people"], folder.path / "tracks.csv"
    render = ["sgccca", "render", folder.rig, tracks, "-o", tracks.with_suffix(".mp4")]
    where = " in the area" if folder.config().area else ""
    width = max(len(str(path)) for path in notes)
    lines = [
        f"{count_people(people)} {'was' if people == 1 else 'were'} seen{where}.",
        *(f"  {path!s:{width}}  {note}" for path, note in notes.items()),
        f"For a video: {shlex.join(map(str, render))}",
    ]
    result |= {"people": people, "files": {path.stem: str(path) for path in notes}}
    return Outcome(result | asdict(folder.remarks), "\n".join(lines))


def _announce(step: Any, result: dict[str, Any]) -> None:
    earlier = " (from an earlier run)" if result["reused"] else ""
    print(f"{step.name}: {step.summary(result)}{earlier}", file=sys.stderr)
