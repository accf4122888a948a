"""Everything about a batch that RayLink measures without weights."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from sgccca.core.batch import Batch, Graph
from sgccca.methods.raylink.kernels import chunks
from sgccca.methods.raylink.pairs import plausible_pairs
from sgccca.methods.raylink.rays import Rays, cast_rays
from sgccca.utils.precision import full_precision


@dataclass(frozen=True, eq=False, kw_only=True)
class RayGraph(Graph):
    """Its edges are the plausible pairs, and its `edge_features` [E, 7] their standing."""

    rays: Rays
    similarity: Tensor | None  # [E] cosine of the appearance features

    @classmethod
    def concatenate(cls, graphs: Sequence["RayGraph"]) -> "RayGraph":
        return graphs[0]._of(Batch.concatenate([graph.nodes for graph in graphs]))

    def take_scenes(self, scenes: Tensor) -> "RayGraph":
        return self._of(self.nodes.take_scenes(scenes))

    @full_precision()
    def _of(self, batch: Batch) -> "RayGraph":
        embedding = None if self.similarity is None else batch.embedding
        return ray_graph(batch, cast_rays(batch), embedding)


def ray_graph(batch: Batch, rays: Rays, embedding: Tensor | None) -> RayGraph:
    pairs, standing = plausible_pairs(batch, rays)
    similarity = None
    if embedding is not None:
        parts = chunks(pairs, 2**17 // embedding.shape[1] + 1)
        similarity = torch.cat([torch.linalg.vecdot(*embedding[pairs[:, part]]) for part in parts])
    return RayGraph(batch, pairs, standing.T, rays=rays, similarity=similarity)
