"""The arguments that `score` and `stress` share."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from sgccca.errors import InputError

if TYPE_CHECKING:
    from sgccca.metrics.scores import PairScores


def add_file_arguments(parser: ArgumentParser, validation_chooses: str) -> None:
    add = parser.add_argument
    add("--val", type=Path, metavar="P.csv", help=f"pair scores that choose {validation_chooses}")
    add(
        "--detections",
        type=Path,
        metavar="FILE",
        help="every box, as frame,camera,id; absent pairs then score 0",
    )
    add(
        "--val-detections",
        type=Path,
        metavar="FILE",
        help="the same for --val; without it, each split takes its frames from --detections",
    )


def read_splits(test: Path, arguments: Namespace) -> tuple["PairScores", "PairScores | None"]:
    """The test scores, and those of validation if they were given."""
    from sgccca.io.scores.pairs import read_pair_scores, read_pair_splits

    if arguments.val is None:
        if arguments.val_detections is not None:
            raise InputError("--val-detections is given without --val", "add --val, or drop it")
        return read_pair_scores(test, arguments.detections), None
    if arguments.detections is not None and arguments.val_detections is None:
        first, second = read_pair_splits([test, arguments.val], arguments.detections)
        return first, second
    return (
        read_pair_scores(test, arguments.detections),
        read_pair_scores(arguments.val, arguments.val_detections),
    )
