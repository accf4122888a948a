"""Score any method's clusters, tracks or pair scores against the true identities.

FILE is a table of frame,camera,id with cluster, track or both; or of frame,camera_a,id_a,camera_b,
id_b,score with one row per matrix entry. Optional row_a,row_b identify the boxes, and ids may then
be empty. Without --threshold or --val, the threshold is the best one for FILE itself
(test-to-test). With --truth, FILE has frame,track,ground_x,ground_y and is scored on the ground.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sgccca.cli.output import Outcome
from sgccca.errors import InputError, warn
from sgccca.metrics.names import warn_undefined
from sgccca.report.text import PROTOCOL_NOTES, metric_table

if TYPE_CHECKING:
    from sgccca.metrics.evaluation import Evaluation
    from sgccca.metrics.tracking import TrackingCounts

_GATE = 1.0  # metres


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="CSV or Parquet")
    add("--threshold", type=float, metavar="T", help="the least score of a match")
    add("--ids", choices=["shared"], help="trust that id is one person's in every camera")
    add_split_arguments(parser, "the threshold")

    add = parser.add_argument_group("tracks").add_argument
    add("--truth", type=Path, metavar="TRUE.csv", help="positions, as frame,id,ground_x,ground_y")
    add("--gate", type=float, metavar="M", help="metres within which a point matches (default 1)")
    add("--new-after", type=float, metavar="S", help="someone away for over S seconds is new")
    add("--fps", type=float, metavar="N", help="frames a second, in place of a column time")


def add_split_arguments(parser: ArgumentParser, validation_chooses: str) -> None:
    """The arguments that `score` and `stress` share."""
    for flag, metavar, meaning in (
        ("--val", "P.csv", f"pair scores that choose {validation_chooses}"),
        ("--detections", "FILE", "every box, as frame,camera,id; absent pairs then score 0"),
        ("--val-detections", "FILE", "the same for --val; by default its frames of --detections"),
    ):
        parser.add_argument(flag, type=Path, metavar=metavar, help=meaning)


def run(arguments: Namespace) -> Outcome:
    from sgccca.io.scores.boxes import LabelledBoxes
    from sgccca.io.scores.pairs import holds_pairs, read_splits, warn_if_ids_are_not_shared
    from sgccca.io.scores.tracks import Absence, count_tracked_boxes, count_trajectories
    from sgccca.metrics.evaluation import evaluate_clusters, evaluate_splits

    path, evaluation, protocol, tracking = arguments.file, None, None, None
    absence = None if arguments.new_after is None else Absence(arguments.new_after, arguments.fps)
    if arguments.truth is not None:
        gate = _GATE if arguments.gate is None else arguments.gate
        tracking = count_trajectories(path, arguments.truth, gate, absence)
    elif holds_pairs(path):
        if arguments.threshold is not None and arguments.val is not None:
            raise InputError("--threshold and --val both set the threshold", "give one of them")
        splits = read_splits(path, arguments.val, arguments.detections, arguments.val_detections)
        evaluation, protocol = evaluate_splits(*splits, arguments.threshold)
        if arguments.ids is None:
            warn_if_ids_are_not_shared(splits[0])
    else:
        boxes = LabelledBoxes.read(path).people()
        evaluation = evaluate_clusters(*boxes.clusters())
        if arguments.ids is None:
            boxes.require_shared_ids()
        tracking = count_tracked_boxes(boxes, absence) if "track" in boxes.table else None

    for flags, purpose, used in (
        (("--threshold", "--val", "--detections", "--val-detections"), "pair scores", protocol),
        (("--new-after",), "tracks", tracking),
        (("--gate",), "--truth", arguments.truth),
        (("--fps",), "--new-after", absence),
    ):
        for flag in flags:
            if not used and getattr(arguments, flag[2:].replace("-", "_")) is not None:
                warn(f"{flag} is for {purpose}, and has no effect here")
    return _outcome(arguments, evaluation, protocol, tracking)


def _outcome(
    arguments: Namespace,
    evaluation: "Evaluation | None",
    protocol: str | None,
    tracking: "TrackingCounts | None",
) -> Outcome:
    from sgccca.metrics.bootstrap import Blocks

    values, counts = (evaluation.values, evaluation.counts) if evaluation else ({}, {})
    intervals = Blocks.of(evaluation).intervals() if evaluation else {}
    settings: dict[str, Any] = {}
    notes = []
    if protocol:
        settings["pair_protocol"] = protocol
        notes.append(f"The threshold was {PROTOCOL_NOTES[protocol]}.")
    if tracking:
        values, counts = values | tracking.values, counts | tracking.totals
        settings["new_after"] = arguments.new_after
        notes.append(
            "Someone who leaves and comes back must get the same track again. To count them as a "
            "new person after 2 s away, add --new-after 2. If the table has no column time, also "
            "add its frames a second, as in --fps 25."
            if arguments.new_after is None
            else f"Someone who is away for over {arguments.new_after:g} s counts as a new person."
        )
    warn_undefined(values, str(arguments.file))
    known = {key: interval for key, interval in intervals.items() if interval}
    table = metric_table({"value": values, "95% interval": known})
    listing = ", ".join(f"{name.replace('_', ' ')}: {count:,}" for name, count in counts.items())
    result = values | {"counts": counts, "intervals": intervals} | settings
    return Outcome(result, "\n".join([table, "", listing, *notes]))
