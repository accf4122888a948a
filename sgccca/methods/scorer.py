"""Clusters for the methods whose papers give pair scores only."""

from collections.abc import Iterable

import torch
from torch import Tensor

from sgccca.core.batch import Association, Batch, Graph
from sgccca.methods.base import Method
from sgccca.metrics.clustering import CLUSTERING_KEYS, clustering_scores
from sgccca.migrations import accept_former_weights
from sgccca.ops.graphs import is_labelled, same_person
from sgccca.ops.linkage import agglomerate
from sgccca.ops.matching import Matrices, hungarian

_WEAKEST_MATCHES = 0.05  # their share


class PairScorer(Method):
    """Average linkage on `score`, one box per camera, down to a threshold set by `tune`."""

    linkage_threshold: Tensor

    def __init__(self, threshold: float = 0.5) -> None:
        super().__init__()
        self.register_buffer("linkage_threshold", torch.tensor(threshold))
        accept_former_weights(self, PairScorer)

    def score(self, graph: Graph) -> Tensor:
        """[E] from 0 to 1."""
        raise NotImplementedError

    def forward(self, graph: Graph) -> Association:
        affinity = self.score(graph)
        return Association(graph.edges, affinity, linkage(graph, affinity, self.linkage_threshold))

    @torch.no_grad()
    def tune(self, validation: Iterable[tuple[Graph, Tensor]]) -> None:
        scored = [(graph, self.score(graph), identity) for graph, identity in validation]
        true = torch.cat([s[same_person(identity, graph.edges)] for graph, s, identity in scored])
        if len(true) == 0:
            return

        def quality(limit: Tensor) -> float:
            return sum(summed_ari(g.nodes, linkage(g, s, limit), ids) for g, s, ids in scored)

        self.linkage_threshold.copy_(max(candidate_limits(true, 0.002, 0.9, 16), key=quality))

    @torch.no_grad()
    def tune_without_labels(self, training: Iterable[Graph]) -> None:
        """Most one-to-one matches between two views are right, so all but the weakest may link."""
        matched = []
        for graph in training:
            matrices = Matrices.between_views(graph.nodes.scene, graph.nodes.view, graph.edges)
            matched.append((score := self.score(graph))[hungarian(matrices, score)])
        if len(scores := torch.cat(matched)):
            self.linkage_threshold.copy_(scores.float().quantile(_WEAKEST_MATCHES))


def candidate_limits(values: Tensor, first: float, last: float, count: int) -> Tensor:
    """Quantiles of the true pairs' values, closer together near `first`, where few are lost."""
    shares = first + (last - first) * torch.linspace(0, 1, count, device=values.device) ** 2
    return values.sort().values[(shares * (len(values) - 1)).long()]


def summed_ari(batch: Batch, cluster: Tensor, identity: Tensor) -> float:
    known = is_labelled(identity)
    scenes, scene = batch.scene[known].unique(return_inverse=True)
    scores = clustering_scores(scene, identity[known], cluster[known], len(scenes))
    return float(scores[:, CLUSTERING_KEYS.index("ari")].sum())


def linkage(graph: Graph, affinity: Tensor, threshold: Tensor | float = 0.5) -> Tensor:
    """[N] clusters by average linkage on `affinity` [E], with at most one box of each camera."""
    return agglomerate(graph.nodes, graph.edges, affinity - threshold, average=True)
