"""Overhead and rolled cameras, and the boxes and scores of other detectors."""

import numpy as np
import pytest
import torch
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score

from sgccca.errors import InputError
from sgccca.simulate import simulate, simulate_with_truth
from sgccca.simulate.mistakes import Boxes, best_boxes


def upward(truth):
    """[C, 2] the direction in which verticals rise, in the middle of each picture."""
    zenith = truth.rig.projection[..., 2]
    return zenith[:, :2] - truth.rig.size / 2 * zenith[:, 2:]


@pytest.mark.parametrize("roll", [40, 90])
def test_rolled_cameras_turn_by_the_angle_and_leave_the_others(roll):
    plain, turned = (simulate_with_truth(0, 20, rolled=share, roll=roll) for share in (0, 0.5))
    angles = [torch.view_as_complex(upward(truth).contiguous()) for truth in (plain, turned)]
    degrees = (angles[1] / angles[0]).angle().rad2deg().abs()
    assert sorted(degrees.tolist()) == pytest.approx([0, 0, roll, roll], abs=1e-6)
    table = turned.recording.table
    shape = (table["w"] / table["h"]).groupby(table["camera"]).median().to_numpy()
    assert shape[degrees < 1].max() < 0.5 < 0.7 < shape[degrees > 1].min()


def test_overhead_cameras_look_down():
    forward = simulate_with_truth(0, 1, overhead=0.5).rig.projection[:, 2, :3]
    assert (-forward[:, 2] / forward.norm(dim=1) > 0.9).sum() == 2


def test_a_roll_beyond_a_quarter_turn_is_refused():
    with pytest.raises(InputError, match="roll"):
        simulate(0, 1, roll=120)


def test_cropping_changes_only_boxes_that_overlap_another():
    plain, cut = (simulate(0, 40, fps=0.1, cropped=chance).table for chance in (0, 1))
    assert 0.1 < 1 - cut["w"].isin(plain["w"]).mean() < 0.6
    assert cut["w"].mean() < plain["w"].mean()
    assert simulate(0, 40, people=1, cropped=1).table.equals(simulate(0, 40, people=1).table)


def test_fragments_come_at_their_rate():
    false = simulate(0, 100, fps=0.1, fragments=0.3, missed=0).identity < 0
    assert false.sum() / (~false).sum() == pytest.approx(0.3, abs=0.05)


def test_each_person_gets_the_box_that_fits_best():
    def boxes(person, look, left):
        box = np.array([[x, 0.0, x + 40, 100] for x in left])
        return Boxes(np.zeros(len(left), int), np.array(person), np.array(look), box, box[:, 0])

    people = boxes([0, 1, 2], [0, 1, 2], [0, 100, 200])
    found = boxes([0, -1, -1, -1, -1], [0, 0, 1, -1, -1], [15, 1, 130, 225, 300])
    assert best_boxes(found, people, np.full(4, 999)).person.tolist() == [-1, 0, 1, -1, -1]


def test_scores_follow_their_scale():
    plain, flat, useless = (
        simulate(0, 60, "detector", fps=0.1, cameras=1, **scale)
        for scale in (
            {},
            {"score_gain": 0.2, "score_floor": 0.1},
            {"score_gain": 0, "score_noise": 1},
        )
    )
    assert spearmanr(plain.table["score"], flat.table["score"])[0] > 0.999
    assert flat.table["score"].median() < 0.85 < 0.98 < plain.table["score"].median()
    assert roc_auc_score(useless.identity >= 0, useless.table["score"]) < 0.6


@pytest.mark.parametrize("seed", range(25))
def test_a_varied_rig_has_sound_boxes_and_each_person_once_in_a_picture(seed):
    recording = simulate(seed, 3, "varied", fps=0.1)
    table = recording.table.assign(id=recording.identity.numpy())
    assert np.isfinite(table.to_numpy(float)).all()
    assert (table[["w", "h"]] >= 2).all(axis=None)
    assert not table[table["id"] >= 0].duplicated(["frame", "camera", "id"]).any()
