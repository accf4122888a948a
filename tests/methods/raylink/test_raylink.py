import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from sklearn.metrics import roc_auc_score

from sgccca.core.scenes import to_batch
from sgccca.errors import InputError
from sgccca.geometry.projective import foot_points
from sgccca.geometry.rig import Camera, Rig
from sgccca.io import epfl
from sgccca.methods import method_class
from sgccca.methods.checkpoint import load_method
from sgccca.methods.iterated_hungarian import IteratedHungarian
from sgccca.methods.raylink import RayLink, pretrain
from sgccca.methods.raylink.messages import common_partners
from sgccca.methods.raylink.model import WEIGHTS, LabelledScenes, exactly_right
from sgccca.methods.raylink.pairs import CROWD
from sgccca.methods.raylink.positions import group_positions, ray_information
from sgccca.methods.raylink.rays import cast_rays
from sgccca.ops.graphs import cross_camera_pairs, same_person
from sgccca.simulate import simulate, simulate_with_truth, spoil

MODEL = RayLink.pretrained()
RELEASED = Path(__file__).parents[2] / "formats/1/raylink.safetensors"


def ari(method, *recordings):
    return pretrain.mean_ari(method, LabelledScenes.of(recordings))


def rigs(count=5, **conditions):
    return [simulate(seed, 12, fps=0.1, **conditions) for seed in range(count)]


@torch.inference_mode()
def run(recording):
    batch = to_batch(recording)
    return batch, MODEL(MODEL.connect(batch))


@pytest.mark.parametrize(
    ("conditions", "least"),
    [
        ({"noise": 0.04, "missed": 0.2, "false": 0.1}, 0.82),
        ({"calibration_error": 0.9}, 0.7),
        ({"hidden_feet": 1, "projection": True, "area": 20, "people": 5}, 0.85),
    ],
    ids=["detector", "poor calibration", "hidden feet"],
)
def test_it_beats_iterated_hungarian_on_hard_rigs(conditions, least):
    recordings = rigs(**conditions)
    assert ari(MODEL, *recordings) > max(least, ari(IteratedHungarian(), *recordings) + 0.05)


@pytest.mark.parametrize(
    ("read", "clean", "noisy"),
    [(epfl.laboratory, 0.98, 0.92), (epfl.terrace, 0.99, 0.945), (epfl.basketball, 0.96, 0.86)],
)
def test_the_shipped_weights_on_real_cameras(real_data, read, clean, noisy):
    recording = read(real_data)
    recording = recording.at_frames(recording.frames[::4])
    assert ari(MODEL, recording) >= clean
    assert ari(MODEL, spoil(recording)) >= noisy


def test_good_features_help_and_useless_ones_do_no_harm():
    hard = {"noise": 0.05, "people": 12, "missed": 0.2}
    boxes_only = ari(RayLink(appearance=False), *rigs(appearance=0.6, **hard))
    assert boxes_only == ari(MODEL, *rigs(**hard))
    good = rigs(appearance=0.6, **hard)
    assert ari(RayLink(trust=1), *good) > ari(MODEL, *good) > boxes_only + 0.02
    assert ari(MODEL, *rigs(appearance=0, **hard)) > boxes_only - 0.003
    constant = [replace(r, embedding=torch.ones(len(r), 8)) for r in rigs(**hard)]
    assert ari(MODEL, *constant) == boxes_only


def test_confidence_is_calibrated_on_unseen_rigs_without_scores():
    unseen = pretrain.simulated_rigs("test", 30)
    examples = LabelledScenes.of([rig for rig in unseen if "score" not in rig.table])
    with torch.inference_mode():
        found = MODEL(MODEL.connect(examples.scenes))
    right = exactly_right(examples.scenes, found.cluster, examples.identity).float()
    for band in found.confidence.argsort().chunk(4):
        assert (right - found.confidence)[band].mean().abs() < 0.08


def test_confidence_is_true_of_a_detector_in_a_crowd_and_changes_no_group():
    examples = LabelledScenes.of([simulate(seed, 15, "room", fps=1) for seed in range(4)])
    first_estimate = RayLink.pretrained()
    first_estimate.network.doubt = None
    with torch.inference_mode():
        found, first = (model(model.connect(examples.scenes)) for model in (MODEL, first_estimate))
    right = exactly_right(examples.scenes, found.cluster, examples.identity).float()
    for band in found.confidence.argsort().chunk(3):
        assert (right - found.confidence)[band].mean().abs() < 0.1
    assert roc_auc_score(right, found.confidence) > roc_auc_score(right, first.confidence) + 0.1
    assert torch.equal(found.cluster, first.cluster)


