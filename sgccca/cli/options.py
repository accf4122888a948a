"""The options that several commands share."""

import math
import re
from argparse import ArgumentParser, ArgumentTypeError
from contextlib import suppress
from pathlib import Path


def add_method_arguments(parser: ArgumentParser) -> None:
    """For `associate` and `track`."""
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
    parser.add_argument(
        "--ignore-faults", action="store_true", help="go on even if the rig is plainly broken"
    )


def add_tracker_argument(parser: ArgumentParser) -> None:
    """For `track` and `run`."""
    parser.add_argument("--tracker", help="default, kalman, or your own as package.module:Class")


def _score(text: str) -> float:
    with suppress(ValueError):
        if math.isfinite(score := float(text)):
            return score
    raise ArgumentTypeError("give a number, such as 0.5")


def frame_range(text: str) -> tuple[float, float]:
    if not (found := re.fullmatch(r"(-?\d{1,18})?:(-?\d{1,18})?", text)):
        raise ArgumentTypeError("write FIRST:STOP, as in 0:1000, 1000: or :1000")
    first, stop = int(found[1]) if found[1] else -math.inf, int(found[2]) if found[2] else math.inf
    if stop <= first:
        raise ArgumentTypeError("STOP is the frame after the last, so it must exceed FIRST")
    return first, stop
