"""What the loop answers, in the user's terms: one record for each box, and its columns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from sgccca.core.batch import Association, Batch
from sgccca.core.scenes import group_places
from sgccca.errors import warn
from sgccca.geometry.rig import Rig
from sgccca.io.tables.table import column_key
from sgccca.pipeline.instant import Instant

_COLUMNS = {"cluster": "i4", "confidence": "f8", "ground_x": "f8", "ground_y": "f8"}
ANSWER = np.dtype([("row", "i8"), *_COLUMNS.items(), ("track", "i4")])
_EMPTY = np.array((-1, -1, np.nan, np.nan, np.nan, -1), ANSWER)


@dataclass(frozen=True, eq=False)
class Answers:
    """What the loop gives its sinks, for one instant or for a batch of them. N counts boxes."""

    rig: Rig  # positions are reported from its origin
    batch: Batch
    association: Association  # the method's
    boxes: np.ndarray | None = None  # [N] the tracker's `TRACKED` records
    instant: Instant | None = None  # if it came alone
    unobserved: Sequence[int] = ()  # the people whose cameras have given no pictures since

    @cached_property
    def rows(self) -> np.ndarray:
        """[N] `ANSWER` records. Clusters count from 0 in each scene, and NaN stands for unknown."""
        batch, association, boxes = self.batch, self.association, self.boxes
        found = np.empty(len(batch), ANSWER)
        if not len(batch):
            return found
        if boxes is None:
            cluster, found["track"] = association.cluster.numpy(), -1
            known, position = association.confidence, group_places(batch, association).numpy()
            found["confidence"] = np.nan if known is None else known.numpy()
        else:
            cluster, position = (
                boxes["cluster"] * batch.num_scenes + batch.scene.numpy(),
                boxes["position"],
            )
            found["track"], found["confidence"] = boxes["label"], boxes["confidence"]
        found["row"] = self.instant.rows[batch.row.numpy()] if self.instant else batch.row.numpy()
        found["cluster"] = _numbered_per_scene(batch, cluster)
        found["confidence"] = found["confidence"].round(4)
        ground = position + self.rig.origin.numpy()[0]
        found["ground_x"], found["ground_y"] = ground.round(3).T + 0.0  # adding 0 turns -0 into 0
        return found


def answers(batch: Batch, association: Association) -> np.ndarray:
    """[N] `ANSWER` records of a method that ran outside the loop, as in a training run."""
    return Answers(batch.rig, batch, association).rows


def _numbered_per_scene(batch: Batch, cluster: np.ndarray) -> np.ndarray:
    """In the order of each cluster's first box, whatever else is in the batch."""
    _, first, member = np.unique(cluster, return_index=True, return_inverse=True)
    opens = np.zeros(len(cluster), dtype=np.int64)
    opens[first] = 1
    rank, scene = opens.cumsum(), batch.scene.numpy()
    return rank[first[member]] - rank[scene.searchsorted(scene)]


def for_rows(found: np.ndarray, first: int, count: int) -> np.ndarray:
    """The answers of `count` rows from `first` on, with empty ones for the boxes left out."""
    rows = np.full(count, _EMPTY)
    if len(found):
        rows[found["row"] - first] = found
    return rows


def added_columns(found: np.ndarray, tracks: bool = False) -> dict[str, Any]:
    """What a user's table gains. A box without a cluster or a track has an empty cell there."""
    added: dict[str, Any] = {name: found[name] for name in _COLUMNS}
    if (found["cluster"] < 0).any():
        added["cluster"] = _with_gaps(found["cluster"])
    return added | {"track": _with_gaps(found["track"])} if tracks else added


def _with_gaps(numbers: np.ndarray) -> pd.arrays.IntegerArray:
    return pd.arrays.IntegerArray(numbers.copy(), numbers < 0)


def make_way(headings: Sequence[str], added: Iterable[str]) -> list[str]:
    """The user's headings, with those renamed that would be taken for an added column.

    `instant` is one even where it is not added, because `score` and `report` group by it.
    """
    reserved = {column_key(name) for name in ("instant", *added)}
    taken = {column_key(heading) for heading in headings}
    kept = list(headings)
    for index, heading in enumerate(headings):
        if column_key(heading) in reserved:
            while column_key(kept[index]) in taken:
                kept[index] = f"input_{kept[index].strip()}"
            warn(f"the input's column {heading.strip()} comes out as {kept[index]}")
    return kept


def with_columns(table: pd.DataFrame, added: dict[str, Any]) -> pd.DataFrame:
    """A copy of a user's `DataFrame` with the added columns."""
    headings = [str(heading) for heading in table.columns]
    renamed = zip(headings, make_way(headings, added), strict=True)
    return table.rename(columns=dict(renamed)).assign(**added)
