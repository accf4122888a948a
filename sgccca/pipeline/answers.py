"""A method's association in the user's terms: one record for each box."""

import numpy as np
import torch
from torch import Tensor

from sgccca.core.batch import Association, Batch
from sgccca.utils.segments import segment_sum

ANSWER = np.dtype([("cluster", "i4"), ("confidence", "f8"), ("ground_x", "f8"), ("ground_y", "f8")])


def answers(batch: Batch, association: Association) -> np.ndarray:
    """[N] `ANSWER` records. Clusters count from 0 in each scene, and NaN stands for unknown."""
    found = np.empty(len(batch), ANSWER)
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
