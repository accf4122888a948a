"""Boxes where nobody was labelled are in the input, and in neither the loss nor the score."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.metrics import adjusted_rand_score, average_precision_score
from torch.nn.functional import binary_cross_entropy_with_logits

from sgccca import to_batch
from sgccca.io.runs import ANSWERS_FILE, Run
from sgccca.methods import method_class
from sgccca.ops.graphs import link_loss, link_targets
from sgccca.report.run_answers import read_answers
from sgccca.simulate import simulate
from tests.runs import QUICK, metrics_of


def partly_labelled():
    recording = simulate(3, frames=12, noise=0.08)
    hidden = torch.from_numpy(recording.table["x"].to_numpy() % 10 < 3)
    return replace(recording, identity=recording.identity.where(~hidden, -1 - hidden.cumsum(0)))


def with_every_other_frame_labelled():
    recording = simulate(3, frames=24, noise=0.08)
    hidden = torch.from_numpy(recording.table["frame"].to_numpy() % 2 == 1)
    return replace(recording, identity=recording.identity.where(~hidden, -1 - hidden.cumsum(0)))


def only_those_frames():
    return with_every_other_frame_labelled().at_frames(range(0, 24, 2))


def words_for(reader):
    own = f"+setup.recordings.own={{_target_:{__name__}.{reader.__name__}}}"
    split = ["setup.split.train=1", "setup.split.val=1", "setup.split.test=2"]
    return ["setup=mvor", "~setup.recordings.mvor", own, *split, *QUICK]


def test_the_loss_is_the_mean_over_the_labelled_pairs():
    identity, pairs = torch.tensor([4, 4, -1, -2, -3]), torch.tensor([[0, 0, 1, 3], [1, 2, 3, 4]])
    logit = torch.tensor([0.5, -1.0, 9.0, 9.0])
    expected = binary_cross_entropy_with_logits(logit[:2], torch.tensor([1.0, 0.0]))
    torch.testing.assert_close(link_loss(logit, link_targets(identity, pairs)), expected)
    assert link_loss(logit[2:], link_targets(identity, pairs[:, 2:])) == 0


@pytest.mark.parametrize("name", ["sgc", "gnn_cca"])
def test_a_method_learns_nothing_where_nobody_is_labelled(name):
    recording, method = simulate(3, frames=4), method_class(name)()
    examples = method.examples([replace(recording, identity=-2 - torch.arange(len(recording)))])
    assert sum(method.loss(examples.collate(range(len(examples)))).values()) == 0


def test_raylink_does_not_learn_to_doubt_a_group_for_its_unlabelled_box():
    scene, method = simulate(3, frames=1, people=1, missed=0, false=0), method_class("raylink")()
    scene = scene.take(scene.identity == scene.identity[0])
    identity = scene.identity.index_fill(0, torch.tensor(0), -2)
    examples = method.examples([replace(scene, identity=identity)])
    assert len(scene) > 2
    assert method.loss(examples.collate([0]))["confidence"] == 0


def test_a_run_scores_the_labelled_boxes_of_an_answer_to_all_boxes(sgccca, tmp_path):
    recording, words = partly_labelled(), words_for(partly_labelled)
    status, _, said = sgccca("evaluate", "method=distance", *words, f"output_dir={tmp_path}")
    assert status == 0
    assert f"{(recording.identity < -1).sum()} of {len(recording)} boxes are unlabelled" in said

    test, method = recording.at_frames(recording.frames[6:]), method_class("distance")()
    batch = to_batch(test)
    answer, identity = method(method.connect(batch)), test.identity[batch.row]
    known = identity >= -1
    person = identity.where(identity >= 0, -1 - torch.arange(len(batch)))
    scenes = [known & (batch.scene == scene) for scene in range(6)]
    ari = np.mean([adjusted_rand_score(person[own], answer.cluster[own]) for own in scenes])
    pairs = known[answer.pairs].all(0)
    ap = average_precision_score(torch.eq(*person[answer.pairs[:, pairs]]), answer.affinity[pairs])
    report = metrics_of(tmp_path)
    assert (report["test"]["ari"], report["test"]["ap"]) == pytest.approx((ari, ap))
    assert report["counts"]["boxes"] == len(read_answers(tmp_path)[0]) == known.sum()

    sgccca(
        "evaluate", "method=distance", *words, f"output_dir={tmp_path}", "callbacks.answers=null"
    )
    assert not (tmp_path / ANSWERS_FILE).exists()


def test_a_frame_without_a_label_does_not_count_as_perfect(sgccca, tmp_path):
    reports = []
    for reader in (with_every_other_frame_labelled, only_those_frames):
        folder = tmp_path / reader.__name__
        words = ["method=distance", *words_for(reader), f"output_dir={folder}"]
        assert sgccca("evaluate", *words)[0] == 0
        reports.append(metrics_of(folder))
    found, expected = reports
    assert expected["test"]["ari"] < 0.9
    for key in ("ari", "v_measure", "scene_accuracy", "acc"):
        assert found["test"][key] == pytest.approx(expected["test"][key])
    blocks = Run.read(tmp_path / with_every_other_frame_labelled.__name__).blocks
    assert blocks.values["ari"] == pytest.approx(expected["test"]["ari"])
