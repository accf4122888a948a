"""The parts of SGC-CCA that have no weights: graph creation, decoding and merging."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import normalize

from sgccca.core.batch import Batch, Graph
from sgccca.methods.sgc.network import AffinityGraphs
from sgccca.ops import graphs
from sgccca.utils.segments import gather, segment_argmax, segment_mean


def affinity_graph(nodes: Batch) -> Graph:
    """Each node picks its nearest in every other camera, by Eq. 2. Edges carry their cosine.

    Eq. 2 also divides by the scene's largest distance, which changes no pick.
    """
    assert nodes.embedding is not None
    assert nodes.ground is not None
    pairs = graphs.cross_camera_pairs(nodes, nodes.located)
    similarity = graphs.pair_products(nodes, nodes.embedding, pairs)
    cost = (1 - similarity) * graphs.pair_distances(nodes.ground, pairs)
    edges, pair = graphs.nearest_in_each_camera(nodes, pairs, cost)
    return Graph(nodes, edges, gather(similarity, pair))


@dataclass(frozen=True, eq=False)
class Level:
    """One level of the hierarchy. A node is a cluster, and takes its peak's camera and feature."""

    nodes: Batch  # the peaks, standing at their clusters' mean positions (Eq. 10)
    box: Tensor  # [N] each peak's index at the first level
    mean: Tensor  # [N, D] unit mean feature
    cameras: Tensor  # [N, W] the cluster's camera set
    edges: Tensor  # [2, E] pick -> picker
    similarity: Tensor  # [E]

    @classmethod
    def first(cls, graph: Graph) -> Self:
        nodes = graph.nodes
        assert nodes.embedding is not None
        assert graph.edge_features is not None
        box = torch.arange(len(nodes), device=graph.edges.device)
        cameras = graphs.camera_sets(nodes)
        return cls(nodes, box, nodes.embedding, cameras, graph.edges, graph.edge_features)

    def network_input(self) -> AffinityGraphs:
        assert self.nodes.embedding is not None
        assert self.nodes.ground is not None
        peak = self.nodes.embedding
        features = peak if self.mean is peak else torch.cat([peak, self.mean], 1)
        return AffinityGraphs(features, self.nodes.ground, self.edges, self.similarity)

    def decode(self, coefficient: Tensor, strength: Tensor, threshold: float) -> Tensor:
        """[N] the node that each one joins; a peak joins itself (Eq. 5 to 8, or 11 to 13).

        `coefficient` [E] runs from -1 (two people) to 1 (one person). A node joins, of the denser
        nodes that picked it, the one with the greatest `strength` [E], if that reaches `threshold`.
        """
        pick, picker = self.edges
        nodes = len(self.nodes)
        density = segment_mean(coefficient * self.similarity, picker, nodes)
        # Equal densities are ordered by camera and box, so that a tie merges without a cycle.
        lower, upper = gather(density, self.edges)
        uphill = (lower < upper) | ((lower == upper) & (pick < picker))
        allowed = (uphill & (strength >= threshold)).nonzero().squeeze(1)
        best = segment_argmax(gather(strength, allowed), gather(pick, allowed), nodes)
        chosen = allowed[best[best >= 0]]
        return torch.arange(nodes, device=pick.device).index_put_((pick[chosen],), picker[chosen])

    def merged(self, parent: Tensor) -> "Level":
        """The next level (Eq. 9 and 10), of those scenes in which something joined."""
        assert self.nodes.ground is not None
        scene = self.nodes.scene
        is_peak = parent == torch.arange(len(parent), device=parent.device)
        going_on = torch.zeros_like(self.nodes.frame, dtype=torch.bool)
        going_on[scene[~is_peak]] = True
        peaks = (is_peak & going_on[scene]).nonzero().squeeze(1)

        # The nodes of finished scenes fall into one spare group.
        group = torch.full_like(parent, len(peaks))
        group[peaks] = torch.arange(len(peaks), device=parent.device)
        group, groups = group[graphs.roots(parent)], len(peaks) + 1
        ground = segment_mean(self.nodes.ground, group, groups)[:-1]
        mean = normalize(segment_mean(self.mean, group, groups)[:-1])
        cameras = graphs.union(self.cameras, group, groups)[:-1]

        graph = affinity_graph(replace(self.nodes.take_boxes(peaks), ground=ground))
        assert graph.edge_features is not None
        kept = ~graphs.overlap(cameras, graph.edges)
        edges, similarity = graph.edges[:, kept], graph.edge_features[kept]
        return Level(graph.nodes, self.box[peaks], mean, cameras, edges, similarity)
