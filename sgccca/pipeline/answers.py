"""A method's association in the user's terms: one record for each box, and its columns."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from sgccca.core.batch import Association, Batch
from sgccca.errors import warn
from sgccca.io.tables.table import column_key
from sgccca.utils.segments import segment_sum

_COLUMNS = {"cluster": "i4", "confidence": "f8", "ground_x": "f8", "ground_y": "f8"}
ANSWER = np.dtype([("row", "i8"), *_COLUMNS.items()])


def answers(batch: Batch, association: Association) -> np.ndarray:
    """[N] `ANSWER` records. Clusters count from 0 in each scene, and NaN stands for unknown."""
    found = np.empty(len(batch), ANSWER)
    found["row"] = batch.row.numpy()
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


def added_columns(found: np.ndarray, instant: np.ndarray | None = None) -> dict[str, np.ndarray]:
    """What a user's table gains. `instant` is given where it may differ from the column `frame`."""
    added = {name: found[name] for name in _COLUMNS}
    return added if instant is None else {"instant": instant} | added


def make_way(headings: Sequence[str]) -> list[str]:
    """The user's headings, with those renamed that would be taken for an added column.

    `instant` is one even where it is not added, because `score` and `report` group by it.
    """
    reserved = {column_key(name) for name in ("instant", *_COLUMNS)}
    taken = {column_key(heading) for heading in headings}
    kept = list(headings)
    for index, heading in enumerate(headings):
        if column_key(heading) in reserved:
            while column_key(kept[index]) in taken:
                kept[index] = f"input_{kept[index].strip()}"
            warn(f"the input's column {heading.strip()} comes out as {kept[index]}")
    return kept
