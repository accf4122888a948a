"""The presets `room` and `sport`: solid people, what hides them, and their colours."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.spatial.distance import pdist
from sklearn.metrics import roc_auc_score

from sgccca import read_rig
from sgccca.errors import InputError
from sgccca.simulate import simulate, simulate_with_truth
from sgccca.simulate.conditions import draw_conditions
from sgccca.simulate.silhouettes import Bodies, visibility
from sgccca.simulate.steering import BODY, TOP_SPEED, steer

EXACT = {"noise": 0, "missed": 0, "occlusion": 0, "merged": 0, "fragments": 0, "clutter": 0}
EXACT |= {"label_noise": 0}


def paths(preset, frames, **overrides):
    """[frames, people, 2], and NaN for those who are away."""
    rng = np.random.default_rng(0)
    frame, identity, position = steer(rng, draw_conditions(rng, preset, overrides), frames)
    dense = np.full((frames, identity.max() + 1, 2), np.nan)
    dense[frame, identity] = position
    return dense


@pytest.mark.parametrize("preset", ["room", "sport"])
def test_people_never_pass_through_each_other(preset):
    dense = paths(preset, 800, fps=40, people=15)
    assert 0.9 * BODY < min(np.nanmin(pdist(points)) for points in dense) < 1.1 * BODY
    assert np.nanmax(np.linalg.norm(np.diff(dense, axis=0), axis=2)) < BODY / 2


def test_players_sprint_and_turn_sharply():
    velocity = np.diff(paths("sport", 120, fps=4), axis=0) * 4
    speed = np.linalg.norm(velocity, axis=2)
    assert 5 < np.nanmax(speed) <= TOP_SPEED
    reversing = (velocity[4:] * velocity[:-4]).sum(2) < 0
    assert (reversing & (speed[4:] > 2) & (speed[:-4] > 2)).sum() > 10  # within a second


def test_people_stand_and_come_back_by_one_door():
    dense = paths("room", 400, stay=30, returning=1, standing=0.3)
    step = np.linalg.norm(dense[8:] - dense[:-8], axis=2)
    assert 0.1 < (step < 0.05).sum() / np.isfinite(step).sum() < 0.7
    here = np.isfinite(dense[..., 0])
    entries = dense[1:][here[1:] & ~here[:-1]]
    assert len(entries) > dense.shape[1] == 14
    assert pdist(entries).max() < 1


def test_a_body_is_hidden_by_all_nearer_ones_together():
    left, right, behind = [-35, 20, 65, 420], [35, 20, 135, 420], [0, 0, 100, 160]
    bodies = Bodies(np.array([0, 0, 0, 1]), np.arange(4), np.array([left, right, behind, behind]))
    hidden, shown = visibility(bodies._replace(box=bodies.box.astype(float)))
    assert hidden[[0, 3]].tolist() == [0, 0]
    by_one = visibility(Bodies(*(column[1:3] for column in bodies)))[0][1]
    assert 0.3 < by_one < hidden[2] - 0.1
    assert shown[2, 1::2] == pytest.approx([0, 70])  # down to the others' shoulders
    assert shown[3] == pytest.approx(behind)


def test_cut_boxes_keep_their_heads_and_score_less():
    whole, cut = (simulate(0, 40, "room", **EXACT, cropped=chance) for chance in (0, 1))
    both = [r.table.assign(id=r.identity.numpy()).query("id >= 0") for r in (whole, cut)]
    rows = both[0].merge(both[1], on=["frame", "camera", "id"])
    short = rows["h_y"] < 0.7 * rows["h_x"]
    assert 0.03 < short.mean() < 0.3
    assert ((rows["y_y"] - rows["y_x"]) / rows["h_x"])[short].median() < 0.01
    assert roc_auc_score(~short, rows["score_y"]) > 0.8


def test_noisy_labels_change_only_identities_and_disown_small_boxes():
    own, marked = (simulate(0, 20, "room", label_noise=noise) for noise in (0, 0.04))
    assert own.table.equals(marked.table)
    lost = ((own.identity >= 0) & (marked.identity < 0)).numpy()
    assert 0.03 < lost.mean() < 0.25
    assert own.table["h"][lost].median() < 0.8 * own.table["h"].median()


def test_paths_hold_everyone_and_agree_with_the_boxes():
    truth = simulate_with_truth(0, 10, "room", missed=0.9)
    seen = truth.recording.identity >= 0
    boxes = truth.recording.table.assign(id=truth.recording.identity.numpy())[seen.numpy()]
    placed = boxes.merge(truth.paths, "left", on=["frame", "id"])[["ground_x", "ground_y"]]
    assert (placed.to_numpy() == truth.position[seen].numpy()).all()
    assert len(truth.paths) > len(boxes.drop_duplicates(["frame", "id"]))


def alike(recording):
    """The cosines of all pairs of true boxes, and whose they are."""
    true = recording.take(recording.identity >= 0)
    first, second = torch.triu_indices(len(true), len(true), 1)
    cosine = (true.embedding @ true.embedding.T)[first, second]
    return cosine, true.identity[first], true.identity[second]


def test_colours_tell_teams_apart_but_hardly_their_members():
    cosine, a, b = alike(simulate(0, 10, "sport", fps=1))
    mates = a % 2 == b % 2
    assert roc_auc_score(mates, cosine) > 0.9
    assert roc_auc_score((a == b)[mates], cosine[mates]) < 0.7


def test_colours_suffer_from_crowding_and_from_casts():
    def worth(**overrides):
        cosine, a, b = alike(simulate(0, 10, "room", fps=1, **overrides))
        return roc_auc_score(a == b, cosine)

    assert worth(area=200) > worth() + 0.03 > worth(cast=0.3) + 0.06


def test_the_command_writes_a_room_with_its_features_and_true_paths(sgccca, tmp_path):
    assert sgccca("simulate", "-o", tmp_path, "--preset", "room", "--frames", 5)[0] == 0
    truth, written = simulate_with_truth(0, 5, "room"), read_rig(tmp_path)
    assert torch.equal(written.embedding, truth.recording.embedding)
    np.testing.assert_allclose(pd.read_csv(tmp_path / "truth.csv"), truth.paths, atol=1e-3)


def test_two_kinds_of_features_are_refused():
    with pytest.raises(InputError, match="colours=False"):
        simulate(0, 1, "room", appearance=0.5)


@pytest.mark.parametrize("seed", range(4))
def test_an_empty_room_and_a_single_camera_are_no_fault(seed):
    recording = simulate(seed, 6, "room", people=1, cameras=1, stay=0.5, zoom=5)
    assert recording.embedding.shape == (len(recording), 128)
