"""Score any method's clusters or pair scores against the true identities.

FILE is a table of frame,camera,id,cluster, or of frame,camera_a,id_a,camera_b,id_b,score with one
row per matrix entry. Optional row_a,row_b identify the boxes, and ids may then be empty. Without
--threshold or --val, the threshold is the best one for FILE itself (test-to-test).
"""

from argparse import ArgumentParser, Namespace
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sgccca.cli.output import Outcome
from sgccca.cli.score_files import add_file_arguments, read_splits
from sgccca.errors import InputError, warn
from sgccca.metrics.names import warn_undefined
from sgccca.report.metric_table import PROTOCOL_NOTES, metric_table

if TYPE_CHECKING:
    from sgccca.metrics.evaluation import Evaluation


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="CSV or Parquet")
    parser.add_argument("--threshold", type=float, metavar="T", help="the least score of a match")
    add_file_arguments(parser, "the threshold")


def run(arguments: Namespace) -> Outcome:
    from sgccca.metrics.bootstrap import Blocks

    judge = _judge_pairs if _holds_pairs(arguments.file) else _judge_clusters
    evaluation, protocol = judge(arguments)
    warn_undefined(evaluation.values, str(arguments.file))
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


def _holds_pairs(path: Path) -> bool:
    from sgccca.io.scores.ends import PAIR_COLUMNS
    from sgccca.io.tables import read_chunks

    headings = [*PAIR_COLUMNS, "instant", "camera", "id", "cluster"]
    with closing(read_chunks(path, [], headings)) as chunks:
        head = next(chunks)
    if any(name in head for name in ("camera_a", "id_a", "camera_b", "id_b")):
        return True
    if "cluster" in head:
        return False
    raise InputError(
        "has neither a column cluster nor a column camera_a",
        f"head it frame,camera,id,cluster or {','.join(PAIR_COLUMNS)}",
        path,
    )


def _judge_pairs(arguments: Namespace) -> tuple["Evaluation", str]:
    from sgccca.metrics.assignment import best_threshold
    from sgccca.metrics.evaluation import evaluate
    from sgccca.metrics.sanity_checks import warn_of_doubts

    if arguments.threshold is not None and arguments.val is not None:
        raise InputError("--threshold and --val both set the threshold", "give one of them")
    test, val = read_splits(arguments.file, arguments)
    warn_of_doubts(test, val, given=arguments.threshold is not None)
    if val is not None:
        return evaluate(test, best_threshold(val)), "val_to_test"
    protocol = "test_to_test" if arguments.threshold is None else "given"
    return evaluate(test, arguments.threshold), protocol


def _judge_clusters(arguments: Namespace) -> tuple["Evaluation", str]:
    from sgccca.io.scores.boxes import read_clusters
    from sgccca.metrics.evaluation import evaluate_clusters

    for option in ("threshold", "val", "detections", "val_detections"):
        if getattr(arguments, option) is not None:
            warn(f"--{option.replace('_', '-')} is for pair scores, and has no effect on clusters")
    return evaluate_clusters(*read_clusters(arguments.file)), ""
