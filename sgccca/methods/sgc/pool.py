"""SGC-CCA's training set: the ground-truth graphs of all scenes and levels (section 2.4)."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from sgccca.core.batch import Graph, Packed
from sgccca.methods.sgc.hierarchy import Level
from sgccca.methods.sgc.network import AffinityGraphs
from sgccca.ops.graphs import same_person
from sgccca.utils.segments import ranges, segment_sum, starts


def ground_truth_levels(
    graph: Graph, identity: Tensor, levels: int, threshold: float
) -> Iterator[tuple[Level, Tensor]]:
    """Each level, with the truth [E] of its edges. A cluster has its peak's identity."""
    level = Level.first(graph)
    for depth in range(1, levels + 1):
        truth = same_person(identity[level.box], level.edges)
        yield level, truth
        if depth < levels:
            level = level.merged(level.decode(2 * truth.int() - 1, level.similarity, threshold))


@dataclass(frozen=True, eq=False)
class GraphPool(Packed):
    """G graphs packed end to end, from which any can be drawn with a few gathers."""

    vectors: Tensor  # [V, D] every feature once, since a peak's is that of a first-level node
    halves: Tensor  # [N, 2] the rows of `vectors` that hold a node's peak and mean
    ground: Tensor  # [N, 2]
    edges: Tensor  # [E, 2] numbered within their graph
    similarity: Tensor  # [E]
    truth: Tensor  # [E] 1 or 0
    extent: Tensor  # [G, 4] first node, nodes, first edge, edges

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
                parts["halves"].append(torch.stack([first_level + level.box, own], 1))
                parts["ground"].append(nodes.ground)
                parts["edges"].append((level.edges - starts(nodes.scene_sizes)[edge_scene]).T)
                parts["similarity"].append(level.similarity)
                parts["truth"].append(truth.to(level.similarity.dtype))
                edges = segment_sum(torch.ones_like(edge_scene), edge_scene, nodes.num_scenes)
                parts["counts"].append(torch.stack([nodes.scene_sizes, edges], 1))
        joined = {name: torch.cat(tensors) for name, tensors in parts.items()}
        counts = joined.pop("counts")
        extent = torch.stack([starts(counts), counts], 2).flatten(1)
        return cls(**joined, extent=extent[counts[:, 1] > 0])

    def __len__(self) -> int:
        return len(self.extent)

    def collate(self, indices: Sequence[int]) -> tuple[AffinityGraphs, Tensor]:
        first_node, nodes, first_edge, edges = self.extent[list(indices)].T
        _, node = ranges(first_node, nodes)
        graph, edge = ranges(first_edge, edges)
        features = self.vectors.index_select(0, self.halves.index_select(0, node).flatten())
        return AffinityGraphs(
            features=features.view(len(node), -1),
            ground=self.ground.index_select(0, node),
            edges=(self.edges.index_select(0, edge) + starts(nodes)[graph, None]).T.contiguous(),
            similarity=self.similarity[edge],
        ), self.truth[edge]
