import numpy as np
import pytest
import torch
from torch.testing import assert_close

from sgccca import Associator
from sgccca.core.scenes import to_batch
from sgccca.io.own_rig.writer import write_rig
from sgccca.methods.raylink import RayLink
from sgccca.methods.raylink.model import WEIGHTS
from sgccca.methods.raylink.pairs import CROWD
from sgccca.simulate import simulate
from tests.methods.every import run
from tests.methods.raylink.test_raylink import RELEASED
from tests.scenes import groups, single_scenes


@pytest.fixture(scope="module")
def compiled():
    from sgccca.methods.raylink.compiled import CompiledRayLink

    return CompiledRayLink


def assert_same_answer(found, expected):
    assert torch.equal(found.pairs, expected.pairs)
    assert groups(found.cluster) == groups(expected.cluster)
    for name in ("affinity", "confidence", "position"):
        assert_close(
            getattr(found, name), getattr(expected, name), rtol=0, atol=2e-3, equal_nan=True
        )
    assert_close(found.covariance, expected.covariance, rtol=2e-3, atol=2e-3, equal_nan=True)


def test_it_gives_the_batched_answers_on_every_kind_of_rig(compiled):
    for seed in range(24):
        model = RayLink(rounds=3 if seed % 4 else 1, trust=1.0).eval()
        quick = compiled(model)
        batch = to_batch(simulate(seed, 4, "broad", appearance=0.6 if seed % 2 else None))
        one_camera = batch.take_boxes(batch.camera == batch.camera[0])
        for scene in [*single_scenes(batch), single_scenes(one_camera)[0]]:
            assert_same_answer(quick(scene), run(model, scene))


@pytest.mark.parametrize("weights", [WEIGHTS, RELEASED], ids=["shipped", "released"])
def test_it_agrees_on_scores_overlaps_and_turned_cameras(compiled, weights):
    model = RayLink.pretrained(weights)
    quick = compiled(model)
    for seed in range(4):
        odd = {"rolled": 0.5, "roll": 30 * seed, "overhead": 0.25, "fragments": 0.3}
        recording = simulate(seed, 3, "detector", fps=0.1, **odd)
        recording.table.loc[:: seed + 1, "score"] = np.nan
        twice = recording.take([*range(len(recording)), 0])
        for scene in single_scenes(to_batch(twice if seed == 2 else recording)):
            assert_same_answer(quick(scene), run(model, scene))


@pytest.mark.parametrize(
    "odd",
    [
        lambda score: 100 * score,
        lambda score: 10 * score - 20,
        lambda score: 0 * score,
        lambda score: score.shift(fill_value=np.inf),
        lambda score: score.shift(fill_value=-np.inf),
    ],
    ids=["percentages", "negative", "constant", "infinite", "minus infinite"],
)
def test_it_agrees_on_odd_scores(compiled, odd):
    model, recording = RayLink.pretrained(), simulate(0, 1, "detector")
    recording.table["score"] = odd(recording.table["score"])
    batch = to_batch(recording)
    found = compiled(model)(batch)
    assert found.affinity.isfinite().all()
    assert_same_answer(found, run(model, batch))


def test_it_runs_a_network_of_another_shape(compiled):
    torch.manual_seed(0)
    shape = {"encoder_first": 9, "state": 5, "round_hidden": 7, "rounds": 4}
    model = RayLink(shipped_weights=False, rounds=4, shape=shape)
    batch = to_batch(simulate(0, 1, appearance=0.6))
    assert_same_answer(compiled(model)(batch), run(model, batch))


def test_it_passes_crowds_on(compiled):
    model, crowd = RayLink.pretrained(), to_batch(simulate(0, 1, cameras=8, people=90))
    assert len(crowd) > CROWD
    assert torch.equal(compiled(model)(crowd).affinity, run(model, crowd).affinity)


def test_it_serves_live_instants_unless_it_is_declined(compiled, tmp_path, monkeypatch):
    recording = simulate(0, 30)
    write_rig(recording, tmp_path)
    now = recording.at_frames([7])
    boxes = {name: now.box[now.camera == index] for index, name in enumerate(now.rig.names)}
    usual = Associator(tmp_path, compiled=False).instant(boxes)
    with monkeypatch.context() as patch:
        patch.delattr(RayLink, "forward")
        quick = Associator(tmp_path).instant(boxes)
        with pytest.raises(NotImplementedError):
            Associator(tmp_path, compiled=False).instant(boxes)
    for name in boxes:
        np.testing.assert_array_equal(quick[name].cluster, usual[name].cluster)
        np.testing.assert_allclose(quick[name].ground, usual[name].ground, atol=2e-3)


def test_boxes_without_height_stay_alone_and_unplaced(compiled):
    recording = simulate(0, 1)
    recording.table[["w", "h"]] = 0.0
    model, batch = RayLink.pretrained(), to_batch(recording)
    for found in (compiled(model)(batch), run(model, batch)):
        assert len(groups(found.cluster)) == len(recording)
        assert found.position.isnan().all()


def test_a_callers_autocast_changes_nothing(compiled):
    quick, batch = compiled(RayLink.pretrained()), to_batch(simulate(0, 1, appearance=0.6))
    with torch.autocast("cpu"):
        found = quick(batch)
    assert torch.equal(found.affinity, quick(batch).affinity)
