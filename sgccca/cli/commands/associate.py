"""Say which of a rig's boxes show the same person.

Writes every input row, in order, with cluster (equal within one instant = the same person),
confidence, and ground_x and ground_y in metres. Needs no labels and no pictures.
"""

import math
import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from sgccca.cli.output import Outcome
from sgccca.errors import warn


def add_arguments(parser: ArgumentParser) -> None:
    add_method_arguments(parser)
    parser.add_argument("--pairs", type=Path, help="also write pair scores, for score and stress")
    parser.add_argument(
        "--frames",
        type=_frames,
        default=(-math.inf, math.inf),
        metavar="FIRST:STOP",
        help="only from the rig's frame FIRST to the one before STOP; either may be left out",
    )


def add_method_arguments(parser: ArgumentParser) -> None:
    """Those that `track` takes too."""
    parser.add_argument("rig", type=Path, help="a folder with rig.yaml")
    parser.add_argument("-o", "--output", type=Path, required=True, help="a CSV or Parquet file")
    parser.add_argument("--method", help="raylink, unless a checkpoint is given")
    parser.add_argument("--checkpoint", type=Path, help="a best.ckpt that sgccca train wrote")
    parser.add_argument(
        "--min-score",
        type=_score,
        metavar="S",
        help="boxes that score less stay in the output, and get no answer",
    )
    parser.add_argument("--device", default="cpu", help="cpu (the default) or cuda")


def run(arguments: Namespace) -> Outcome:
    from sgccca.io.own_rig import Detections, read_rig_config
    from sgccca.pipeline.driver import associate_files
    from sgccca.pipeline.runner import Runner

    config = read_rig_config(arguments.rig)
    runner = Runner(arguments.method, arguments.checkpoint, arguments.device)
    output, pairs = arguments.output, arguments.pairs
    frames, min_score = arguments.frames, arguments.min_score
    summary = associate_files(Detections(config), runner, output, pairs, frames, min_score)
    if summary.boxes == 0:
        left = "only its header" if min_score is None else "no cluster"
        warn(f"there are no boxes in the frames asked for; {output} has {left}")

    lines = [
        f"{runner.method.name} put {summary.boxes:,} boxes of {summary.frames:,} frames into "
        f"{summary.clusters:,} clusters; {summary.matched_boxes:,} boxes have a match."
    ]
    if summary.units_per_metre and not config.units_per_metre:
        lines.append(unit_note(summary.units_per_metre))
    if summary.time_tolerance:
        lines.append(f"Times were matched within {summary.time_tolerance:.3g} s.")
    lines.append(f"Wrote {output}" + (f" and {pairs}" if pairs else ""))
    written = {"output": str(output), "pairs": pairs and str(pairs), "method": runner.method.name}
    return Outcome(written | asdict(summary), "\n".join(lines))


def unit_note(units_per_metre: float) -> str:
    return (
        f"From the people's heights, a metre is {units_per_metre:.4g} ground units; "
        "if you know better, set units_per_metre in rig.yaml."
    )


def _score(text: str) -> float:
    with suppress(ValueError):
        if math.isfinite(score := float(text)):
            return score
    raise ArgumentTypeError("give a number, such as 0.5")


def _frames(text: str) -> tuple[float, float]:
    if not (found := re.fullmatch(r"(-?\d{1,18})?:(-?\d{1,18})?", text)):
        raise ArgumentTypeError("write FIRST:STOP, as in 0:1000, 1000: or :1000")
    first, stop = int(found[1]) if found[1] else -math.inf, int(found[2]) if found[2] else math.inf
    if stop <= first:
        raise ArgumentTypeError("STOP is the frame after the last, so it must exceed FIRST")
    return first, stop
