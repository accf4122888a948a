"""Reads any method's pair scores: frame, camera_a, id_a, camera_b, id_b, score."""

from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from sgccca.errors import InputError, suggest, warn
from sgccca.io.box_files import is_person
from sgccca.io.own_rig import identities
from sgccca.io.own_rig.labels import LABELLED, labelled_rows, stated_labels
from sgccca.io.scores.boxes import (
    LabelledBoxes,
    camera_names,
    identities_in,
    require_labels,
    require_rows,
    spelt_as,
)
from sgccca.io.tables import Table, read_chunks, read_table
from sgccca.metrics.scores import PairScores
from sgccca.metrics.truth import Truth

PAIR_COLUMNS = ("frame", "camera_a", "id_a", "camera_b", "id_b", "score")
_ROWS = ("row_a", "row_b")
_LARGEST_SCORE = 1e100


def holds_pairs(path: Path) -> bool:
    """Whether the table is one of pair scores, and not one of boxes."""
    headings = [*PAIR_COLUMNS, "instant", "camera", "id", "cluster", "track", "ground_x"]
    with closing(read_chunks(path, [], headings)) as chunks:
        head = next(chunks)
    pairs = any(name in head for name in ("camera_a", "id_a", "camera_b", "id_b"))
    if not pairs and "track" in head and "ground_x" in head and "id" not in head:
        fix = "add --truth with a table of frame,id,ground_x,ground_y"
        raise InputError("has tracks, and no column id to score them against", fix, path)
    if not pairs and "cluster" not in head and "track" not in head:
        fix = f"head it frame,camera,id and cluster or track, or {','.join(PAIR_COLUMNS)}"
        raise InputError("has neither a column cluster nor a column camera_a", fix, path)
    return pairs


def read_splits(
    test: Path, val: Path | None, detections: Path | None, val_detections: Path | None
) -> tuple[PairScores, PairScores | None]:
    """The test scores, and those of validation if there are any."""
    if val is None and val_detections is not None:
        raise InputError("--val-detections is given without --val", "add --val, or drop it")
    if val and detections and not val_detections:
        return _read_with_shared_boxes(test, val, detections)
    scores = read_pair_scores(test, detections)
    return scores, read_pair_scores(val, val_detections) if val else None


def read_pair_scores(path: Path, detections: Path | None = None) -> PairScores:
    """`detections` lists every box, and its frames are the split's."""
    if detections is None:
        return from_complete_matrices(_read_pair_table(path))
    boxes = LabelledBoxes.read(detections)
    ends = _Endpoints.of(_read_pair_table(path)).with_camera_names(set(boxes.camera))
    scores = _among(ends, boxes, np.ones(len(boxes), bool))
    if (unnamed := len(np.setdiff1d(boxes.frame, ends.frame))) > scores.truth.num_scenes / 2:
        warn(f"{path} has no pair in {unnamed:,} frames of {detections}; they all score 0")
    return scores


def _read_with_shared_boxes(
    test: Path, val: Path, detections: Path
) -> tuple[PairScores, PairScores]:
    """Splits that share one list of boxes. Each takes from it the frames that it names."""
    boxes, splits = LabelledBoxes.read(detections), []
    for table in map(_read_pair_table, (test, val)):
        require_rows(table)
        ends = _Endpoints.of(table).with_camera_names(set(boxes.camera))
        splits.append(_among(ends, boxes, np.isin(boxes.frame, ends.frame)))
    taken = np.concatenate([split.truth.frame.numpy() for split in splits])
    if left := len(np.setdiff1d(boxes.frame, taken)):
        warn(
            f"{detections}: {left:,} of its frames have no pair in either split, and are left out; "
            "if they should count, give --detections and --val-detections one split each"
        )
    return splits[0], splits[1]


def _among(ends: "_Endpoints", boxes: LabelledBoxes, wanted: np.ndarray) -> PairScores:
    """The scores among the labelled `wanted` boxes, less any that is no person and has no score."""
    box, kept = _look_up(ends, boxes), wanted & is_person(boxes.table)
    kept[box] = True
    kept &= boxes.labelled
    scored = kept[box].reshape(2, -1).all(0)
    place = kept.cumsum()[box[np.tile(scored, 2)]] - 1
    return _from_listed_boxes(ends.take(scored), boxes.take(kept), place)


