"""Write a public data set as a rig, for the commands that take one.

The rig has the cameras in metres, the boxes with their true ids, any features, and the way to any
pictures. The set's licence holds for the copy too.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from sgccca.cli.output import Outcome


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("name", metavar="SET", help="such as terrace, wildtrack or mvor; a wrong name lists all")
    add("-o", "--output", type=Path, required=True, metavar="RIG", help="a new folder")
    add("--root", type=Path, metavar="DIR", help="where the data sets are, as data.root")


def run(arguments: Namespace) -> Outcome:
    from sgccca.experiment.public_sets import read_public_set
    from sgccca.io.own_rig.writer import write_rig

    recording = read_public_set(arguments.name, arguments.root)
    write_rig(recording, arguments.output, with_appearance=True)
    frames = len(recording.frames)
    counts = {"cameras": len(recording.rig), "frames": frames, "boxes": len(recording)}
    listing = ", ".join(f"{count:,} {what}" for what, count in counts.items())
    result = {"output": str(arguments.output)} | counts
    return Outcome(result, f"Wrote {arguments.output}: {listing}")
