"""Write a simulated rig, to try the other commands with no data.

Its boxes carry their true identities in the column id, which associate does not look at.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from sgccca.cli.output import Outcome
from sgccca.errors import require_between


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("-o", "--output", type=Path, required=True, help="a new folder")
    parser.add_argument("--frames", type=int, default=300)
    parser.add_argument("--cameras", type=int, default=4)
    parser.add_argument("--people", type=int, default=7, help="present at once, on average")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--uncalibrated", action="store_true", help="leave the calibration out")


def run(arguments: Namespace) -> Outcome:
    from sgccca.io.own_rig.description import MOST_CAMERAS
    from sgccca.io.own_rig.writer import write_rig
    from sgccca.simulate import simulate

    require_between("--cameras", arguments.cameras, 1, MOST_CAMERAS)
    require_between("--people", arguments.people, 1, 10_000)
    require_between("--frames", arguments.frames, 1, 10_000_000 // arguments.people)
    recording = simulate(
        arguments.seed, arguments.frames, cameras=arguments.cameras, people=arguments.people
    )
    write_rig(recording, arguments.output, calibrated=not arguments.uncalibrated)
    counts = {"cameras": len(recording.rig), "frames": arguments.frames, "boxes": len(recording)}
    listing = ", ".join(f"{count:,} {what}" for what, count in counts.items())
    return Outcome(
        {"output": str(arguments.output)} | counts, f"Wrote {arguments.output}: {listing}"
    )
