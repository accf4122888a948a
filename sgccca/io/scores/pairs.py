"""Reads any method's pair scores: frame, camera_a, id_a, camera_b, id_b, score."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from sgccca.errors import suggest, warn
from sgccca.io.scores.boxes import Boxes, numbered, require_rows
from sgccca.io.scores.ends import Ends, join_ends, read_pair_table
from sgccca.io.scores.whole import whole_matrices
from sgccca.metrics.scores import PairScores


def read_pair_scores(path: Path, detections: Path | None = None) -> PairScores:
    """`detections` lists every box, and its frames are the split's."""
    if detections is None:
        return whole_matrices(read_pair_table(path))
    boxes = Boxes.read(detections)
    ends = Ends.of(read_pair_table(path)).spelt_as(set(boxes.camera))
    scores = _among_listed_boxes(ends, boxes, _look_up(ends, boxes))
    if (unnamed := len(np.setdiff1d(boxes.frame, ends.frame))) > scores.truth.num_scenes / 2:
        warn(f"{path} has no pair in {unnamed:,} frames of {detections}; they all score 0")
    return scores


def read_pair_splits(paths: Sequence[Path], detections: Path) -> list[PairScores]:
    """Splits that share one list of boxes. Each takes from it the frames that it names."""
    boxes, splits = Boxes.read(detections), []
    for table in map(read_pair_table, paths):
        require_rows(table)
        ends = Ends.of(table).spelt_as(set(boxes.camera))
        named = np.isin(boxes.frame, ends.frame)
        box = named.cumsum()[_look_up(ends, boxes)] - 1
        splits.append(_among_listed_boxes(ends, boxes.take(named), box))
    taken = np.concatenate([split.truth.frame.numpy() for split in splits])
    if left := len(np.setdiff1d(boxes.frame, taken)):
        warn(
            f"{detections}: {left:,} of its frames have no pair in either split, and are left out; "
            "if they should count, give --detections and --val-detections one split each"
        )
    return splits


def _among_listed_boxes(ends: Ends, boxes: Boxes, box: np.ndarray) -> PairScores:
    truth, index = boxes.truth(ends.ordered_cameras(boxes.camera), boxes.places())
    return join_ends(ends, truth, index[box])


def _look_up(ends: Ends, boxes: Boxes) -> np.ndarray:
    """[2E] the row of `boxes` that each end means: by its row if that fits, else by its id."""
    listing = boxes.table.path
    camera, cameras = pd.factorize(boxes.camera)
    wanted = pd.Index(cameras).get_indexer(pd.Index(ends.cameras))[ends.camera]
    if (wanted < 0).any():
        name = ends.cameras[ends.camera[wanted.argmin()]]
        cause = f'camera "{name}" is not in {listing}'
        raise ends.error(wanted.argmin(), cause, suggest(name, cameras[:20]))
    unnamed = ends.identity == ""
    if ends.row is not None:
        row = ends.row.clip(0, len(boxes) - 1)
        wrong = (row != ends.row) | (boxes.frame[row] != ends.frame) | (camera[row] != wanted)
        wrong |= ~unnamed & (boxes.identity[row] != ends.identity)
        if not wrong.any():
            return row
        if unnamed.any():
            end = wrong.argmax()
            cause = f"row {ends.row[end]} of {listing} is not this box of {ends.view(end)}"
            raise ends.error(end, cause, "count its rows from 0, without the header")
    elif unnamed.any():
        cause = f"a box of {ends.view(unnamed.argmax())} has no id to find it by"
        raise ends.error(unnamed.argmax(), cause, f"add row_a and row_b: its rows in {listing}")

    sides = (boxes.frame, ends.frame), (camera, wanted), (boxes.identity, ends.identity)
    listed, sought = np.split(numbered(*map(np.concatenate, sides)), [len(boxes)])
    if (absent := sought > listed.max()).any():
        end = absent.argmax()
        cause = f'id "{ends.identity[end]}" of {ends.view(end)} is not in {listing}'
        raise ends.error(end, cause, "list every box there")
    return np.unique(listed, return_index=True)[1][sought]
