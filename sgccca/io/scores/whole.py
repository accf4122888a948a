"""Pair scores that need no list of boxes, because every matrix has all its entries."""

from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from sgccca.errors import InputError, warn
from sgccca.io.scores.boxes import (
    Boxes,
    numbered,
    require_rows,
)
from sgccca.io.scores.ends import Ends, join_ends
from sgccca.io.tables import Table
from sgccca.metrics.scores import PairScores


def whole_matrices(table: Table, whole_scenes: bool = True) -> PairScores:
    """Without `whole_scenes`, or if some are absent, each matrix passes for a scene."""
    require_rows(table)
    ends = Ends.of(table)
    if ends.row is not None and (ends.identity == "").all():
        fix = "fill in id_a and id_b, or add --detections with a table that has an id column"
        raise InputError("gives no identities to score against", fix, table.path)
    scores = _among_own_boxes(ends)
    missing = int((_listed(scores) == 0).sum())
    if missing and whole_scenes:
        warn(
            f"{table.path} lacks {missing:,} of its frames' {len(scores.matrices):,} matrices. The "
            "others are scored, without the metrics that span all cameras; if absent pairs mean "
            "a score of 0, add --detections"
        )
    if missing or not whole_scenes:
        apart = _among_own_boxes(ends.one_matrix_a_frame())
        truth = replace(apart.truth, cameras=torch.full_like(apart.truth.frame, 2))
        return replace(apart, truth=truth, whole_scenes=False)
    return scores


def _among_own_boxes(ends: Ends) -> PairScores:
    """A view's boxes go by their row, or without rows in the order in which they first appear."""
    identity = pd.factorize(ends.identity)[0]
    box = numbered(ends.frame, ends.camera, identity if ends.row is None else ends.row)
    first = np.unique(box, return_index=True)[1]
    if (differs := identity != identity[first][box]).any():
        end = differs.argmax()
        cause = f'a box of {ends.view(end)} has id "{ends.identity[end]}" here and another before'
        raise ends.error(end, cause, "give each box one id, and each box of a view its own row")
    names = np.array(ends.cameras, dtype=object)[ends.camera[first]]
    lines = ends.table.take(first % len(ends.table))
    boxes = Boxes(lines, ends.frame[first], names, ends.identity[first])
    truth, index = boxes.truth(
        ends.ordered_cameras(), [] if ends.row is None else [ends.row[first]]
    )
    scores = join_ends(ends, truth, index[box])
    _require_whole(ends, scores)
    return scores


def _listed(scores: PairScores) -> Tensor:
    return torch.bincount(scores.matrices.matrix, minlength=len(scores.matrices))


def _require_whole(ends: Ends, scores: PairScores) -> None:
    matrices, listed = scores.matrices, _listed(scores)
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
