"""Go from videos to people: detect, calibrate if needed, check, track, and write the page.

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
    from sgccca.io.own_rig import read_rig_config
    from sgccca.workflow import RunOptions, StepError, Workflow

    given = {f.name: getattr(arguments, f.name) for f in fields(RunOptions) if f.name != "detect"}
    options = RunOptions(detect_options(arguments), **given)
    flow = Workflow(arguments.sources, arguments.output, options, _announce)
    result: dict[str, Any] = {"output": str(arguments.output), "steps": flow.steps}
    try:
        flow.run()
    except StepError as error:
        print(f"error: {error}", file=sys.stderr)
        status = 1 if "check" in flow.steps else 2
        result |= asdict(flow.remarks) | {"error": str(error)}
        return Outcome(result, "Stopped before tracking.", status)

    people, tables = flow.steps["track"]["people"], flow.outputs
    files = {name: path for name, path in asdict(tables).items() if path}
    files = {"rig": flow.rig, **files, "report": flow.page}
    render = ["sgccca", "render", flow.rig, tables.tracks, "-o", arguments.output / "tracks.mp4"]
    notes = {
        flow.page: "open this in a browser",
        tables.people: "one row for each person",
        tables.trajectories: "where each person was, and when",
        tables.tracks: "every box, with its person",
        flow.rig: "the cameras and the boxes, for the other commands",
    }
    where = " in the area" if read_rig_config(flow.rig).area else ""
    width = max(len(str(path)) for path in notes)
    lines = [
        f"{count_people(people)} {'was' if people == 1 else 'were'} seen{where}.",
        *(f"  {path!s:{width}}  {note}" for path, note in notes.items()),
        f"For a video: {shlex.join(map(str, render))}",
    ]
    result |= {"people": people, "files": {name: str(path) for name, path in files.items()}}
    return Outcome(result | asdict(flow.remarks), "\n".join(lines))


def _announce(step: str, result: dict[str, Any]) -> None:
    earlier = " (from an earlier run)" if result["reused"] else ""
    print(f"{step}: {_summary(step, result)}{earlier}", file=sys.stderr)


def _summary(step: str, result: dict[str, Any]) -> str:
    match step:
        case "detect" if "boxes_from" in result:
            return f"not needed, as {result['boxes_from']} has boxes"
        case "detect":
            pictures = sum(camera["pictures"] for camera in result["cameras"].values())
            return f"{result['boxes']:,} boxes in {pictures:,} pictures"
        case "embed":
            return f"{result['boxes']:,} features from {result['encoder']}"
        case "calibrate":
            return ", ".join(f"{name} {own['status']}" for name, own in result["cameras"].items())
        case "check":
            unsure = [name for name, own in result["cameras"].items() if not own["confirmed"]]
            if result["problems"]:
                return "faulty"
            return f"could not confirm {', '.join(unsure)}" if unsure else "no fault found"
        case "track":
            return f"{count_people(result['people'])} in {result['frames']:,} frames"
    return f"{result['frames_shown']:,} of {result['frames']:,} frames are on the page"
