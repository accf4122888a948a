import networkx as nx
import pytest
import torch

from sgccca.core.scenes import to_batch
from sgccca.ops.graphs import cross_camera_pairs
from sgccca.ops.pruning import prune, split
from tests.scenes import random_recording


def weakest(graph, links):
    return min(links, key=lambda link: graph.edges[link]["weight"])


def plain_prune(graph, cameras):
    while crowded := [box for box, degree in graph.degree if degree >= cameras[box]]:
        bridges = list(nx.bridges(graph))
        cuts = [
            [b for b in bridges if box in b] or [weakest(graph, graph.edges(box))]
            for box in crowded
        ]
        graph.remove_edges_from(link for links in cuts for link in links)


def plain_split(graph, cameras):
    while large := [c for c in nx.connected_components(graph) if len(c) > cameras[min(c)]]:
        part = graph.subgraph(large[0]).copy()
        graph.remove_edge(*weakest(graph, list(nx.bridges(part)) or part.edges))


@pytest.mark.parametrize(("batched", "plain"), [(prune, plain_prune), (split, plain_split)])
@pytest.mark.parametrize("density", [0.15, 0.3, 0.6])
def test_repairs_equal_a_plain_version_on_networkx(batched, plain, density):
    batch = to_batch(random_recording(0))
    pairs = cross_camera_pairs(batch)
    strength = torch.rand(pairs.shape[1], generator=torch.Generator().manual_seed(0))
    linked = strength > 1 - density
    graph = nx.Graph()
    graph.add_weighted_edges_from(
        zip(*pairs[:, linked].tolist(), strength[linked].tolist(), strict=True)
    )
    plain(graph, [len(batch.camera[batch.scene == scene].unique()) for scene in batch.scene])

    kept = batched(batch, pairs, strength, linked)
    assert 0 < kept.sum() < linked.sum()
    assert pairs[:, kept].T.tolist() == sorted(map(sorted, graph.edges))
