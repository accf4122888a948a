"""Write a simulated rig, to try the other commands with no data.

Its boxes carry their true identities in the column id, which associate does not look at.
truth.csv has everyone's true position on the ground.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from sgccca.cli.output import Outcome
from sgccca.errors import InputError, require_between, require_choice

_MOST_OBSERVATIONS = 40_000_000  # frames × people × cameras, which are all in memory at once


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", type=Path, required=True, metavar="RIG", help="a new folder")
    add("--preset", default="mild", metavar="NAME", help="mild (default), detector, room or sport")
    add("--frames", type=int, default=300, metavar="N", help="(default 300)")
    add("--cameras", type=int, default=4, metavar="N", help="(default 4)")
    add("--people", type=int, metavar="N", help="at once, on average; by default the preset's")
    add("--seed", type=int, default=0, metavar="N", help="(default 0)")
    add("--uncalibrated", action="store_true", help="leave the calibration out")


def run(arguments: Namespace) -> Outcome:
    from sgccca.io.own_rig.boxes import MOST_BOXES
    from sgccca.io.own_rig.config import MOST_CAMERAS
    from sgccca.io.own_rig.writer import write_rig
    from sgccca.io.tables import write_table
    from sgccca.simulate import simulate_with_truth
    from sgccca.simulate.conditions import FIXED_PRESETS

    require_choice("--preset", arguments.preset, FIXED_PRESETS)
    people = (
        FIXED_PRESETS[arguments.preset].people if arguments.people is None else arguments.people
    )
    if (paths := arguments.output / "truth.csv").exists():
        raise InputError("exists already", "choose a new folder", paths)
    require_between("--cameras", arguments.cameras, 1, MOST_CAMERAS)
    require_between("--people", people, 1, 10_000)
    most_frames = _MOST_OBSERVATIONS // (people * max(arguments.cameras, 4))
    require_between("--frames", arguments.frames, 1, most_frames)
    require_between("--seed", arguments.seed, 0)
    truth = simulate_with_truth(
        arguments.seed, arguments.frames, arguments.preset, cameras=arguments.cameras, people=people
    )
    recording = truth.recording
    if (crowd := recording.table["frame"].value_counts().max()) > MOST_BOXES:
        raise InputError(
            f"a frame would have {crowd:,} boxes, and a rig's limit is {MOST_BOXES:,}",
            "ask for fewer --people or --cameras",
        )
    write_rig(recording, arguments.output, not arguments.uncalibrated, with_appearance=True)
    write_table(paths, truth.paths.round(3))
    counts = {"cameras": len(recording.rig), "frames": arguments.frames, "boxes": len(recording)}
    listing = ", ".join(f"{count:,} {what}" for what, count in counts.items())
    return Outcome(
        {"output": str(arguments.output)} | counts, f"Wrote {arguments.output}: {listing}"
    )
