"""The parts of SGC-CCA that have no weights: graphs, decoding, merging and the training set."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import normalize

from sgccca.core.batch import Batch, Graph, Packed
from sgccca.methods.sgc.network import AffinityGraphs
from sgccca.ops import graphs
from sgccca.utils.segments import gather, ranges, segment_argmax, segment_mean, segment_sum, starts


def affinity_graph(nodes: Batch) -> Graph:
    """Eq. 2: each node gets an edge, with its cosine, from its nearest in every other camera.

    Nearest is by (1 − cosine) × ground distance. The paper's division by the scene's largest
    distance changes no edge.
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
    edges: Tensor  # [2, E] neighbour -> the node that chose it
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
        return AffinityGraphs([features], self.nodes.ground, self.edges, self.similarity)

    def decode(self, coefficient: Tensor, strength: Tensor, threshold: float) -> Tensor:
        """[N] the node that each one joins; a peak joins itself (Eq. 5 to 8, or 11 to 13).

        `coefficient` [E] runs from -1 (two people) to 1 (one person). A node joins, of the denser
        nodes that chose it, the one with the greatest `strength` [E], if that reaches `threshold`.
        """
        source, target = self.edges
        nodes = len(self.nodes)
        density = segment_mean(coefficient * self.similarity, target, nodes)
        # Equal densities are ordered by camera and box, so that a tie merges without a cycle.
        lower, upper = gather(density, self.edges)
        uphill = (lower < upper) | ((lower == upper) & (source < target))
        allowed = (uphill & (strength >= threshold)).nonzero().squeeze(1)
        best = segment_argmax(gather(strength, allowed), gather(source, allowed), nodes)
        chosen = allowed[best[best >= 0]]
        itself = torch.arange(nodes, device=source.device)
        return itself.index_put_((source[chosen],), target[chosen])

    def merged(self, parent: Tensor) -> "Level":
        """The next level (Eq. 9 and 10), of those scenes in which something joined."""
        assert self.nodes.ground is not None
        scene = self.nodes.scene
        is_peak = parent == torch.arange(len(parent), device=parent.device)
        unfinished = torch.zeros_like(self.nodes.frame, dtype=torch.bool)
        unfinished[scene[~is_peak]] = True
        peaks = (is_peak & unfinished[scene]).nonzero().squeeze(1)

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


def ground_truth_levels(
    graph: Graph, identity: Tensor, levels: int, threshold: float
) -> Iterator[tuple[Level, Tensor]]:
    """Each level, with the `link_targets` [E] of its edges. A cluster has its peak's identity."""
    level = Level.first(graph)
    for depth in range(1, levels + 1):
        truth = graphs.link_targets(identity[level.box], level.edges)
        yield level, truth
        if depth < levels:
            coefficient = 2 * truth.nan_to_num() - 1
            level = level.merged(level.decode(coefficient, level.similarity, threshold))


@dataclass(frozen=True, eq=False)
class GraphPool(Packed):
    """The training set (section 2.4): G ground-truth graphs of all scenes and levels, packed."""

    vectors: Tensor  # [V, D] every feature once, since a peak's is that of a first-level node
    feature_rows: Tensor  # [N, 2] the rows of `vectors` that hold a node's peak and mean
    ground: Tensor  # [N, 2]
    edges: Tensor  # [E, 2] numbered within their graph
    similarity: Tensor  # [E]
    truth: Tensor  # [E] 1, 0 or NaN
    extent: Tensor  # [G, 4] first node, nodes, first edge, edges
    merged: Tensor  # [G] 1 if the graph is of a level above the first

    @classmethod
    def of(cls, hierarchies: Iterable[Iterable[tuple[Level, Tensor]]]) -> Self:
        """From `ground_truth_levels` of each batch. Graphs without an edge are left out."""
        parts = defaultdict(list)
        vectors = 0
        for hierarchy in hierarchies:
            first_level = vectors
            for level, truth in hierarchy:
                nodes = level.nodes
                assert nodes.ground is not None
                edge_scene = nodes.scene[level.edges[1]]
                own = vectors + torch.arange(len(nodes), device=truth.device)
                vectors += len(nodes)
                parts["vectors"].append(level.mean)
                parts["feature_rows"].append(torch.stack([first_level + level.box, own], 1))
                parts["ground"].append(nodes.ground)
                parts["edges"].append((level.edges - starts(nodes.scene_sizes)[edge_scene]).T)
                parts["similarity"].append(level.similarity)
                parts["truth"].append(truth.to(level.similarity.dtype))
                edges = segment_sum(torch.ones_like(edge_scene), edge_scene, nodes.num_scenes)
                parts["counts"].append(torch.stack([nodes.scene_sizes, edges], 1))
                parts["merged"].append(torch.full_like(edges, level.mean is not nodes.embedding))
        joined = {name: torch.cat(tensors) for name, tensors in parts.items()}
        counts, merged = joined.pop("counts"), joined.pop("merged")
        extent = torch.stack([starts(counts), counts], 2).flatten(1)
        return cls(**joined, extent=extent[counts[:, 1] > 0], merged=merged[counts[:, 1] > 0])

    def __len__(self) -> int:
        return len(self.extent)

    def collate(self, indices: Sequence[int]) -> tuple[AffinityGraphs, Tensor]:
        """First-level graphs come first, so that their features are gathered and used once."""
        chosen = torch.tensor(indices, device=self.extent.device)
        merged, order = gather(self.merged, chosen).sort(stable=True)
        first_node, nodes, first_edge, edges = self.extent.index_select(0, gather(chosen, order)).T
        _, node = ranges(first_node, nodes)
        graph, edge = ranges(first_edge, edges)
        rows = self.feature_rows.index_select(0, node)
        boxes = len(node) - int((nodes * merged).sum())
        peaks_and_means = self.vectors.index_select(0, rows[boxes:].flatten())
        return AffinityGraphs(
            features=[
                self.vectors.index_select(0, rows[:boxes, 0]),
                peaks_and_means.view(-1, 2 * self.vectors.shape[1]),
            ],
            ground=self.ground.index_select(0, node),
            edges=self.edges.index_select(0, edge).T.contiguous() + gather(starts(nodes), graph),
            similarity=gather(self.similarity, edge),
        ), gather(self.truth, edge)
