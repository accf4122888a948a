"""Pair scores from Python: lists of NumPy or torch matrices."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from sgccca.errors import InputError, warn
from sgccca.io.own_rig.labels import LABELLED
from sgccca.io.scores.pairs import from_complete_matrices
from sgccca.io.tables import Table
from sgccca.metrics.scores import PairScores
from sgccca.ops.matching import Matrices


def pair_scores(
    matrices: Sequence[ArrayLike | Tensor],
    row_ids: Sequence[ArrayLike | Tensor],
    column_ids: Sequence[ArrayLike | Tensor],
    views: Sequence[tuple[int, str | int, str | int]] | None = None,
) -> PairScores:
    """Score matrices in time order, ready for `score` and `stress_test`.

    Args:
        matrices: Each [n, m]; higher means more alike. Errors count them from 0.
        row_ids: Each [n] true identities, as numbers or names; -1 or None for a false detection.
        column_ids: Each [m], likewise.
        views: Each (frame, row camera, column camera). The clustering and global metrics need it.
    """
    lengths = {len(given) for given in (matrices, row_ids, column_ids, views) if given is not None}
    if len(lengths) > 1:
        cause = f"the lists differ in length ({' and '.join(map(str, sorted(lengths)))})"
        raise InputError(cause, "give the ids, and any views, of every matrix")
    for index, view in enumerate(() if views is None else views):
        if np.shape(view) != (3,):
            fix = "give (frame, row camera, column camera)"
            raise InputError(f"its view is {view!r}", fix, "matrices", index)
    rows, columns = (
        [_array(ids, object).ravel() for ids in side] for side in (row_ids, column_ids)
    )
    values = [_checked(matrices[k], len(rows[k]), len(columns[k]), k) for k in range(len(rows))]
    if (empty := sum(matrix.size == 0 for matrix in values)) == len(values):
        raise InputError("there is no score", "give at least one matrix with a row and a column")
    if empty:
        warn(f"{empty:,} of {len(values):,} matrices have no rows or no columns, and are skipped")

    layout = Matrices.full(*(torch.tensor([len(ids) for ids in side]) for side in (rows, columns)))
    matrix, (row, column) = layout.matrix.numpy(), layout.lines()
    places = [(index, "a", "b") for index in range(len(values))] if views is None else views
    frame, camera_a, camera_b = (_text(part).take(matrix) for part in zip(*places, strict=True))
    cells = {
        "frame": frame,
        "camera_a": camera_a,
        "camera_b": camera_b,
        "id_a": _text(np.concatenate(rows)).take(row.numpy()),
        "id_b": _text(np.concatenate(columns)).take(column.numpy()),
        LABELLED: np.ones(len(matrix), np.int8),  # also a matrix of false detections alone
        "row_a": layout.row.numpy(),
        "row_b": layout.column.numpy(),
        "score": np.concatenate([entries.ravel() for entries in values]),
    }
    return from_complete_matrices(Table("matrices", pa.table(cells), matrix), views is not None)


def _checked(matrix: ArrayLike | Tensor, rows: int, columns: int, index: int) -> np.ndarray:
    try:
        values = _array(matrix, float)
    except (TypeError, ValueError):
        raise InputError("is not all numbers", "give a matrix", "matrices", index) from None
    if values.shape != (rows, columns) and (values.size or rows * columns):
        cause = f"has shape {values.shape}, but {rows} row ids and {columns} column ids"
        raise InputError(cause, "give one id for each row and column", "matrices", index)
    return values


def _array(values: ArrayLike | Tensor, kind: type) -> np.ndarray:
    if isinstance(values, Tensor):
        values = (values.double() if values.is_floating_point() else values).numpy(force=True)
    return np.asarray(values, dtype=kind)


def _text(values: Sequence[Any] | np.ndarray) -> pa.Array:
    plain = (value.item() if isinstance(value, Tensor) else value for value in values)
    return pa.array(["" if value is None else str(value) for value in plain], pa.string())
