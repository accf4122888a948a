"""A method's association in the user's terms: one record for each box, and its columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.special import expit
from torch import Tensor

from sgccca.core.batch import Association, Batch
from sgccca.errors import warn
from sgccca.io.tables.table import column_key
from sgccca.methods.raylink.positions import mean_and_covariance
from sgccca.tracking.records import leaders
from sgccca.utils.segments import segment_sum

_COLUMNS = {"cluster": "i4", "confidence": "f8", "ground_x": "f8", "ground_y": "f8"}
ANSWER = np.dtype([("row", "i8"), *_COLUMNS.items(), ("track", "i4")])
_EMPTY = np.array((-1, -1, np.nan, np.nan, np.nan, -1), ANSWER)
_NO_PAIRS = torch.empty(2, 0)


def answers(batch: Batch, association: Association) -> np.ndarray:
    """[N] `ANSWER` records. Clusters count from 0 in each scene, and NaN stands for unknown."""
    found = np.empty(len(batch), ANSWER)
    found["row"], found["track"] = batch.row.numpy(), -1
    found["cluster"] = _numbered_per_scene(batch, association.cluster.numpy())
    confidence = association.confidence
    found["confidence"] = (
        np.nan if confidence is None else confidence.numpy().astype(float).round(4)
    )
    position = association.position
    if position is None:
        position = _mean_foot_points(batch, association.cluster)
    ground = position.numpy() + batch.rig.origin.numpy()[0]
    found["ground_x"], found["ground_y"] = ground.round(3).T + 0.0  # adding 0 turns -0 into 0
    return found


def tracked_answers(batch: Batch, boxes: np.ndarray, label: np.ndarray) -> np.ndarray:
    """`ANSWER` records for the groups in a tracker's `BOX` records, with `label` [N] as `track`."""
    cluster = leaders(boxes)
    groups = [np.bincount(cluster, term)[cluster] for term in boxes["information"].T]
    with np.errstate(invalid="ignore"):
        position = np.column_stack(mean_and_covariance(*groups)[:2])
    per_box = map(torch.from_numpy, (cluster, expit(boxes["confidence"]), position))
    found = answers(batch, Association(_NO_PAIRS, _NO_PAIRS[0], *per_box))
    found["track"] = label
    return found


def _numbered_per_scene(batch: Batch, cluster: np.ndarray) -> np.ndarray:
    """In the order of each cluster's first box, whatever else is in the batch."""
    _, first, member = np.unique(cluster, return_index=True, return_inverse=True)
    opens = np.zeros(len(cluster), dtype=np.int64)
    opens[first] = 1
    rank, scene = opens.cumsum(), batch.scene.numpy()
    return rank[first[member]] - rank[scene.searchsorted(scene)]


def _mean_foot_points(batch: Batch, cluster: Tensor) -> Tensor:
    if batch.ground is None:
        return torch.full((len(batch), 2), torch.nan)
    located = batch.located[:, None]
    total = segment_sum(batch.ground.where(located, 0.0), cluster, len(batch))
    return (total / segment_sum(located.float(), cluster, len(batch)))[cluster]


def in_row_order(found: np.ndarray) -> np.ndarray:
    return found.take(found["row"].argsort())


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


def make_way(headings: Sequence[str], tracks: bool = False) -> list[str]:
    """The user's headings, with those renamed that would be taken for an added column.

    `instant` is one even where it is not added, because `score` and `report` group by it.
    """
    reserved = {column_key(name) for name in ("instant", *_COLUMNS, *["track"] * tracks)}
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
    renamed = zip(headings, make_way(headings, "track" in added), strict=True)
    return table.rename(columns=dict(renamed)).assign(**added)
