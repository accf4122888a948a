"""Give a detector's boxes their true ids, from labelled boxes or from positions on the ground.

A box takes the id of the true box that it matches one-to-one at an IoU of 0.5. Any other box is
false, unless the truth lacks its frame. A table is copied to a table and a rig to a rig, which
`sgccca train setup=rig` reads. A truth of frame,id,ground_x,ground_y needs a rig.

For such a truth, a cylinder 1.7 m high and 0.5 m wide stands on each position, and the boxes around
its pictures are matched at an IoU of 0.3. On terrace_detr that gave 95% of the identified boxes the
id that the true boxes give, and an id to 20% of the false ones. An id that was there is kept as
input_id.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from sgccca.cli.commands.score import add_truth_arguments
from sgccca.cli.output import Outcome


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("boxes", type=Path, metavar="BOXES", help="a rig's folder, or a table")
    add("--truth", type=Path, required=True, metavar="TRUE", help="a table with id, or a rig")
    add("-o", "--output", type=Path, required=True, metavar="OUT", help="a new folder, or a table")
    add_truth_arguments(parser, "a box outside it that matches nobody is not labelled")


def run(arguments: Namespace) -> Outcome:
    from sgccca.io.ground_truth import Area
    from sgccca.io.scores.labelling import write_labelled

    area = arguments.area and Area(*arguments.area)
    identity = write_labelled(
        arguments.boxes, arguments.truth, arguments.output, area, arguments.shift
    )
    kinds = {"identified": identity >= 0, "false": identity == -1, "unlabelled": identity < -1}
    counts = {kind: int(rows.sum()) for kind, rows in kinds.items()}
    listing = ", ".join(f"{count:,} {kind}" for kind, count in counts.items())
    result = {"output": str(arguments.output), "boxes": len(identity)} | counts
    return Outcome(result, f"Wrote {arguments.output}: of {len(identity):,} boxes, {listing}")