def warn_if_ids_are_not_shared(scores: PairScores) -> None:
    truth = scores.truth
    boxes = truth.scene.numpy(), truth.camera.numpy(), truth.identity.numpy()
    if identities.by_matches(*boxes, scores.pairs[:, scores.assigned].numpy()):
        warn(
            f"{scores.name}: its ids look like each camera's own, as a tracker gives them: the "
            "same boxes stay matched over time, under different ids. If so, the figures mean "
            "nothing; if not, add --ids shared"
        )


def from_complete_matrices(table: Table, whole_scenes: bool = True) -> PairScores:
    """Scores with no list of boxes. Unless scenes are whole, each matrix passes for a scene."""
    require_rows(table)
    ends = _Endpoints.of(table)
    if ends.row is not None and (ends.identity == "").all():
        fix = "fill in id_a and id_b, or add --detections with a table that has an id column"
        raise InputError("gives no identities to score against", fix, table.path)
    has_id = (ends.identity != "").reshape(2, -1).any(0)
    labelled = labelled_rows(ends.frame[: len(table)], has_id, stated_labels(table))
    require_labels(table.path, labelled)
    ends = ends.take(labelled)
    scores = _from_own_boxes(ends)
    missing = int((_entries_per_matrix(scores) == 0).sum())
    if missing and whole_scenes:
        warn(
            f"{table.path} lacks {missing:,} of its frames' {len(scores.matrices):,} matrices. The "
            "others are scored, without the metrics that span all cameras; if absent pairs mean "
            "a score of 0, add --detections"
        )
    if missing or not whole_scenes:
        apart = _from_own_boxes(ends.with_each_matrix_as_a_frame())
        truth = replace(apart.truth, cameras=torch.full_like(apart.truth.frame, 2))
        return replace(apart, truth=truth, whole_scenes=False)
    return scores


@dataclass(frozen=True, eq=False)
class _Endpoints:
    """A table of E pairs as arrays [2E]: the first box of every pair, then the second."""

    table: Table
    frame: np.ndarray
    camera: np.ndarray  # into `cameras`
    cameras: list[str]
    identity: np.ndarray  # names; empty for a false detection
    row: np.ndarray | None

    @classmethod
    def of(cls, table: Table) -> Self:
        has_rows = any(name in table for name in _ROWS)
        table.require(*(_ROWS if has_rows else PAIR_COLUMNS))
        first, second = (camera_names(table, f"camera_{side}") for side in "ab")
        table.refuse(first == second, "both boxes are of one camera", "pair two cameras' boxes")
        camera, cameras = pd.factorize(np.concatenate([first, second]))
        identity = np.full(2 * len(table), "", dtype=object)
        if "id_a" in table or "id_b" in table:
            identity = np.concatenate([identities_in(table, f"id_{side}") for side in "ab"])
        row = np.concatenate([table.integers(name) for name in _ROWS]) if has_rows else None
        return cls(table, np.tile(table.integers("frame"), 2), camera, list(cameras), identity, row)

    def take(self, pairs: np.ndarray) -> Self:
        """The pairs in the mask [E]."""
        both = np.tile(pairs, 2)
        row = None if self.row is None else self.row[both]
        columns = self.frame[both], self.camera[both], self.cameras, self.identity[both], row
        return type(self)(self.table.take(pairs), *columns)

    def error(self, end: np.integer | int, cause: str, fix: str) -> InputError:
        return self.table.error(int(end) % len(self.table), cause, fix)

    def view(self, end: np.integer | int) -> str:
        return f'camera "{self.cameras[self.camera[end]]}" in frame {self.frame[end]}'

    def ordered_cameras(self, others: Sequence[str] | np.ndarray = ()) -> list[str]:
        """Every camera_a before its camera_b if that can be, so that no matrix is transposed."""
        names = sorted({*self.cameras, *others})
        order = TopologicalSorter(dict.fromkeys(names, ()))
        first, second = self.camera.reshape(2, -1)
        for code in np.unique(first * len(self.cameras) + second):
            before, after = divmod(int(code), len(self.cameras))
            order.add(self.cameras[after], self.cameras[before])
        with suppress(CycleError):
            return list(order.static_order())
        return names

    def with_camera_names(self, known: set[str]) -> Self:
        return replace(self, cameras=spelt_as(self.cameras, known))

    def with_each_matrix_as_a_frame(self) -> Self:
        sides = self.camera.reshape(2, -1)
        matrix = _group_numbers(self.frame[: len(self.table)], sides.min(0), sides.max(0))
        in_time_order = self.frame[np.unique(matrix, return_index=True)[1]].argsort(kind="stable")
        return replace(self, frame=np.tile(in_time_order.argsort()[matrix], 2))


