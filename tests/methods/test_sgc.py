from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from sgccca import InputError
from sgccca.core.scenes import to_batch
from sgccca.methods.sgc import SGC, compiled
from sgccca.methods.sgc.pool import GraphPool
from tests.reference import sgc as reference
from tests.scenes import double_batch, groups, random_recording, single_scenes

VARIANTS = [
    {},
    {"undo_overmerge": False},
    {"layer": "gat"},
    {"head": "literal", "steps": 3, "levels": 2},
    {"steps": 0, "threshold": 0.5},
    {"embedding_size": None},
]


def build(seed, **settings):
    torch.manual_seed(seed)
    return SGC(**{"embedding_size": 8} | settings).double().eval()


def choosy(model, graph):
    """Untrained, it links everything. At this threshold it leaves work for the higher levels."""
    model.threshold = float(model(graph).affinity.quantile(0.5))
    return model


def gradients(model, loss):
    return torch.autograd.grad(loss, list(model.parameters()))


@pytest.mark.parametrize("cameras", [2, 4, 7])
def test_graphs_equal_the_one_scene_version(cameras):
    batch = double_batch(random_recording(cameras, cameras=cameras))
    graph = build(0).connect(batch)
    expected, first = {}, 0
    for scene in single_scenes(batch):
        edges = reference.affinity_edges(reference.first_level(scene))
        expected |= {(j + first, i + first): cosine for (j, i), cosine in edges.items()}
        first += len(scene)
    found = dict(zip(map(tuple, graph.edges.T.tolist()), graph.edge_features.tolist(), strict=True))
    assert found == pytest.approx(expected)


@pytest.mark.parametrize("settings", VARIANTS, ids=str)
@pytest.mark.parametrize("cameras", [2, 5])
@torch.no_grad()
def test_clusters_equal_the_one_scene_version(settings, cameras):
    model = build(cameras, **settings)
    graph = model.connect(double_batch(random_recording(cameras, 8, cameras, people=9)))
    cluster = choosy(model, graph)(graph).cluster
    for index, scene in enumerate(single_scenes(graph.nodes)):
        nodes = reference.first_level(scene)
        expected = reference.clusters(model, nodes, reference.affinity_edges(nodes))
        assert groups(cluster[graph.nodes.scene == index]) == expected


@pytest.mark.parametrize("settings", VARIANTS, ids=str)
def test_pool_loss_and_gradients_equal_the_one_scene_version(settings):
    model, recording = build(1, **settings), random_recording(1, frames=6, people=8)
    batch = double_batch(recording)
    halves = [batch.take_scenes(part) for part in torch.arange(6).chunk(2)]
    pool = GraphPool.of(
        model.ground_truth_levels(half, recording.identity[half.row]) for half in halves
    )
    plain = [
        graph
        for scene in single_scenes(model.connect(batch).nodes)
        for graph in reference.ground_truth_graphs(
            model, reference.first_level(scene), recording.identity[scene.row].tolist()
        )
    ]
    assert len(pool) == len(plain) > 6  # so levels above the first are in it

    loss = model.loss(pool.collate(torch.randperm(len(pool)).tolist()))["connectivity"]
    expected = reference.loss(model, plain)
    assert_close(loss, expected)
    assert_close(gradients(model, loss), gradients(model, expected))


@torch.no_grad()
def test_higher_levels_and_the_undo_rule_both_change_clusters():
    graph = build(0).connect(double_batch(random_recording(3, frames=40, cameras=6, people=9)))
    variants = [{"levels": 1}, {}, {"undo_overmerge": False}]
    one_level, undone, kept = (
        len(groups(choosy(build(0, **v), graph)(graph).cluster)) for v in variants
    )
    assert one_level > undone > kept


@pytest.mark.parametrize("layer", ["gcn", "gat"])
def test_dgl_agrees_with_torch(layer):
    pytest.importorskip("dgl", reason="DGL has no wheel for this Python")
    recording = random_recording(0, frames=30)
    results = []
    for backend in ("torch", "dgl"):
        model = build(0, layer=layer, backend=backend).float()
        pool = model.examples([recording])
        loss = model.loss(pool.collate(range(len(pool))))["connectivity"]
        association = model(model.connect(to_batch(recording)))
        results.append([loss, *gradients(model, loss), association.affinity, association.cluster])
    assert_close(*results, rtol=0, atol=1e-5)


def test_position_embedding_approximates_a_gaussian_kernel_and_ignores_the_seed():
    batch = double_batch(replace(random_recording(0), embedding=None))
    first, second = (build(s, embedding_size=None).connect(batch).nodes.embedding for s in (0, 1))
    assert torch.equal(first, second)
    assert first.shape[1] == 256
    assert_close(first.norm(dim=1), torch.ones(len(batch)).double())
    kernel = (-torch.cdist(batch.ground, batch.ground).square() / (2 * 1.5**2)).exp()
    assert (first @ first.T - kernel).abs().mean() < 0.06


@pytest.mark.parametrize(
    "settings", [{}, {"embedding_size": None, "steps": 3, "width": 20}], ids=str
)
def test_the_compiled_loops_agree_with_torch(settings, monkeypatch):
    """Torch's operations are in turn held against the one-scene version, in float64."""
    recording, results = random_recording(2, frames=60, people=9), []
    for loops in (True, False):
        monkeypatch.setattr(compiled, "applies", lambda _, loops=loops: loops)
        model = build(0, **settings).float()
        for prelu in model.network.classifier[::2]:
            torch.nn.init.uniform_(prelu.weight, -0.5, 0.5)
        pool, graph = model.examples([recording]), model.connect(to_batch(recording))
        loss = model.loss(pool.collate(range(len(pool))))["connectivity"]
        results.append(
            [
                graph.nodes.embedding,
                graph.edges,
                loss,
                *gradients(model, loss),
                model(graph).affinity,
            ]
        )
    assert_close(*results, rtol=1e-4, atol=1e-6)


def test_compiled_dropout_zeroes_its_share_keeps_the_mean_and_passes_gradients_where_it_kept():
    torch.manual_seed(0)
    rows, bias = torch.ones(20_001, 7), torch.zeros(7, requires_grad=True)
    graph = torch.zeros(2, 0, dtype=torch.long), torch.zeros(0), 0.1, None
    first, second = (
        compiled.Chain.apply([(compiled.convolution(*graph), 2)], rows, torch.eye(7, 14), bias)
        for _ in range(2)
    )
    assert first.unique().tolist() == pytest.approx([0, 1 / 0.9])
    assert_close((first == 0).float().mean(0), torch.full([7], 0.1), rtol=0, atol=0.01)
    assert ((first == 0) & (second == 0)).float().mean() == pytest.approx(0.01, abs=0.002)
    assert_close(torch.autograd.grad(first.sum(), bias)[0], first.sum(0), rtol=1e-3, atol=0)


def test_default_layers_have_the_published_shapes():
    network = SGC().network
    assert [tuple(layer.linear.weight.shape) for layer in network.layers] == [(48, 1024), (48, 96)]
    assert network.classifier[1].weight.shape == (8, 16)
    assert SGC(head="literal").network.classifier[1].weight.shape == (8, 100)


@pytest.mark.parametrize(
    "settings", [{"layer": "gin"}, {"backend": "jax"}, {"levels": 0}, {"steps": 1.5}], ids=str
)
def test_bad_settings_are_named(settings):
    with pytest.raises(InputError, match=f"method.{next(iter(settings))}"):
        SGC(**settings)
