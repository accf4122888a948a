from itertools import combinations

import numpy as np
import pytest
import torch
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse import coo_array, csgraph
from scipy.spatial.distance import squareform
from torch.testing import assert_close

from sgccca import Batch, Graph
from sgccca.core.scenes import split_batch, to_batch
from sgccca.methods.distance import Distance
from sgccca.methods.sgc import SGC
from sgccca.ops import graphs
from tests.scenes import double_batch, groups, random_recording, single_scenes


def test_cross_camera_pairs_are_all_and_only_those():
    batch = to_batch(random_recording(0))
    among = torch.arange(len(batch)) % 3 > 0
    expected = [
        [i, j]
        for i, j in combinations(range(len(batch)), 2)
        if batch.scene[i] == batch.scene[j] and batch.camera[i] != batch.camera[j]
    ]
    assert graphs.cross_camera_pairs(batch).T.tolist() == expected
    assert graphs.cross_camera_pairs(batch, among).T.tolist() == [
        pair for pair in expected if among[pair].all()
    ]


@pytest.mark.parametrize("edges", [0, 60, 150, 400])
def test_connected_components_equal_scipy(edges):
    ends = np.random.default_rng(edges).integers(0, 200, (2, edges))
    _, expected = csgraph.connected_components(coo_array((np.ones(edges), ends), shape=(200, 200)))
    assert groups(graphs.connected_components(torch.tensor(ends), 200)) == groups(expected)


def test_camera_sets_hold_more_cameras_than_one_word():
    batch = to_batch(random_recording(0, frames=1, cameras=200, people=2))
    group = torch.randint(40, (len(batch),), generator=torch.Generator().manual_seed(0))
    sets = graphs.union(graphs.camera_sets(batch), group, 40)
    pairs = torch.combinations(torch.arange(40)).T
    cameras = [set(batch.camera[group == g].tolist()) for g in range(40)]
    assert sets.shape[1] > 1
    assert graphs.overlap(sets, pairs).tolist() == [
        bool(cameras[a] & cameras[b]) for a, b in pairs.T
    ]


@pytest.mark.parametrize("cameras", [2, 4, 9])
def test_distance_equals_scipys_average_linkage(cameras):
    batch = double_batch(random_recording(cameras, frames=20, cameras=cameras))
    cluster = Distance()(Distance().connect(batch)).cluster
    for index, scene in enumerate(single_scenes(batch)):
        if len(scene) > 1:
            apart = (scene.ground[:, None] - scene.ground).norm(dim=2)
            apart[scene.camera[:, None] == scene.camera] = 1e9
            tree = linkage(squareform(apart.fill_diagonal_(0)), "average")
            assert groups(cluster[batch.scene == index]) == groups(fcluster(tree, 1.5, "distance"))


def test_split_batches_hold_every_scene_once_in_order():
    batch = to_batch(random_recording(0, frames=30))
    parts = list(split_batch(batch, pairs=400))
    assert len(parts) > 5
    joined = Batch.concatenate(parts)
    for name in ("frame", "row", "scene", "box", "ground", "embedding"):
        assert torch.equal(getattr(joined, name), getattr(batch, name))
    assert torch.equal(joined.camera % 4, batch.camera)


def test_taking_scenes_of_a_graph_equals_connecting_them():
    method = SGC(embedding_size=8)
    batches = [double_batch(random_recording(seed, cameras=3 + seed)) for seed in range(2)]
    scenes = torch.tensor([15, 2, 2, 20, 0])
    taken = Graph.concatenate([method.connect(batch) for batch in batches]).take_scenes(scenes)
    expected = method.connect(Batch.concatenate(batches).take_scenes(scenes))
    assert_close([taken.edges, taken.edge_features], [expected.edges, expected.edge_features])


def test_to_dgl_unbatches_into_the_scenes():
    dgl = pytest.importorskip("dgl", reason="DGL has no wheel for this Python")
    method, batch = SGC(embedding_size=8), double_batch(random_recording(0))
    parts = dgl.unbatch(method.connect(batch).to_dgl())
    for part, scene in zip(parts, single_scenes(batch), strict=True):
        expected = method.connect(scene)
        assert_close(torch.stack(part.edges()), expected.edges)
        assert_close(part.ndata["ground"], scene.ground)
        assert_close(part.edata["features"], expected.edge_features)


def test_boxes_are_taken_by_any_mask_of_the_right_length():
    batch = to_batch(random_recording(0))
    mask = (batch.camera == 1).numpy()
    assert torch.equal(batch.take_boxes(mask).row, batch.row[mask])
    with pytest.raises(IndexError):
        batch.take_boxes(torch.ones(3, dtype=torch.bool))