def _scores_between(ends: _Endpoints, truth: Truth, box: Tensor) -> PairScores:
    """The scores between the boxes of `truth`, given the `box` [2E] that each end is."""
    pairs = box.view(2, -1).sort(0).values
    ends.table.refuse(
        pd.DataFrame(pairs.T.numpy()).duplicated(),
        "this pair already has a score: it is listed twice, or an identity is twice in one view",
        "list each pair once, in either order; add row_a and row_b to tell false detections apart",
    )
    score = ends.table.numbers("score", empty=np.nan)
    ends.table.refuse(np.isnan(score), "the score is NaN or empty", "give every pair a number")
    huge = abs(score) > _LARGEST_SCORE
    ends.table.refuse(huge, "the score is too large to compute with", "rescale the scores")
    return PairScores(truth, pairs, torch.from_numpy(score), name=str(ends.table.path))


def _from_listed_boxes(ends: _Endpoints, boxes: LabelledBoxes, box: np.ndarray) -> PairScores:
    truth, index = boxes.truth(ends.ordered_cameras(boxes.camera), boxes.coordinates())
    return _scores_between(ends, truth, index[box])


def _look_up(ends: _Endpoints, boxes: LabelledBoxes) -> np.ndarray:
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
    listed, sought = np.split(_group_numbers(*map(np.concatenate, sides)), [len(boxes)])
    if (absent := sought > listed.max()).any():
        end = absent.argmax()
        cause = f'id "{ends.identity[end]}" of {ends.view(end)} is not in {listing}'
        raise ends.error(end, cause, "list every box there")
    return np.unique(listed, return_index=True)[1][sought]


def _from_own_boxes(ends: _Endpoints) -> PairScores:
    """A view's boxes go by their row, or without rows in the order in which they first appear."""
    identity = pd.factorize(ends.identity)[0]
    box = _group_numbers(ends.frame, ends.camera, identity if ends.row is None else ends.row)
    first = np.unique(box, return_index=True)[1]
    if (differs := identity != identity[first][box]).any():
        end = differs.argmax()
        cause = f'a box of {ends.view(end)} has id "{ends.identity[end]}" here and another before'
        raise ends.error(end, cause, "give each box one id, and each box of a view its own row")
    names = np.array(ends.cameras, dtype=object)[ends.camera[first]]
    rows = ends.table.take(first % len(ends.table))
    boxes = LabelledBoxes(
        rows, ends.frame[first], names, ends.identity[first], np.ones(len(first), bool)
    )
    truth, index = boxes.truth(
        ends.ordered_cameras(), [] if ends.row is None else [ends.row[first]]
    )
    scores = _scores_between(ends, truth, index[box])
    _require_complete(ends, scores)
    return scores


def _entries_per_matrix(scores: PairScores) -> Tensor:
    return torch.bincount(scores.matrices.matrix, minlength=len(scores.matrices))


def _require_complete(ends: _Endpoints, scores: PairScores) -> None:
    matrices, listed = scores.matrices, _entries_per_matrix(scores)
    if (short := (listed < matrices.height * matrices.width)[matrices.matrix]).any():
        pair = int(short.nonzero()[0])
        matrix = matrices.matrix[pair]
        raise ends.error(
            pair,
            f'the matrix of camera "{ends.cameras[ends.camera[pair]]}" and '
            f"{ends.view(pair + len(ends.table))} is incomplete: it has {listed[matrix]} of its "
            f"{matrices.height[matrix]}×{matrices.width[matrix]} entries",
            "list every pair, or add --detections with every box, so that absent pairs score 0",
        )


def _read_pair_table(path: Path) -> Table:
    return read_table(
        path, ["frame", "camera_a", "camera_b", "score"], [*PAIR_COLUMNS, *_ROWS, LABELLED]
    )


def _group_numbers(*columns: np.ndarray) -> np.ndarray:
    """[rows] numbers the distinct rows in order of appearance."""
    rows = pd.DataFrame(dict(enumerate(columns)))
    return rows.groupby(list(rows), sort=False).ngroup().to_numpy(copy=True)
