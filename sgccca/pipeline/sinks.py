"""Where answers go: the user's table with new columns, a file of pair scores, and a summary."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from sgccca.core.batch import Association, Batch
from sgccca.core.scenes import to_batch
from sgccca.errors import warn
from sgccca.io.own_rig.boxes import number_identities, read_identities
from sgccca.io.own_rig.labels import LABELLED, labelled_rows, stated_labels
from sgccca.io.scores.writer import WritePairs
from sgccca.io.tables import Table
from sgccca.io.tables.table import column_key
from sgccca.ops.graphs import cross_camera_pairs
from sgccca.pipeline.answers import make_way
from sgccca.pipeline.sources import TableSource
from sgccca.utils.segments import segment_sum

_MOST_BOXES_FOR_WHOLE_MATRICES = 1_000


@dataclass
class Summary:
    """What `associate` reports."""

    frames: int = 0
    boxes: int = 0
    clusters: int = 0
    matched_boxes: int = 0  # those that share their cluster
    boxes_off_ground: int = 0  # those that end at or above their camera's horizon
    units_per_metre: float | None = None
    time_tolerance: float | None = None

    @classmethod
    def of(cls, source: TableSource) -> Self:
        """Before any box is counted."""
        rig, clock = source.sample.rig, source.detections.clock.matched
        unit = float(rig.units_per_metre[0]) if rig.has_homography.any() and len(source) else None
        return cls(units_per_metre=unit, time_tolerance=clock.tolerance if clock else None)

    def __call__(self, batch: Batch, association: Association) -> None:
        sizes = association.cluster.bincount()
        self.frames += batch.num_scenes
        self.boxes += len(batch)
        self.clusters += int((sizes > 0).sum())
        self.matched_boxes += int(sizes[sizes > 1].sum())
        self.boxes_off_ground += count_off_ground(batch)


def count_off_ground(batch: Batch) -> int:
    return int((~batch.located & batch.rig.has_homography[batch.camera]).sum())


def warn_off_ground(lost: int, boxes: int) -> None:
    if lost:
        warn(
            f"{lost:,} of {boxes:,} boxes end at or above the horizon, so their feet meet no "
            "ground; if they are many, run sgccca check"
        )


class PairFile:
    """The pair scores that `score` and `stress` read, with ids where the input has them."""

    def __init__(self, write: WritePairs, source: TableSource) -> None:
        self._write, self._identity, self._stated = write, None, None
        config, heads = source.detections.config, source.detections.heads
        if not config.local_ids and any("id" in head for head in heads):
            numbers: dict[str, int] = {}
            chunks = [
                np.array(
                    [numbers.setdefault(n, len(numbers)) for n in read_identities(table)], "i4"
                )
                for table in source.detections.tables()
            ]
            if any(numbers):
                identities = number_identities(np.array(list(numbers), dtype=object))
                self._identity = torch.from_numpy(identities[np.concatenate(chunks)])
        if self._identity is not None and any(LABELLED in head for head in heads):
            self._stated = np.concatenate([*map(stated_labels, source.detections.tables())])
        none = torch.arange(0)  # the header is written even if no pair follows
        self._put(to_batch(source.sample.take(none)), Association(none.view(2, 0), none, none))

    def __call__(self, batch: Batch, association: Association) -> None:
        self._put(batch, Association(*_whole_matrices(batch, association), association.cluster))

    def _put(self, batch: Batch, association: Association) -> None:
        identity = labelled = None
        if self._identity is not None:
            identity = self._identity[batch.row]
            if self._stated is not None:
                known = batch.scene.numpy(), identity.numpy() >= 0, self._stated[batch.row.numpy()]
                labelled = torch.from_numpy(labelled_rows(*known))
        self._write(batch, association, identity, labelled)


def _whole_matrices(batch: Batch, association: Association) -> tuple[Tensor, Tensor]:
    """Pairs and scores, with a 0 for each pair that the method left out, except in crowds."""
    small = batch.scene_sizes[batch.scene] <= _MOST_BOXES_FOR_WHOLE_MATRICES
    first, second = torch.cat([association.pairs, cross_camera_pairs(batch, small)], 1)
    key, place = (first * len(batch) + second).unique(return_inverse=True)
    affinity = segment_sum(association.affinity, place[: len(association.affinity)], len(key))
    return torch.stack([key // len(batch), key % len(batch)]), affinity


class OutputRows:
    """Lays the rows of all of a rig's files, with the added columns, under one header."""

    def __init__(self, heads: Sequence[Table], tracks: bool = False) -> None:
        self._fields: dict[tuple[str, int], pa.Field] = {}
        for head in heads:
            for key, field in zip(_keys(head), head.cells.schema, strict=True):
                if self._fields.setdefault(key, field).type != field.type:
                    self._fields[key] = self._fields[key].with_type(pa.string())
        self._headings = make_way([field.name for field in self._fields.values()], tracks)

    def __call__(self, table: Table, added: dict[str, Any]) -> pa.Table:
        cells = dict(zip(_keys(table), table.cells.columns, strict=True))
        own = [
            cells.get(key, pa.nulls(len(table))).cast(field.type)
            for key, field in self._fields.items()
        ]
        new = [pa.array(values, from_pandas=True) for values in added.values()]
        return pa.table([*own, *new], names=[*self._headings, *added])


def _keys(table: Table) -> list[tuple[str, int]]:
    """Each column's key, and how many with that key there are up to it."""
    seen: Counter[str] = Counter()
    keys = []
    for key in map(column_key, table.cells.column_names):
        seen[key] += 1
        keys.append((key, seen[key]))
    return keys
