"""The parts of SGC-CCA that have no weights: graphs, decoding and merging."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import normalize

from sgccca.core.batch import Batch, Graph
from sgccca.methods.sgc import compiled
from sgccca.methods.sgc.network import AffinityGraphs
from sgccca.ops import graphs
from sgccca.ops.sparse import Incidence
from sgccca.utils.segments import gather, segment_argmax, segment_mean, segment_sum


def affinity_graph(nodes: Batch, neighbours: int = 1) -> Graph:
    """Eq. 2: each node gets an edge, with its cosine, from its nearest in every other camera.

    Nearest is by (1 − cosine) × ground distance. The paper's division by the scene's largest
    distance changes no edge.
    """
    assert nodes.embedding is not None
    assert nodes.ground is not None
    if neighbours == 1 and compiled.applies(nodes.embedding):
        return Graph(nodes, *compiled.nearest(nodes))
    pairs = graphs.cross_camera_pairs(nodes, nodes.located)
    similarity = graphs.pair_products(nodes, nodes.embedding, pairs)
    cost = (1 - similarity) * graphs.pair_distances(nodes.ground, pairs)
    edges, picked = graphs.nearest_in_each_camera(nodes, pairs, cost, neighbours)
    return Graph(nodes, edges, gather(similarity.repeat(2), picked))


@dataclass(frozen=True, eq=False)
class Level:
    """One level of the hierarchy. A node is a cluster, and takes its peak's camera and feature."""

    nodes: Batch  # the peaks, standing at their clusters' mean positions (Eq. 10)
    box: Tensor  # [N] each peak's index at the first level
    mean: Tensor  # [N, D] unit mean feature
    cameras: Tensor  # [N, W] the cluster's camera set
    edges: Tensor  # [2, E] neighbour -> the node that chose it
    edge_features: Tensor  # [E] the peaks' cosine; or [E, 1 + F], that and then any geometry

    @classmethod
    def first(cls, graph: Graph) -> Self:
        nodes = graph.nodes
        assert nodes.embedding is not None
        assert graph.edge_features is not None
        box = torch.arange(len(nodes), device=graph.edges.device)
        cameras = graphs.camera_sets(nodes)
        return cls(nodes, box, nodes.embedding, cameras, graph.edges, graph.edge_features)

    @property
    def similarity(self) -> Tensor:
        return self.edge_features if self.edge_features.dim() == 1 else self.edge_features[:, 0]

    @property
    def is_first(self) -> bool:
        return self.mean is self.nodes.embedding

    def network_input(self) -> AffinityGraphs:
        assert self.nodes.embedding is not None
        assert self.nodes.ground is not None
        peak = self.nodes.embedding
        offset = peak[:0] if self.is_first else self.mean - peak
        ground = self.nodes.ground.nan_to_num()  # such a node has no edge, but spoils gradients
        total = segment_sum(self.similarity, self.edges[1], len(ground))
        weight = self.similarity / gather(total.where(total > 0, 1), self.edges[1])
        geometry = torch.column_stack([self.edge_features])[:, 1:]
        return AffinityGraphs(peak, offset, ground, self.edges, weight, geometry)

    def density(self, probability: Tensor) -> Tensor:
        """[N] Eq. 5 and 6, from the `probability` [E] that an edge's ends are one person."""
        return segment_mean((2 * probability - 1) * self.similarity, self.edges[1], len(self.nodes))

    def decode(self, probability: Tensor, strength: Tensor, threshold: float) -> Tensor:
        """[N] the node that each one joins; a peak joins itself (Eq. 7 and 8, or 12 and 13).

        A node joins, of the denser nodes that chose it, the one with the greatest `strength` [E],
        if that reaches `threshold`.
        """
        (source, target), nodes = self.edges, len(self.nodes)
        # Equal densities are ordered by camera and box, so that a tie merges without a cycle.
        lower, upper = gather(self.density(probability), self.edges)
        uphill = (lower < upper) | ((lower == upper) & (source < target))
        allowed = (uphill & (strength >= threshold)).nonzero().squeeze(1)
        best = segment_argmax(gather(strength, allowed), gather(source, allowed), nodes)
        joined = torch.cat([gather(target, allowed), best.new_zeros(1)])[best]
        return joined.where(best >= 0, torch.arange(nodes, device=source.device))

    def merged(self, parent: Tensor, edges_among: Callable[[Batch], Graph]) -> "Level | None":
        """The next level (Eq. 9 and 10), of the scenes that changed and still have an edge.

        Features are long, so scenes are ruled out before theirs are touched.
        """
        assert self.nodes.embedding is not None
        assert self.nodes.ground is not None
        root, nodes = graphs.roots(parent), len(parent)
        is_peak = root == torch.arange(nodes, device=root.device)
        cameras = graphs.union(self.cameras, root, nodes)
        ground = segment_mean(self.nodes.ground, root, nodes)
        clusters = replace(self.nodes, ground=ground, embedding=None)

        def in_scenes_of(some: Tensor) -> Tensor:
            """[N] the peaks of the scenes that hold any of `some` nodes."""
            scene = self.nodes.scene
            marked = torch.zeros_like(self.nodes.frame, dtype=torch.bool)
            return is_peak & gather(marked.index_fill_(0, gather(scene, some), True), scene)

        pairs = graphs.cross_camera_pairs(clusters, in_scenes_of((~is_peak).nonzero().squeeze(1)))
        peaks = in_scenes_of(pairs[0][~graphs.overlap(cameras, pairs)]).nonzero().squeeze(1)
        if len(peaks) == 0:
            return None
        graph = edges_among(replace(self.nodes, ground=ground).take_boxes(peaks))
        assert graph.edge_features is not None
        edges = gather(peaks, graph.edges)
        kept = (~graphs.overlap(cameras, edges)).nonzero().squeeze(1)
        if len(kept) == 0:
            return None

        edges = gather(edges, kept)
        goes_on = in_scenes_of(edges[0])
        peaks, place = goes_on.nonzero().squeeze(1), goes_on.cumsum(0) - 1
        members = gather(goes_on, root).nonzero().squeeze(1)
        sums = Incidence.of(place[root[members]], len(peaks)).totals(self.mean, members)
        return Level(
            replace(self.nodes, ground=ground).take_boxes(peaks),
            self.box[peaks],
            normalize(sums),
            cameras[peaks],
            gather(place, edges),
            graph.edge_features.index_select(0, kept),
        )
