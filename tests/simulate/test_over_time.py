"""Errors that last, people who come back, and a real detector's mistakes."""

import hashlib
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from sgccca.errors import InputError
from sgccca.metrics.tracking import split_after_absence
from sgccca.simulate import simulate, spoil


def digest(recording):
    """To three decimals, since the last bits of a sine depend on the processor."""
    parts = recording.table, recording.identity, recording.embedding, recording.rig.homography
    rounded = [np.asarray(part, float).round(3) + 0.0 for part in parts if part is not None]
    return hashlib.sha256(b"".join(part.tobytes() for part in rounded)).hexdigest()[:12]


def test_the_recordings_of_version_0_1_stay_as_they_are():
    broad = [simulate(s, 20, "broad", appearance=0.5 if s % 2 else None) for s in range(6)]
    assert " ".join(map(digest, broad)) == (
        "725bf740ec64 92f7a5ab560e 50e6d3f79383 b1d663fa4f1b 69fe9064bf68 af14a2246a2b"
    )
    mild = simulate(0, 100, stay=5)
    assert (digest(mild), digest(spoil(mild, 3))) == ("ebe5339dce94", "24322481ebc0")


def rows(recording):
    return recording.table.assign(id=recording.identity.numpy())


def errors(clean, noisy):
    """By camera, person and frame: whether the box is missed, and how far its top has moved."""
    clean, noisy = (rows(one).set_index(["camera", "id", "frame"]) for one in (clean, noisy))
    moved = ((noisy["y"] - clean["y"]) / clean["h"]).reindex(clean.index).sort_index()
    return pd.DataFrame({"missed": 1.0 * moved.isna(), "moved": moved})


def autocorrelation(values, lag):
    return values.corr(values.groupby(["camera", "id"]).shift(lag))


@pytest.fixture(scope="module")
def clean():
    return simulate(0, 600, noise=0, missed=0, border="whole")


@pytest.mark.parametrize("lasting", [0, 0.7])
def test_spoil_s_errors_keep_their_size_and_last_as_asked(clean, lasting):
    shuffled = clean.take(np.random.default_rng(0).permutation(len(clean)))
    found = errors(clean, spoil(shuffled, lasting=lasting))
    assert found["missed"].mean() == pytest.approx(0.1, abs=0.02)
    assert found["moved"].std() == pytest.approx(0.03, rel=0.06)
    for lag in (1, 10):
        assert autocorrelation(found["moved"], lag) == pytest.approx(lasting * 0.9**lag, abs=0.05)
    assert autocorrelation(found["missed"], 1) == pytest.approx(lasting / 2, abs=0.07)
    by_camera = found["moved"].unstack("camera")
    assert abs(by_camera[0].corr(by_camera[1])) < 0.15


def test_lasting_errors_need_identities(clean):
    with pytest.raises(InputError, match="no identities"):
        spoil(replace(clean, identity=None), lasting=0.5)


def test_the_simulator_s_errors_last_too(clean):
    noisy = simulate(0, 600, missed=0.1, border="whole", lasting=0.7, correlation=0.8)
    found = errors(clean, noisy)
    found["moved"] -= found.groupby("camera")["moved"].transform("mean")  # each camera's bias
    assert found["missed"].mean() == pytest.approx(0.1, abs=0.02)
    assert autocorrelation(found["moved"], 1) == pytest.approx(0.7 * 0.8, abs=0.08)
    assert autocorrelation(found["missed"], 1) > 0.2


def test_people_come_back_with_their_identity_and_appearance():
    made = [simulate(0, 500, stay=25, appearance=1, returning=share) for share in (0, 0.5, 1)]
    people = [len(one.identity.unique()) for one in made]
    assert people[0] > people[1] > people[2] == 8
    table = rows(made[2])
    assert not table.duplicated(["frame", "camera", "id"]).any()
    assert split_after_absence(table["id"].to_numpy(), made[2].fields()["time"]).max() > 20
    assert len(made[2].embedding.unique(dim=0)) == 8


def test_scores_change_no_box_and_are_lower_for_false_ones():
    plain, scored = (simulate(1, 100, false=0.2, scores=scores) for scores in (False, True))
    pd.testing.assert_frame_equal(plain.table, scored.table.drop(columns="score"))
    table = rows(scored)
    true, false = (table["score"][(table["id"] >= 0) == real] for real in (True, False))
    assert true.median() > 0.99 > 0.8 > false.median() > false.min() >= 0.3
    assert true.quantile(0.02) < false.quantile(0.98)


def beside_their_people(recording):
    """Each false box, with the true box of its picture that has the same appearance."""
    look = recording.embedding.unique(dim=0, return_inverse=True)[1]
    table = rows(recording).assign(look=look.numpy())
    false, true = table[table["id"] < 0], table[table["id"] >= 0]
    return false.merge(true, on=["frame", "camera", "look"], suffixes=("", "_true")), len(true)


@pytest.mark.parametrize(("kind", "low", "high"), [("doubled", 0.9, 1.1), ("parts", 0.3, 0.55)])
def test_doubled_and_part_boxes_lie_on_their_person(kind, low, high):
    pairs, true = beside_their_people(simulate(0, 100, missed=0, appearance=1, **{kind: 0.2}))
    assert len(pairs) / true == pytest.approx(0.2, abs=0.04)
    assert low < (pairs["h"] / pairs["h_true"]).median() < high
    assert (abs(pairs["y"] - pairs["y_true"]) < 0.2 * pairs["h_true"]).all()


def test_a_merged_box_takes_the_place_of_two():
    plain, merged = (simulate(0, 100, merged=chance).table for chance in (0, 1))
    both = plain.merge(merged, how="outer", indicator=True)
    gone, new = (both[both["_merge"] == side] for side in ("left_only", "right_only"))
    assert len(plain) - len(merged) >= len(new) > len(gone) / 3 > 20
    assert new["w"].mean() > 1.2 * gone["w"].mean()


def test_clutter_stays_in_one_place():
    recording = simulate(0, 300, clutter=1, appearance=1, border="whole")
    look = recording.embedding.unique(dim=0, return_inverse=True)[1]
    false = recording.table.assign(look=look.numpy())[recording.identity.numpy() < 0]
    assert 0.6 < len(false) / (300 * 4) < 1.1
    things = false.groupby("look")
    assert things.size().max() > 50
    assert (things["camera"].nunique() == 1).all()
    assert (things["x"].std() / things["w"].mean()).median() < 0.06


@pytest.mark.parametrize("settings", [{}, {"people": 1, "stay": 0.1}, {"missed": 1}, {"zoom": 1e3}])
def test_the_detector_preset_shows_nobody_twice(settings):
    recording = simulate(2, 30, "detector", returning=0.5, appearance=0.5, **settings)
    table = rows(recording)
    assert not table[table["id"] >= 0].duplicated(["frame", "camera", "id"]).any()
    assert table["score"].between(0.3, 1).all()
    assert torch.equal(recording.box, simulate(2, 30, "detector", returning=0.5, **settings).box)
