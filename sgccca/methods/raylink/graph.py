"""Everything about a batch that RayLink measures without weights."""

from dataclasses import dataclass

import torch
from torch import Tensor

from sgccca.data import Batch, Graph
from sgccca.methods.raylink.features import describe_ends
from sgccca.methods.raylink.kernels import in_chunks
from sgccca.methods.raylink.pairs import plausible_pairs
from sgccca.methods.raylink.rays import Rays


@dataclass(frozen=True, eq=False, kw_only=True)
class RayGraph(Graph):
    """Its edges are the plausible pairs, and its `edge_features` are [E, 2, END_FEATURES]."""

    rays: Rays
    similarity: Tensor | None  # [E] cosine of the appearance features


def ray_graph(batch: Batch, rays: Rays, embedding: Tensor | None) -> RayGraph:
    pairs, standing = plausible_pairs(batch, rays)
    ends = in_chunks(
        lambda *part: describe_ends(rays, *part), (pairs, 1), (standing, 1), size=4096, dim=2
    )
    similarity = None
    if embedding is not None:
        similarity = in_chunks(
            lambda part: torch.linalg.vecdot(*embedding[part]),
            (pairs, 1),
            size=2**17 // embedding.shape[1] + 1,
        )
    return RayGraph(batch, pairs, ends.permute(2, 1, 0), rays=rays, similarity=similarity)