def test_exactly_right_means_nobody_foreign_and_nobody_missing():
    batch = to_batch(simulate(0, 1)).take_boxes(torch.arange(9))
    identity = torch.tensor([5, 5, 6, 6, 6, 7, -1, -1, -1])
    cluster = torch.tensor([0, 0, 2, 2, 4, 5, 5, 7, 8])
    assert exactly_right(batch, cluster, identity).tolist() == [1, 1, 0, 0, 0, 0, 0, 1, 1]


@pytest.mark.parametrize("hidden", [0, 1])
def test_positions_from_all_views_beat_foot_points(hidden):
    truth = simulate_with_truth(0, 20, fps=0.1, hidden_feet=hidden, projection=True)
    batch, found = run(truth.recording)
    fused, single = (
        (points - truth.position[batch.row]).norm(dim=1).nanmedian()
        for points in (found.position, batch.ground)
    )
    assert fused < min(0.6 * single, 0.25)


@pytest.mark.parametrize(
    "cameras",
    [{"rolled": 1, "roll": 45}, {"rolled": 1, "roll": 90}, {"overhead": 1, "projection": True}],
    ids=str,
)
def test_one_box_places_its_person_however_the_camera_hangs(cameras):
    truth = simulate_with_truth(0, 10, fps=0.1, **cameras)
    batch = to_batch(truth.recording)
    alone = group_positions(ray_information(cast_rays(batch)), torch.arange(len(batch)))[0]
    ours, foot = (
        (points - truth.position[batch.row]).norm(dim=1).nanmedian()
        for points in (alone, batch.ground)
    )
    assert ours < min(0.6 * foot, 0.4)


def test_boxes_that_nobody_judged_are_left_out_of_the_loss():
    batch, identity = LabelledScenes.of(rigs(1)).collate(range(4))
    assert min(RayLink().loss((batch, identity)).values()) > 0
    assert max(RayLink().loss((batch, -2 - torch.arange(len(batch)))).values()) == 0


def test_a_groups_information_adds_up_to_its_position_and_covariance():
    truth = simulate_with_truth(0, 20, fps=0.1)
    batch, found = run(truth.recording)
    information = ray_information(cast_rays(batch))
    sums = (found.cluster[:, None] == found.cluster).double() @ information
    precision = sums[:, [0, 2, 2, 1]].view(-1, 2, 2)
    torch.testing.assert_close(found.covariance, precision.inverse())
    torch.testing.assert_close(found.position, torch.linalg.solve(precision, sums[:, 3:]))
    error = (found.position - truth.position[batch.row])[..., None]
    assert 0.1 < (error.mT @ precision @ error).nanmedian() < 1.4  # cautious: 1.4 would be exact


def test_head_rays_match_boxes_that_end_above_the_horizon():
    recording = simulate(0, 10, fps=0.1, camera_height=1.4, projection=True, people=3, noise=0.005)
    heads = replace(recording, table=recording.table.assign(h=recording.table["h"] * 0.18))
    batch, found = run(heads)
    lost = ~batch.located
    assert lost.sum() > 10
    assert found.position[lost].isfinite().all()
    assert lost[found.pairs].any()

    flat = replace(heads.rig, projection=heads.rig.projection * torch.nan)
    batch, found = run(replace(heads, rig=flat))
    assert not lost[found.pairs].any()
    assert found.position[lost].isnan().all()


