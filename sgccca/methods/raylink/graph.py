"""Everything about a batch that RayLink measures without weights."""

from dataclasses import dataclass

import torch
from torch import Tensor

from sgccca.data import Batch, Graph
from sgccca.methods.raylink.kernels import chunks
from sgccca.methods.raylink.pairs import plausible_pairs
from sgccca.methods.raylink.rays import Rays


@dataclass(frozen=True, eq=False, kw_only=True)
class RayGraph(Graph):
    """Its edges are the plausible pairs, and its `edge_features` [E, 7] their standing."""

    rays: Rays
    similarity: Tensor | None  # [E] cosine of the appearance features


def ray_graph(batch: Batch, rays: Rays, embedding: Tensor | None) -> RayGraph:
    pairs, standing = plausible_pairs(batch, rays)
    similarity = None
    if embedding is not None:
        parts = chunks(pairs, 2**17 // embedding.shape[1] + 1)
        similarity = torch.cat([torch.linalg.vecdot(*embedding[pairs[:, part]]) for part in parts])
    return RayGraph(batch, pairs, standing.T, rays=rays, similarity=similarity)
