"""The Geometry + Appearance baseline of both GNN papers: two limits, then split and prune."""

import math
from collections.abc import Iterable
from itertools import product

import torch
from torch import Tensor

from sgccca.core.batch import Association, Batch, Graph
from sgccca.core.recording import Recording
from sgccca.methods.base import Method
from sgccca.methods.scorer import candidate_limits, summed_ari
from sgccca.ops import graphs
from sgccca.ops.pruning import prune, split


class GeometryAppearance(Method):
    """Links a pair if max(ground distance / a, feature distance / b) ≤ 1 (Luna et al. 2022).

    `tune` chooses the limits a and b on validation. Without features the ground stands alone.
    """

    name = "geometry_appearance"
    needs = frozenset({"homography"})
    limits: Tensor  # metres, and L2 of unit features

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("limits", torch.tensor([1.0, 1.0]))

    def features(self, recording: Recording) -> str:
        return "boxes" if recording.embedding is None else recording.encoder

    def connect(self, batch: Batch) -> Graph:
        assert batch.ground is not None
        pairs = graphs.cross_camera_pairs(batch, batch.located)
        distances = [graphs.pair_distances(batch.ground, pairs)]
        if batch.embedding is not None:
            distances.append(graphs.feature_distances(batch, pairs))
        return Graph(batch, pairs, torch.stack(distances, 1))

    def forward(self, graph: Graph) -> Association:
        distance = graphs.relative_to_matrix(graph.nodes, graph.edges, _excess(graph, self.limits))
        return Association(graph.edges, 1 - distance, _clusters(graph, self.limits))

    def tune(self, validation: Iterable[tuple[Graph, Tensor]]) -> None:
        steps = list(validation)
        true = torch.cat([_distances(g)[graphs.same_person(ids, g.edges)] for g, ids in steps])
        if len(true) == 0:
            return

        def quality(limits: Tensor) -> float:
            return sum(summed_ari(g.nodes, _clusters(g, limits), ids) for g, ids in steps)

        rising = [-candidate_limits(-kind, 0.01, 0.7, 7).flip(0) for kind in true.T]
        ground, *others = (limits.clamp(min=1e-6) for limits in rising)
        tried: list[tuple[float, Tensor]] = []
        for rest in product(*others):
            previous = -math.inf
            for metres in ground:
                limits = torch.stack([metres, *rest])
                tried.append((quality(limits), limits))
                if tried[-1][0] < previous:  # wider still would link crowds, which split slowly
                    break
                previous = tried[-1][0]
        self.limits[: len(rising)] = max(tried, key=lambda trial: trial[0])[1]


def _distances(graph: Graph) -> Tensor:
    assert graph.edge_features is not None
    return graph.edge_features


def _excess(graph: Graph, limits: Tensor) -> Tensor:
    """[E] the larger of a pair's distances, each as a share of its limit."""
    distances = _distances(graph)
    return (distances / limits[: distances.shape[1]]).amax(1)


def _clusters(graph: Graph, limits: Tensor) -> Tensor:
    """The longest link is the weakest."""
    batch, pairs, strength = graph.nodes, graph.edges, -_distances(graph)[:, 0]
    kept = prune(batch, pairs, strength, split(batch, pairs, strength, _excess(graph, limits) <= 1))
    return graphs.connected_components(pairs[:, kept], len(batch))