def test_pairs_follow_the_people_and_keep_nearly_all_true_ones():
    per_box = []
    for cameras, people in ((16, 250), (48, 750)):
        recording = simulate(0, 1, cameras=cameras, people=people, reach=8)
        batch = to_batch(recording)
        edges, identity = MODEL.connect(batch).edges, recording.identity[batch.row]
        views = identity.unique(return_counts=True)[1]
        assert same_person(identity, edges).sum() > 0.995 * (views * (views - 1) // 2).sum()
        per_box.append(edges.shape[1] / len(batch))
    assert per_box[1] < 1.5 * per_box[0] < 50


def test_far_cameras_lose_no_more_in_a_crowd_than_in_small_scenes():
    truth = simulate_with_truth(1, 1, cameras=64, people=1000)  # of stout people, who seem nearer
    crowd = truth.recording.take((truth.position.abs() < 8).all(1))
    small = [crowd.take(crowd.camera % 8 == part) for part in range(8)]
    assert max(map(len, small)) <= CROWD < len(crowd)
    assert ari(MODEL, crowd) > ari(MODEL, *small) - 0.005


@pytest.mark.parametrize("people", [5, 90], ids=["small", "crowd"])
@pytest.mark.parametrize(
    "boxes",
    [{"w": 0.0, "h": 0.0}, {"x": 99.0, "y": 200.0, "w": 20.0, "h": 50.0}, {"y": -1e5}],
    ids=["no size", "all alike", "in the sky"],
)
def test_scenes_of_nothing_but_absurd_boxes_get_an_answer(people, boxes):
    recording = simulate(1, 1, cameras=8, people=people)
    batch, found = run(replace(recording, table=recording.table.assign(**boxes)))
    assert torch.cat([found.affinity, found.confidence]).isfinite().all()
    assert torch.stack([found.cluster, batch.camera]).unique(dim=1).shape[1] == len(batch)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_threads_share_a_crowd_without_changing_its_answer(mode):
    batch, alone = run(simulate(0, 1, cameras=16, people=200))
    torch.set_num_threads(3)
    try:
        with mode():
            shared = MODEL(MODEL.connect(batch))
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(1)
    assert not shared.affinity.requires_grad
    torch.testing.assert_close(vars(shared), vars(alone))


@pytest.mark.parametrize(("frames", "people"), [(5, 4), (3, 50), (1, 120)])
def test_common_partners_are_the_square_of_the_matrix(frames, people):
    batch = to_batch(simulate(0, frames, cameras=8, people=people))
    pairs = MODEL.connect(batch).edges
    weight = torch.randn(pairs.shape[1], generator=torch.Generator().manual_seed(0)).relu()
    matrix = torch.zeros(len(batch), len(batch)).index_put(tuple(pairs), weight)
    expected = ((matrix + matrix.T) @ (matrix + matrix.T))[tuple(pairs)]
    torch.testing.assert_close(common_partners(batch, pairs, weight), expected)


@pytest.mark.parametrize("seed", range(5))
def test_no_group_has_two_boxes_of_one_camera_or_of_two_scenes(seed):
    batch, found = run(simulate(seed, 4, "broad", false=0.5, noise=0.08))
    assert torch.stack([found.cluster, batch.camera]).unique(dim=1).shape[1] == len(batch)
    assert torch.equal(batch.scene[found.cluster], batch.scene)
    listed, allowed = (p[0] * len(batch) + p[1] for p in (found.pairs, cross_camera_pairs(batch)))
    assert torch.isin(listed, allowed).all()
    assert (listed.diff() > 0).all()


@pytest.mark.parametrize("boxes", [0, 1, 3])
def test_empty_and_one_camera_scenes(boxes):
    recording = simulate(0, 1, appearance=0.5).take(np.arange(boxes))
    _, found = run(recording)
    assert found.cluster.tolist() == list(range(boxes))
    assert found.confidence.isfinite().all()
    if boxes:
        sum(RayLink().loss(LabelledScenes.of([recording]).collate([0])).values()).backward()


@pytest.mark.parametrize(
    "box", [(5, 200, 0, 0), (0, 0, 1e4, 1e4), (-1e6, 1e6, 9, 9), (100, -500, 20, 50)], ids=str
)
def test_an_absurd_box_leaves_the_others_alone(box):
    recording = simulate(1, 1, noise=0.005, missed=0)
    spoilt = recording.take([*range(len(recording)), 0])
    spoilt.table.loc[len(recording), list("xywh")] = box
    spoilt.identity[-1] = -1
    _, found = run(spoilt)
    assert found.affinity.isfinite().all()
    assert found.confidence.isfinite().all()
    assert ari(MODEL, spoilt) > 0.85


def test_boxes_of_an_uncalibrated_camera_stay_alone_and_disturb_nobody():
    recording = simulate(2, 5, fps=0.1)
    homography = recording.rig.homography.clone()
    homography[0] = torch.nan
    batch, found = run(replace(recording, rig=replace(recording.rig, homography=homography)))
    _, without = run(recording.take(recording.camera != 0))
    assert not (batch.camera[found.pairs] == 0).any()
    torch.testing.assert_close(found.affinity, without.affinity, rtol=0, atol=0.01)


def test_a_plan_view_without_perspective_is_matched_by_position():
    recording = simulate(3, 10, fps=0.1, cameras=1, people=4, border="whole", together=0)
    ground = recording.rig.to_ground(foot_points(recording.box), recording.camera).numpy()
    x, y = np.tile(ground * 50 + 400, (2, 1)).T
    twice = recording.take(np.tile(np.arange(len(recording)), 2))
    table = twice.table.assign(x=x - 15, y=y - 85, w=30, h=85)
    table["camera"] = np.repeat([0, 1], len(recording))
    rig = Rig.from_cameras([Camera(name, (800, 800), np.eye(3)) for name in "ab"], 50)
    assert ari(MODEL, replace(twice, rig=rig, table=table)) > 0.9


def test_the_default_model_is_the_shipped_one_and_is_small():
    assert WEIGHTS.stat().st_size < 1e6
    torch.testing.assert_close(method_class("raylink")().state_dict(), load_file(WEIGHTS))


def test_weights_load_strictly(tmp_path):
    path, weights = tmp_path / "weights.safetensors", load_file(WEIGHTS)
    with pytest.raises(InputError, match="cannot be loaded"):
        RayLink.pretrained(path)
    path.write_bytes(WEIGHTS.read_bytes()[:999])
    with pytest.raises(InputError, match="cannot be loaded"):
        RayLink.pretrained(path)
    save_file(weights, path)
    with pytest.raises(InputError, match="not RayLink's"):
        RayLink.pretrained(path)
    save_file(weights, path, {"format": "raylink 5"})
    with pytest.raises(InputError, match="too new"):
        RayLink.pretrained(path)
    header = {"format": "raylink 4", "shape": json.dumps(MODEL.network.shape._asdict())}
    for lost, cause in (("2.update.bias", "Missing"), ("encoder.0", "Missing"), ("s.2.", "shape")):
        save_file(
            {name: value for name, value in weights.items() if lost not in name}, path, header
        )
        with pytest.raises(InputError, match=cause):
            RayLink.pretrained(path)


@pytest.mark.parametrize(("weights", "version"), [(WEIGHTS, 4), (RELEASED, 2)])
def test_saved_weights_give_the_same_answers_and_state_their_inputs(tmp_path, weights, version):
    path, model = tmp_path / "again.safetensors", RayLink.pretrained(weights)
    model.save(path)
    with safe_open(path, "pt") as stored:
        assert stored.metadata()["format"] == f"raylink {version}"
    batch = to_batch(simulate(0, 2, "detector"))
    before, after = (vars(one(one.connect(batch))) for one in (model, RayLink.pretrained(path)))
    torch.testing.assert_close(after, before, rtol=0, atol=0, equal_nan=True)


def test_the_released_weights_keep_their_inputs_and_format(tmp_path):
    released = RayLink.pretrained(RELEASED)
    released.save(tmp_path / "again.safetensors")
    again = RayLink.pretrained(tmp_path / "again.safetensors")
    batch = to_batch(simulate(0, 5, "detector", camera_height=9, setback=0.3, zoom=0.6))
    found = again(again.connect(batch).take_scenes(torch.arange(5)))
    assert found.affinity.sum().item() == pytest.approx(246.93, rel=1e-3)  # as version 0.1 gave
    assert len(found.cluster.unique()) == 88


@pytest.mark.parametrize("rounds", [1, 4])
def test_weights_bring_their_shape(tmp_path, rounds):
    other = RayLink(shipped_weights=False, rounds=rounds, shape={"state": 5, "rounds": rounds})
    other.save(tmp_path / "other.safetensors")
    loaded = RayLink.pretrained(tmp_path / "other.safetensors")
    assert (loaded.rounds, loaded.network.shape) == (rounds, other.network.shape)
    torch.testing.assert_close(loaded.state_dict(), other.state_dict())


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"shape": {"state": 5}}, "their own shape"),
        ({"shape": {"stat": 5}}, 'did you mean "state"'),
        ({"shape": {"state": 0}}, "whole number from 1"),
        ({"shape": {"rounds": 2}, "shipped_weights": False}, "give 0 to 2"),
    ],
)
def test_a_shape_that_cannot_be_built_is_refused(settings, cause):
    with pytest.raises(InputError, match=cause):
        RayLink(**settings)


def test_the_pretraining_command_is_seeded(tmp_path):
    def train(seed):
        path = tmp_path / "weights.safetensors"
        pretrain.main(["-o", str(path), "--steps", "2", "--rigs", "2", "--seed", str(seed)])
        return RayLink.pretrained(path).network.encoder[0].weight

    assert torch.equal(train(0), train(0))
    assert not torch.equal(train(0), train(1))


def test_pretraining_learns_from_random_weights():
    torch.manual_seed(0)
    model = pretrain.pretrain(RayLink(shipped_weights=False), rigs(people=3), steps=90)
    assert ari(model, simulate(99, 20, fps=0.1, people=3)) > 0.85


def test_fine_tuning_starts_from_the_shipped_weights(sgccca, tmp_path):
    quick = ["trainer.max_epochs=1", "+trainer.limit_train_batches=4", "logger.mode=disabled"]
    status, _, error = sgccca("train", "method=raylink", f"output_dir={tmp_path}", *quick)
    assert status == 0, error
    tuned = load_method(tmp_path / "best.ckpt").network.encoder[0].weight
    assert 0 < (tuned - MODEL.network.encoder[0].weight).abs().max() < 0.02
