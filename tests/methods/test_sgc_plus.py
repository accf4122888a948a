import pytest
import torch
from torch.testing import assert_close

from sgccca import to_batch
from sgccca.experiment.hardware import flushed_denormals
from sgccca.methods.raylink.pairs import CROWD
from sgccca.methods.sgc import SGC, SGCPlus
from sgccca.metrics.clustering import clustering_scores
from sgccca.ops.augmentation import move_ground
from sgccca.simulate import simulate
from tests.methods.every import run
from tests.scenes import random_recording, single_scenes

OFF = {"rays": False, "neighbours": 1, "exclusive": False, "augment": False}


def build(cls, **settings):
    torch.manual_seed(0)
    return cls(**settings)


def test_with_every_switch_off_it_is_sgc():
    recording, results = simulate(0, 20), []
    for cls, settings in ((SGC, {}), (SGCPlus, OFF | {"threshold": 0.2})):
        model = build(cls, **settings)
        pool = model.examples([recording])
        loss = model.loss(pool.collate(range(len(pool))))
        results.append([loss, vars(run(model.eval(), to_batch(recording)))])
    assert_close(*results, rtol=0, atol=0)


def test_a_node_picks_its_nearest_few_in_each_camera():
    model = SGCPlus(**OFF | {"neighbours": 3}, embedding_size=8)
    for scene in single_scenes(to_batch(random_recording(0, people=7))):
        cost = (1 - scene.embedding @ scene.embedding.T) * torch.cdist(scene.ground, scene.ground)
        expected = {
            (pick, picker)
            for picker in range(len(scene))
            for camera in set(scene.camera.tolist()) - {int(scene.camera[picker])}
            for pick in sorted(
                (scene.camera == camera).nonzero()[:, 0].tolist(), key=cost[picker].__getitem__
            )[:3]
        }
        assert set(map(tuple, model.connect(scene).edges.T.tolist())) == expected


@pytest.mark.parametrize("exclusive", [True, False])
def test_only_exclusive_clusters_never_hold_two_boxes_of_a_camera(exclusive):
    batch = to_batch(simulate(0, 40, cameras=6, people=12))
    cluster = run(build(SGCPlus, exclusive=exclusive, threshold=0.01).eval(), batch).cluster
    assert len(cluster.unique()) < len(batch) / 2
    assert (len((cluster * len(batch) + batch.view).unique()) == len(batch)) == exclusive


def test_the_rays_geometry_does_not_depend_on_the_ground_frame():
    batch = to_batch(simulate(0, 10, appearance=0.5))
    model = build(SGCPlus, embedding_size=batch.embedding.shape[1])
    before, after = model.connect(batch), model.connect(move_ground(batch))
    assert torch.equal(before.edges, after.edges)
    assert_close(before.edge_features, after.edge_features, rtol=0, atol=0.01)


def test_only_training_scenes_are_augmented():
    recording = simulate(0, 20)
    plain, trained, validated = (
        build(SGCPlus, augment=augment).train(training).examples([recording]).ground
        for augment, training in [(False, True), (True, True), (True, False)]
    )
    assert torch.equal(plain, validated)
    assert trained.shape != plain.shape


def test_it_learns_more_than_sgc_from_the_same_rigs():
    training, test = [simulate(s, 40, fps=0.5) for s in range(4)], simulate(9, 60, people=12)
    batch, aris = to_batch(test), []
    for model in (build(SGC), build(SGCPlus)):
        pool, optimizer = model.examples(training), torch.optim.Adam(model.parameters(), 0.02)
        for indices in torch.randint(len(pool), (80, 16)).tolist():
            optimizer.zero_grad()
            model.loss(pool.collate(indices))["connectivity"].backward()
            optimizer.step()
        cluster = run(model.eval(), batch).cluster
        aris.append(
            clustering_scores(batch.scene, test.identity[batch.row], cluster, 60)[:, 0].mean()
        )
    assert aris[1] > max(0.95, aris[0] + 0.02)


def test_a_crowd_is_connected_while_denormals_are_flushed_as_in_training():
    batch = to_batch(simulate(0, 2, cameras=6, people=120, area=900))
    assert batch.scene_sizes.min() > CROWD
    with flushed_denormals():
        edges = SGCPlus().connect(batch).edges
    assert torch.equal(edges, SGCPlus().connect(batch).edges)
