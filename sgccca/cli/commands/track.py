"""Give each person one number, across all cameras and the whole recording.

Writes what associate writes, and track: one number for one person, empty for a box that is judged
false. Needs no labels and no pictures. Appearance features and detector scores help if the rig has
them.
"""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path

from sgccca.cli.options import add_method_arguments, add_tracker_argument
from sgccca.cli.output import Outcome, count_people
from sgccca.errors import counted, warn
from sgccca.report.text import unit_note


def add_arguments(parser: ArgumentParser) -> None:
    add_method_arguments(parser)
    add_tracker_argument(parser)
    parser.add_argument("--online", action="store_true", help="use nothing after an instant")
    parser.add_argument("--trajectories", type=Path, help="also write each person's path")
    parser.add_argument("--people", type=Path, help="also write one row for each person")
    parser.add_argument("--mot", type=Path, metavar="DIR", help="also write MOTChallenge files")
    parser.add_argument("--fps", type=float, help="frames a second, in place of the rig's own")


def run(arguments: Namespace) -> Outcome:
    from sgccca.io.own_rig import Detections, read_rig_config
    from sgccca.pipeline.api import with_rate
    from sgccca.pipeline.files import Outputs, track_files
    from sgccca.pipeline.runner import Runner
    from sgccca.tracking.building import chosen_tracker

    config = with_rate(read_rig_config(arguments.rig), arguments.fps)
    runner = Runner(arguments.method, arguments.checkpoint, arguments.device)
    outputs = Outputs(arguments.output, arguments.trajectories, arguments.people, arguments.mot)
    tracker = chosen_tracker(arguments.tracker)
    options = arguments.online, arguments.min_score, tracker, arguments.ignore_faults
    summary = track_files(Detections(config), runner, outputs, *options)
    if summary.boxes == 0:
        warn(f"there is no box to track, so {outputs.tracks} has no track")

    people = count_people(summary.people) + (" in the area" if config.area else "")
    lines = [
        f"Found {people} in {counted(summary.frames, 'frame')}, and gave a track to "
        f"{summary.tracked_boxes:,} of {counted(summary.boxes, 'box', 'boxes')}."
    ]
    if summary.fps and summary.frames > 1:
        lines.append(f"The rate is {summary.fps:.4g} frames a second, from {summary.fps_from}.")
    if summary.units_per_metre and not config.units_per_metre:
        lines.append(unit_note(summary.units_per_metre))
    written = {name: path and str(path) for name, path in asdict(outputs).items()}
    lines.append(f"Wrote {', '.join(filter(None, written.values()))}")
    named = {
        "output": written.pop("tracks"),
        "method": runner.method.name,
        "tracker": tracker.name,
        "online": arguments.online,
    }
    files = {f"{name}_file" if name == "people" else name: path for name, path in written.items()}
    return Outcome(named | files | asdict(summary), "\n".join(lines))
