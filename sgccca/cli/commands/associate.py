"""Say which of a rig's boxes show the same person.

Writes every input row, in order, with cluster (equal within one instant = the same person),
confidence, and ground_x and ground_y in metres. Needs no labels and no pictures.

To split a recording among machines, give each its --frames, and stack their rows under one header.
The result is exactly that of a single run. Write a negative FIRST as --frames=-5:10.

In the table of --pairs, frame is the instant, and row_a and row_b count the rig's rows from 0.
Frames of over 1,000 boxes list only the pairs that the method scored, so score and stress then
need this command's output as --detections.
"""

import math
from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path

from sgccca.cli.options import add_method_arguments, frame_range
from sgccca.cli.output import Outcome
from sgccca.errors import counted, warn
from sgccca.report.text import unit_note


def add_arguments(parser: ArgumentParser) -> None:
    add_method_arguments(parser)
    parser.add_argument("--pairs", type=Path, help="also write pair scores, for score and stress")
    parser.add_argument(
        "--frames",
        type=frame_range,
        default=(-math.inf, math.inf),
        metavar="FIRST:STOP",
        help="only from the rig's frame FIRST to the one before STOP; either may be left out",
    )


def run(arguments: Namespace) -> Outcome:
    from sgccca.io.own_rig import Detections, read_rig_config
    from sgccca.pipeline.files import associate_files
    from sgccca.pipeline.runner import Runner

    config = read_rig_config(arguments.rig)
    runner = Runner(arguments.method, arguments.checkpoint, arguments.device)
    output, pairs = arguments.output, arguments.pairs
    frames, min_score = arguments.frames, arguments.min_score
    summary = associate_files(
        Detections(config), runner, output, pairs, frames, min_score, arguments.ignore_faults
    )
    if summary.boxes == 0:
        left = "only its header" if min_score is None else "no cluster"
        warn(f"there are no boxes in the frames asked for; {output} has {left}")

    lines = [
        f"{runner.method.name} put {counted(summary.boxes, 'box', 'boxes')} of "
        f"{counted(summary.frames, 'frame')} into {counted(summary.clusters, 'cluster')}; "
        f"{summary.matched_boxes:,} boxes have a match."
    ]
    if summary.units_per_metre and not config.units_per_metre:
        lines.append(unit_note(summary.units_per_metre))
    if summary.time_tolerance:
        lines.append(f"Times were matched within {summary.time_tolerance:.3g} s.")
    lines.append(f"Wrote {output}" + (f" and {pairs}" if pairs else ""))
    written = {"output": str(output), "pairs": pairs and str(pairs), "method": runner.method.name}
    return Outcome(written | asdict(summary), "\n".join(lines))
