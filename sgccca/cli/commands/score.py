"""Score any method's clusters or pair scores against the true identities.

FILE is a table of frame,camera,id,cluster, or of frame,camera_a,id_a,camera_b,id_b,score with one
row per matrix entry. Optional row_a,row_b identify the boxes, and ids may then be empty. Without
--threshold or --val, the threshold is the best one for FILE itself (test-to-test).
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from sgccca.cli.output import Outcome
from sgccca.errors import InputError, warn
from sgccca.metrics.names import warn_undefined
from sgccca.report.text import PROTOCOL_NOTES, metric_table


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="CSV or Parquet")
    parser.add_argument("--threshold", type=float, metavar="T", help="the least score of a match")
    add_split_arguments(parser, "the threshold")


def add_split_arguments(parser: ArgumentParser, validation_chooses: str) -> None:
    """The arguments that `score` and `stress` share."""
    for flag, metavar, meaning in (
        ("--val", "P.csv", f"pair scores that choose {validation_chooses}"),
        ("--detections", "FILE", "every box, as frame,camera,id; absent pairs then score 0"),
        (
            "--val-detections",
            "FILE",
            "the same for --val, which else takes its frames from --detections",
        ),
    ):
        parser.add_argument(flag, type=Path, metavar=metavar, help=meaning)


def run(arguments: Namespace) -> Outcome:
    from sgccca.io.scores.boxes import read_clusters
    from sgccca.io.scores.pairs import holds_pairs, read_splits
    from sgccca.metrics.bootstrap import Blocks
    from sgccca.metrics.evaluation import evaluate_clusters, evaluate_splits

    path, protocol = arguments.file, None
    if holds_pairs(path):
        if arguments.threshold is not None and arguments.val is not None:
            raise InputError("--threshold and --val both set the threshold", "give one of them")
        splits = read_splits(path, arguments.val, arguments.detections, arguments.val_detections)
        evaluation, protocol = evaluate_splits(*splits, arguments.threshold)
    else:
        for flag in ("--threshold", "--val", "--detections", "--val-detections"):
            if getattr(arguments, flag[2:].replace("-", "_")) is not None:
                warn(f"{flag} is for pair scores, and has no effect on clusters")
        evaluation = evaluate_clusters(*read_clusters(path))
    warn_undefined(evaluation.values, str(path))
    counts, intervals = evaluation.counts, Blocks.of(evaluation).intervals()
    result: dict[str, Any] = {**evaluation.values, "counts": counts, "intervals": intervals}
    known = {key: interval for key, interval in intervals.items() if interval}
    lines = [
        metric_table({"value": evaluation.values, "95% interval": known}),
        "",
        ", ".join(f"{name.replace('_', ' ')}: {count:,}" for name, count in counts.items()),
    ]
    if protocol:
        result["pair_protocol"] = protocol
        lines.append(f"The threshold was {PROTOCOL_NOTES[protocol]}.")
    return Outcome(result, "\n".join(lines))
