import numpy as np
import pandas as pd
import pytest
import torch

from sgccca.errors import InputError
from sgccca.geometry.projective import foot_points, transform
from sgccca.simulate import simulate, simulate_with_truth, spoil

PERFECT = {"noise": 0, "missed": 0, "calibration_error": 0}


def test_a_seed_fixes_the_recording():
    first, again, other = (simulate(seed, 10, "broad", appearance=0.5) for seed in (0, 0, 1))
    pd.testing.assert_frame_equal(first.table, again.table)
    assert torch.equal(first.rig.homography, again.rig.homography)
    assert torch.equal(first.embedding, again.embedding)
    assert not first.table.equals(other.table)


def test_true_cameras_show_each_person_inside_their_box():
    truth = simulate_with_truth(1, 30, border="whole", **PERFECT)
    recording = truth.recording
    waist = torch.nn.functional.pad(truth.position, (0, 1), value=0.8)
    pixel, depth = transform(truth.rig.projection[recording.camera], waist)
    assert (depth > 0).all()
    assert ((recording.box[:, :2] < pixel) & (pixel < recording.box[:, 2:])).all()


def foot_error(**overrides):
    truth = simulate_with_truth(2, 30, **PERFECT | overrides)
    recording = truth.recording
    ground = recording.rig.to_ground(foot_points(recording.box), recording.camera)
    return (ground - truth.position).norm(dim=1).nanmedian()


@pytest.mark.parametrize(
    "fault",
    [
        {"calibration_error": 1},
        {"calibration_error": 1, "projection": True},
        {"hidden_feet": 1},
        {"noise": 0.1},
        {"drift": 0.5},
        {"stretch": 1.6},
    ],
    ids=str,
)
def test_each_fault_moves_the_foot_points(fault):
    assert foot_error() < 0.25 < 0.35 < foot_error(**fault)


def test_people_walk_smoothly_and_come_and_go():
    truth = simulate_with_truth(3, 400, stay=20, **PERFECT)
    rows = truth.recording.table.assign(id=truth.recording.identity.numpy())
    rows[["east", "north"]] = truth.position.numpy()
    rows = rows.drop_duplicates(["id", "frame"]).sort_values(["id", "frame"])
    step = rows.groupby("id")[["frame", "east", "north"]].diff().query("frame == 1")
    speed = np.hypot(step["east"], step["north"]) * truth.conditions.fps
    assert 0.2 < speed.median() < 1.5
    assert speed.quantile(0.99) < 3
    assert rows["id"].nunique() > 3 * truth.conditions.people


def test_missed_false_and_covered_boxes():
    whole = simulate(4, 100, **PERFECT)
    assert len(simulate(4, 100, missed=0.3)) / len(whole) == pytest.approx(0.7, abs=0.05)
    assert len(simulate(4, 100, missed=0, occlusion=1)) < 0.97 * len(whole)
    truth = simulate_with_truth(4, 100, false=0.2)
    false = truth.recording.identity == -1
    assert 0.08 < false.float().mean() < 0.2
    assert torch.equal(truth.position.isnan().any(1), false)


def test_appearance_quality_sets_how_alike_one_person_looks():
    def advantage(quality):
        recording = simulate(5, 10, appearance=quality)
        same = recording.identity[:, None] == recording.identity
        apart = recording.camera[:, None] != recording.camera
        cosine = recording.embedding @ recording.embedding.T
        return cosine[same & apart].mean() - cosine[~same & apart].mean()

    assert abs(advantage(0)) < 0.03 < advantage(0.4) < advantage(0.9)
    assert simulate(5, 2).embedding is None


def test_the_broad_preset_is_broad_and_never_shows_a_person_twice_in_a_picture():
    truths = [simulate_with_truth(seed, 2, "broad") for seed in range(80)]
    cameras = [len(truth.rig) for truth in truths]
    assert min(cameras) == 2
    assert 10 <= max(cameras) <= 16
    assert {bool(truth.recording.rig.has_projection.all()) for truth in truths} == {False, True}
    assert max(truth.conditions.calibration_error for truth in truths) > 1
    for truth in truths:
        rows = truth.recording.table.assign(id=truth.recording.identity.numpy())
        assert not rows.query("id >= 0").duplicated(["frame", "camera", "id"]).any()


def test_many_cameras_spread_over_a_crowd():
    recording = simulate(0, 1, cameras=64, people=1000)
    assert recording.table["camera"].nunique() == 64
    assert 900 < len(recording.identity.unique()) < 1100
    assert 5_000 < len(recording) < 15_000


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"camras": 3}, 'did you mean "cameras"'),
        ({"missed": 1.5}, "missed is 1.5; give a number from 0.0 to 1.0"),
        ({"cameras": 0}, "from 1"),
        ({"cameras": True}, "whole number"),
        ({"zoom": 1e-300}, "zoom"),
        ({"drift": 1e300}, "drift"),
        ({"projection": "yes"}, "true or false"),
        ({"cameras": 2.5}, "whole number"),
        ({"noise": "much"}, "number"),
        ({"area": float("inf")}, "number"),
        ({"noise": -1}, "from 0"),
        ({"preset": "wild"}, "mild"),
        ({"frames": 0}, "frames is 0"),
        ({"frames": 1.5}, "whole number"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        simulate(0, **settings)


@pytest.mark.parametrize("seed", [-1, 1.5, None, "a"])
def test_a_bad_seed_is_named(seed):
    with pytest.raises(InputError, match="seed is"):
        simulate(seed)
    with pytest.raises(InputError, match="seed is"):
        spoil(simulate(0, 1), seed)


def test_numpy_s_numbers_count_as_plain_ones():
    plain = spoil(simulate(1, 2, cameras=3, missed=0.5), 3)
    one, two, three = np.arange(1, 4)
    other = spoil(simulate(one, two, cameras=three, missed=np.float32(0.5)), three)
    pd.testing.assert_frame_equal(plain.table, other.table)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--seed -1", "--seed is -1"),
        ("--cameras 256 --frames 1000000", "--frames is 1000000"),
        ("--cameras 128 --people 1000 --frames 1", "limit is 15,000"),
    ],
)
def test_the_command_writes_no_rig_that_could_not_be_used(sgccca, tmp_path, words, message):
    status, _, error = sgccca("simulate", "-o", tmp_path / "rig", *words.split())
    assert (status, message in error) == (2, True)
    assert not (tmp_path / "rig").exists()


@pytest.mark.parametrize("settings", [{"dropped": 10}, {"jitter": -1}, {"jitter": np.nan}], ids=str)
def test_spoiling_takes_only_shares(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        spoil(simulate(0, 1), **settings)


def test_spoiling_drops_a_tenth_and_jitters_by_three_percent():
    clean = simulate(6, 300)
    clean.table["row"] = np.arange(len(clean))
    spoilt = spoil(clean)
    before = clean.take(spoilt.table["row"])
    assert len(spoilt) / len(clean) == pytest.approx(0.9, abs=0.02)
    assert torch.equal(spoilt.identity, before.identity)
    for name in "xywh":
        error = (spoilt.table[name] - before.table[name]) / before.table["h"]
        assert error.std() == pytest.approx(0.03, rel=0.1)
    pd.testing.assert_frame_equal(spoilt.table, spoil(clean).table)
