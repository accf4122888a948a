"""Score any method's clusters, tracks or pair scores against the true identities.

FILE is CSV or Parquet, of one of three kinds. Ids are numbers or names, the same in every camera;
an empty or negative one marks a false detection, unless its frame has no id at all.

Clusters or tracks: frame,camera,id with cluster, track or both, and one row for each box. A box
with an empty or negative cluster is alone. A column instant takes the place of frame. A track with
two boxes in one picture is an error, or a warning if there are clusters to score.

Pair scores: frame,camera_a,id_a,camera_b,id_b,score, with one row for each matrix entry. Higher
means more alike. Without --threshold or --val, the threshold is the best one for FILE itself
(test-to-test). row_a,row_b tell a view's boxes apart, which several false detections need; with
--detections they are rows of that file, and ids may be empty. If some camera pairs were never
evaluated, the clustering and global families are left out. Tied scores are ordered by the boxes'
x,y,w,h, else by their rows. A warning tells of scores that look like distances, that tie, that lie
too close together, or that rank below absent pairs.

Tracks against --truth: FILE needs no id, and people whom the detector missed count too. A truth of
frame,camera,id and boxes is matched at an IoU of 0.5, and pictures are found by instant, frame or
time. Boxes that fit better a frame earlier or later are refused until --shift says so. A truth of
frame,id,ground_x,ground_y is matched within --gate, and a person's rows of one frame are averaged.
A frame that the truth lacks shows nobody, as in TrackEval, unless the truth has five or more frames
at a regular step. Likewise, where FILE has only every few frames, as run gives by default, the true
frames between are not scored. Cameras that the truth lacks are left out, with a warning.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sgccca.cli.output import Outcome
from sgccca.errors import InputError, collected_remarks, warn
from sgccca.metrics.names import warn_undefined
from sgccca.report.text import PROTOCOL_NOTES, metric_table

if TYPE_CHECKING:
    from argparse import _ArgumentGroup

    from sgccca.io.scores.tracks import Absence, Scored
    from sgccca.metrics.bootstrap import Blocks

_GATE = 1.0  # metres


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="CSV or Parquet")
    add("--threshold", type=float, metavar="T", help="the least score of a match")
    add("--ids", choices=["shared"], help="trust that id is one person's in every camera")
    add_split_arguments(parser, "the threshold")

    tracks = parser.add_argument_group("tracks")
    add = tracks.add_argument
    add("--truth", type=Path, metavar="TRUE.csv", help="boxes or positions with an id; or a rig")
    add("--match", choices=["boxes", "ground"], help="for a truth that has both (default ground)")
    add("--gate", type=float, metavar="M", help="metres within which a point matches (default 1)")
    add_truth_arguments(tracks, "tracked points outside it are left out")
    absent = "frames that the truth lacks are not labelled, rather than empty"
    add("--skip-absent-frames", action="store_true", default=None, help=absent)
    add("--new-after", type=float, metavar="S", help="someone away for over S seconds is new")
    add("--fps", type=float, metavar="N", help="frames a second, where there is no column time")

    add = parser.add_argument_group("results for table, compare and report").add_argument
    add("-o", "--output", type=Path, metavar="DIR", help="a folder for them")
    add("--name", metavar="NAME", help="of the tracker or method (default: the folder's)")
    add("--setup", metavar="NAME", help="of the data (default: the truth's folder)")
    add("--seed", type=int, metavar="N", help="of a method that was run with several")


def add_truth_arguments(parser: "ArgumentParser | _ArgumentGroup", effect: str) -> None:
    """Those that `score` and `label` share. `effect` is that of the area."""
    parser.add_argument(
        "--shift", type=int, metavar="N", help="add N to frames, to get the truth's"
    )
    corners, meaning = ("X0", "Y0", "X1", "Y1"), f"where people were labelled, in metres; {effect}"
    parser.add_argument("--area", type=float, nargs=4, metavar=corners, help=meaning)


def add_split_arguments(parser: ArgumentParser, validation_chooses: str) -> None:
    """The arguments that `score` and `stress` share."""
    for flag, metavar, meaning in (
        ("--val", "P.csv", f"pair scores that choose {validation_chooses}"),
        ("--detections", "FILE", "every box, as frame,camera,id; absent pairs then score 0"),
        ("--val-detections", "FILE", "the same for --val; by default its frames of --detections"),
    ):
        parser.add_argument(flag, type=Path, metavar=metavar, help=meaning)


def run(arguments: Namespace) -> Outcome:
    with collected_remarks() as remarks:
        blocks, counts, settings = _measure(arguments)
        warn_undefined(blocks.values, str(arguments.file))
    values, intervals = blocks.values, blocks.intervals()
    about = {"counts": counts, "intervals": intervals} | settings
    known = {key: interval for key, interval in intervals.items() if interval}
    lines = [metric_table({"value": values, "95% interval": known}), ""]
    lines += [", ".join(f"{name.replace('_', ' ')}: {n:,}" for name, n in counts.items())]
    lines += _notes(settings)
    if arguments.output:
        _store(arguments, blocks, about | {"warnings": remarks.warnings})
        about["output"] = str(arguments.output)
        lines.append(f"Results are in {arguments.output}")
    return Outcome(values | about, "\n".join(lines))


def _measure(arguments: Namespace) -> tuple["Blocks", dict[str, int], dict[str, Any]]:
    """The metrics, what they rest on, and the settings that decided them."""
    from sgccca.io.scores.boxes import LabelledBoxes
    from sgccca.io.scores.pairs import holds_pairs, read_splits, warn_if_ids_are_not_shared
    from sgccca.io.scores.tracks import Absence, count_tracked_boxes
    from sgccca.metrics.bootstrap import Blocks
    from sgccca.metrics.evaluation import evaluate_clusters, evaluate_splits

    path, tracking = arguments.file, None
    settings: dict[str, Any] = {}
    absence = None if arguments.new_after is None else Absence(arguments.new_after, arguments.fps)
    if arguments.truth is not None:
        (tracking, frames, fingerprint), settings["match"] = _against_truth(arguments, absence)
        blocks, counts = Blocks(fingerprint, {}, {}, None), {"scenes": frames}
    else:
        if holds_pairs(path):
            if arguments.threshold is not None and arguments.val is not None:
                raise InputError("--threshold and --val both set the threshold", "give one of them")
            splits = read_splits(
                path, arguments.val, arguments.detections, arguments.val_detections
            )
            evaluation, settings["pair_protocol"] = evaluate_splits(*splits, arguments.threshold)
            if arguments.ids is None:
                warn_if_ids_are_not_shared(splits[0])
        else:
            boxes = LabelledBoxes.read(path).people()
            evaluation = evaluate_clusters(*boxes.clusters())
            if arguments.ids is None:
                boxes.require_shared_ids()
            tracking = count_tracked_boxes(boxes, absence) if "track" in boxes.table else None
        blocks, counts = Blocks.of(evaluation), evaluation.counts
    if tracking:
        blocks, counts = blocks.with_tracks(tracking), counts | tracking.totals
        settings["new_after"] = arguments.new_after
    _warn_of_idle_flags(arguments, settings)
    return blocks, counts, settings


def _against_truth(arguments: Namespace, absence: "Absence | None") -> tuple["Scored", str]:
    from sgccca.io.ground_truth import Area
    from sgccca.io.scores.detection_table import GROUND, DetectionTable
    from sgccca.io.scores.tracks import TracksAndTruth

    found, truth = (
        DetectionTable.read(arguments.file, ["track"]),
        DetectionTable.read(arguments.truth, ["id"]),
    )
    placed = GROUND[0] in truth and GROUND[0] in found
    match = arguments.match or ("boxes" if truth.has_boxes and not placed else "ground")
    both = TracksAndTruth.of(
        found, truth, match == "boxes", absence, bool(arguments.skip_absent_frames), arguments.shift
    )
    if match == "boxes":
        return both.by_boxes(), match
    gate = _GATE if arguments.gate is None else arguments.gate
    return both.on_the_ground(gate, arguments.area and Area(*arguments.area)), match


def _warn_of_idle_flags(arguments: Namespace, settings: dict[str, Any]) -> None:
    pairs = "--threshold", "--val", "--detections", "--val-detections"
    for flags, purpose, used in (
        (pairs, "pair scores", "pair_protocol" in settings),
        (("--new-after",), "tracks", "new_after" in settings),
        (("--match", "--shift", "--skip-absent-frames"), "--truth", arguments.truth),
        (("--gate", "--area"), "--truth on the ground", settings.get("match") == "ground"),
        (("--fps",), "--new-after", arguments.new_after is not None),
        (("--name", "--setup", "--seed"), "-o", arguments.output),
    ):
        for flag in flags:
            if not used and getattr(arguments, flag[2:].replace("-", "_")) is not None:
                warn(f"{flag} is for {purpose}, and has no effect here")


def _notes(settings: dict[str, Any]) -> list[str]:
    notes = []
    if protocol := settings.get("pair_protocol"):
        notes.append(f"The threshold was {PROTOCOL_NOTES[protocol]}.")
    if settings.get("match") == "boxes":
        notes.append("IDF1 and MOTA match boxes at an IoU of 0.5.")
    if "new_after" in settings:
        notes.append(
            "Someone who leaves and comes back must get the same track again. To count them as a "
            "new person after 2 s away, add --new-after 2. If the table has no column time, also "
            "add its frames a second, as in --fps 25."
            if (seconds := settings["new_after"]) is None
            else f"Someone who is away for over {seconds:g} s counts as a new person."
        )
    return notes


def _store(arguments: Namespace, blocks: "Blocks", about: dict[str, Any]) -> None:
    """A folder that studies read as a run's."""
    from sgccca.io.runs import (
        METRICS_FILE,
        Run,
        drafts,
        replacing_results,
        write_blocks,
        write_metrics,
    )
    from sgccca.metrics.bootstrap import CONFIDENCE
    from sgccca.utils.files import locked

    folder, labels = arguments.output, (arguments.truth or arguments.file).resolve()
    run = {
        "method": arguments.name or folder.resolve().name,
        "setup": arguments.setup or (labels if labels.is_dir() else labels.parent).name,
        "seed": arguments.seed or 0,
        "frames": {"test": about["counts"]["scenes"]},
    }
    about = about | {"bootstrap": {"confidence": CONFIDENCE, "blocks": len(blocks)}}
    with locked(folder):
        finished = (folder / METRICS_FILE).exists()
        if (folder / "config.yaml").exists() or (
            finished and Run.read(folder).metrics.get("command") != "score"
        ):
            raise InputError("holds the results of a run", "choose another folder", folder)
        with replacing_results(folder):
            write_blocks(drafts(folder), blocks)
            write_metrics(
                drafts(folder), {"command": "score", "run": run, "test": blocks.values} | about
            )
