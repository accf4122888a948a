"""What must hold for any method, checked on each one that has a YAML."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hydra.utils import get_class
from omegaconf import OmegaConf
from torch.testing import assert_close

from sgccca import InputError
from sgccca.core.scenes import to_batch, warn_above_horizon
from sgccca.simulate import simulate
from tests.methods.every import CONFIGS, built, run, scenes_for_all
from tests.scenes import groups, single_scenes


@pytest.fixture
def recording():
    return scenes_for_all()


@pytest.fixture(params=sorted(CONFIGS))
def method(request):
    return built(request.param)


def test_its_yaml_names_it_and_repeats_its_defaults(method):
    settings = dict(OmegaConf.load(CONFIGS[method.name]).method)
    assert get_class(settings.pop("_target_")) is type(method)
    code = type(method).__init__
    names = code.__code__.co_varnames[1 : code.__code__.co_argcount]
    defaults = dict(zip(names, code.__defaults__ or (), strict=True)) | (code.__kwdefaults__ or {})
    assert settings == {name: defaults[name] for name in settings}


def test_it_gives_pair_scores_and_clusters(method, recording):
    batch = to_batch(recording)
    found = run(method, batch)
    first, second = found.pairs
    assert len(found.pairs.T.unique(dim=0)) == len(found.affinity) > len(batch)
    assert (batch.scene[first] == batch.scene[second]).all()
    assert (batch.camera[first] < batch.camera[second]).all()
    assert 0 <= found.affinity.min() < found.affinity.max() <= 1
    assert 0 <= found.cluster.min() <= found.cluster.max() < len(batch)
    assert all(len(batch.scene[list(group)].unique()) == 1 for group in groups(found.cluster))


def test_row_order_changes_nothing(method, recording):
    order = np.random.default_rng(0).permutation(len(recording))
    batch, shuffled = to_batch(recording), to_batch(recording.take(order))
    expected = groups(run(method, batch).cluster, batch.row)
    assert groups(run(method, shuffled).cluster, order[shuffled.row]) == expected


def test_batching_changes_nothing(method, recording):
    batch = to_batch(recording).take_scenes(torch.arange(0, 24, 4))
    together = run(method, batch)
    alone = [(scene, run(method, scene)) for scene in single_scenes(batch)]
    assert_close(torch.cat([a.affinity for _, a in alone]), together.affinity, rtol=0, atol=1e-4)
    expected = groups(together.cluster, batch.row)
    assert set().union(*(groups(a.cluster, scene.row) for scene, a in alone)) == expected


def test_a_graphs_scenes_can_be_taken_and_joined(method, recording):
    batch, scenes = to_batch(recording), torch.tensor([7, 2, 11])
    expected = run(method, batch.take_scenes(scenes))
    with torch.no_grad():
        graph = method.connect(batch)
        parts = [scenes] if "one_rig" in method.needs else scenes.split(2)  # joining adds cameras
        found = method(type(graph).concatenate([graph.take_scenes(part) for part in parts]))
    assert_close(
        [found.pairs, found.affinity], [expected.pairs, expected.affinity], rtol=0, atol=1e-4
    )


@pytest.mark.parametrize("kept", ["nothing", "one camera", "some scenes"])
def test_empty_and_one_camera_scenes(method, recording, kept):
    batch = to_batch(recording)
    lonely = {
        "nothing": batch.camera < 0,
        "one camera": batch.camera == 1,
        "some scenes": (batch.scene % 3 == 1) | (batch.scene % 3 == 2) & (batch.camera == 1),
    }
    batch = batch.take_boxes(lonely[kept])
    cluster = run(method, batch).cluster
    alone = cluster[batch.scene % 3 == 2] if kept == "some scenes" else cluster
    assert len(cluster) == len(batch)
    assert len(alone.unique()) == len(alone)


def test_a_box_above_the_horizon_stays_alone(method):
    recording = simulate(0, 24, appearance=0.7)
    if "homography" not in method.needs:
        recording = replace(recording, rig=simulate(0, 1, projection=True).rig)
    recording.table.loc[[0, 30], "y"] = -1e5
    with pytest.warns(UserWarning, match=r"2 of .* boxes end at or above the horizon"):
        warn_above_horizon(recording)
    batch = to_batch(recording)
    found = run(method, batch)
    assert found.affinity.isfinite().all()
    if "homography" in method.needs:
        assert {frozenset({0}), frozenset({30})} <= groups(found.cluster, batch.row)
    if method.trainable:
        examples = method.examples([recording])
        sum(method.loss(examples.collate(range(4))).values()).backward()
        gradients = [weight.grad for weight in method.parameters() if weight.grad is not None]
        assert torch.cat([gradient.flatten() for gradient in gradients]).isfinite().all()


def test_a_missing_input_says_what_to_supply(method, recording):
    unknown = {
        name: getattr(recording.rig, name) * torch.nan for name in ("homography", "projection")
    }
    bare = replace(recording, rig=replace(recording.rig, **unknown), embedding=None)
    method.check_inputs(recording)
    with pytest.raises(InputError, match=f"method {method.name} needs .*; (give|pass)"):
        method.check_inputs(bare)
