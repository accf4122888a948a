"""A table of pair scores, seen as the two boxes at the ends of each pair."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from sgccca.errors import InputError
from sgccca.io.scores.boxes import (
    camera_names,
    identities_in,
    loose_name,
    numbered,
    repeated,
)
from sgccca.io.tables import Table, read_table
from sgccca.metrics.scores import PairScores
from sgccca.metrics.truth import Truth

PAIR_COLUMNS = ("frame", "camera_a", "id_a", "camera_b", "id_b", "score")
_ROWS = ("row_a", "row_b")
_LARGEST_SCORE = 1e100


def read_pair_table(path: Path) -> Table:
    return read_table(path, ["frame", "camera_a", "camera_b", "score"], PAIR_COLUMNS + _ROWS)


@dataclass(frozen=True, eq=False)
class Ends:
    """[2E] the first box of every pair, then the second."""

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

    def spelt_as(self, known: set[str]) -> Self:
        """Camera "01" as the list of boxes has it, such as "1" after a spreadsheet, if clear."""
        spare = {loose_name(name): name for name in known - set(self.cameras)}
        if len(spare) < len(known - set(self.cameras)):
            return self
        names = [n if n in known else spare.pop(loose_name(n), n) for n in self.cameras]
        return replace(self, cameras=names)

    def one_matrix_a_frame(self) -> Self:
        sides = self.camera.reshape(2, -1)
        matrix = numbered(self.frame[: len(self.table)], sides.min(0), sides.max(0))
        in_time_order = self.frame[np.unique(matrix, return_index=True)[1]].argsort(kind="stable")
        return replace(self, frame=np.tile(in_time_order.argsort()[matrix], 2))


def join_ends(ends: Ends, truth: Truth, box: Tensor) -> PairScores:
    """The scores between the boxes of `truth`, given the `box` [2E] that each end is."""
    pairs = box.view(2, -1).sort(0).values
    ends.table.refuse(
        repeated(*pairs.numpy()),
        "this pair already has a score: it is listed twice, or an identity is twice in one view",
        "list each pair once, in either order; add row_a and row_b to tell false detections apart",
    )
    score = ends.table.numbers("score", empty=np.nan)
    ends.table.refuse(np.isnan(score), "the score is NaN or empty", "give every pair a number")
    huge = abs(score) > _LARGEST_SCORE
    ends.table.refuse(huge, "the score is too large to compute with", "rescale the scores")
    return PairScores(truth, pairs, torch.from_numpy(score), name=str(ends.table.path))
