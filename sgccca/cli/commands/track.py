"""Give each person one number, across all cameras and the whole recording.

Writes what associate writes, and track: the person, from 1, or empty for a box that is judged
false, doubled, or a fragment such as a head above another's shoulder. No track has two boxes in one
picture. Needs no labels and no pictures. Appearance features and detector scores help if the rig
has them. A rig that is plainly broken is refused, unless --ignore-faults is given.

--trajectories has frame (the rig's instant), time, track, ground_x, ground_y, and views, which is 0
where a gap was bridged. Positions are smoothed with past and future; with --online they are the
filter's, and gaps are not bridged.

--people has track, first_time, last_time, seconds_present, metres_walked, visits and existence, for
the time within the rig's area. A visit ends after 2 s out of sight. Seconds and metres count within
visits, and metres are measured between points a second apart. In a recording of under two seconds,
half of it is enough to count as a person. If the rig has several places, these tables and the
tracks also have a column place.

--mot has track as the id. Its frames are the camera's own, from 1; for a table with neither frame
nor footage they are the instants.

With --online, a missing rate or unit is estimated after the 1st, 2nd, 4th, 8th, 32nd and 256th
instant with boxes, and is then fixed. The tracks' positions in those first seconds may be out of
scale; the trajectories use the final unit throughout. The check of the rig, and the grouping of a
time column into instants, still read the whole file first.

The tracker kalman takes a method's groups as they are, and matches them to a constant-velocity
filter for each person, or without a calibration by the overlap of their boxes.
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
