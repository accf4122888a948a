"""Training on a rig that nobody has labelled."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from examples.transformer import SceneTransformer
from sgccca import TrackingMethod, Tracks, load_method, to_batch
from sgccca.core.scenes import labelled_batches
from sgccca.datamodules import in_time_order
from sgccca.experiment.pseudo_labels import pseudo_identities, with_pseudo_labels
from sgccca.io.own_rig.writer import write_rig
from sgccca.methods.scorer import summed_ari
from sgccca.ops.graphs import cross_camera_pairs, same_person
from sgccca.simulate import simulate
from sgccca.tracking.building import chosen_tracker
from tests.runs import QUICK, metrics_of


@pytest.fixture(scope="module")
def recording():
    return simulate(1, 60, people=4, appearance=0.8)


@pytest.fixture(scope="module")
def rig(recording, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unlabelled")
    write_rig(replace(recording, identity=None), folder, with_appearance=True)
    return ["setup=rig", f"data.rig={folder}", *QUICK]


def ari(method, recording):
    ((batch, identity),) = labelled_batches([recording])
    return summed_ari(batch, method(method.connect(batch)).cluster, identity) / batch.num_scenes


@pytest.mark.parametrize("name", ["self_mva", "mvmhat"])
def test_a_self_supervised_method_trains_on_all_frames(sgccca, recording, rig, tmp_path, name):
    words = [*rig, f"method={name}", "trainer.max_epochs=3", f"output_dir={tmp_path}"]
    status, said, _ = sgccca("train", *words)
    assert (status, "no labels to test on" in said) == (0, True)
    report = metrics_of(tmp_path)
    assert (report["run"]["frames"], report["test"]) == ({"train": 60, "val": 0, "test": 0}, {})
    method = load_method(tmp_path / "best.ckpt")
    without_labels = ari(method, recording)
    method.tune((method.connect(batch), ids) for batch, ids in labelled_batches([recording]))
    assert without_labels > max(0.4, ari(method, recording) - 0.1)
    assert "nothing is left to train" in sgccca("train", *words)[2]


def test_what_needs_labels_says_what_to_do(sgccca, rig, tmp_path):
    words = [*rig, f"output_dir={tmp_path}"]
    assert "data.labels=pseudo" in sgccca("train", *words, "method=gnn_cca")[2]
    assert "no identities to score against" in sgccca("evaluate", *words, "method=distance")[2]


def test_runs_without_a_test_give_no_empty_table_and_no_false_reason(sgccca, rig, tmp_path):
    words = [*rig, "method=raylink", "data.labels=pseudo", "tracker=kalman", "trainer.max_epochs=1"]
    summary = sgccca("train", "-m", *words, f"output_dir={tmp_path}")[1].split("## Validation")[1]
    assert ("## Test" in summary, "no labels to test on" in summary) == (False, True)
    assert sgccca("table", tmp_path, "--split", "val")[0] == 0
    for command in (["table"], ["plot", "-o", tmp_path / "figures"], ["compare", tmp_path]):
        status, _, errors = sgccca(*command, tmp_path)
        assert (status, "labels to test on" in errors) == (2, True)
    status, _, errors = sgccca(
        "train", *words, "perturb.jitter=0.1", f"output_dir={tmp_path / 'b'}"
    )
    assert (status, "leave perturb out" in errors) == (2, True)


def test_pseudo_labels_are_mostly_right_and_owe_nothing_to_the_true_ones(recording):
    found = pseudo_identities(recording, chosen_tracker(), 0.5)
    bare = replace(recording, identity=None)
    assert torch.equal(found, pseudo_identities(bare, chosen_tracker(), 0.5))
    batch = to_batch(recording)
    pairs = cross_camera_pairs(batch, found[batch.row] >= -1)
    said, true = (same_person(ids[batch.row], pairs) for ids in (found, recording.identity))
    assert (found >= -1).float().mean() > 0.6
    assert (said & true).sum() > 0.97 * (said | true).sum()


class Blind(TrackingMethod):
    """It repeats the method's groups, but is sure that camera 0's boxes are nobody's."""

    name = "blind"

    def start(self, online):
        pass

    def update(self, instants):
        group, lost = instants.association.cluster.numpy(), instants.batch.camera.numpy() == 0
        alone = len(group) + np.arange(len(group))
        return Tracks(np.where(lost, -1, group), np.where(lost, alone, group), np.ones(len(group)))


def test_a_box_that_the_tracker_loses_is_not_taught_as_false():
    scene = simulate(1, 60, people=4, missed=0, false=0.3)
    found, lost = pseudo_identities(scene, Blind(), 0.8), scene.camera == 0
    assert (found[lost & (scene.identity >= 0)] < -1).float().mean() > 0.95
    assert (found[lost & (scene.identity == -1)] == -1).float().mean() > 0.7
    assert (found[~lost] >= 0).all()


def test_the_runs_tracker_makes_the_pseudo_labels_and_tables_say_so(sgccca, recording, tmp_path):
    write_rig(recording, tmp_path / "rig")
    data = [*QUICK, "setup=rig", f"data.rig={tmp_path / 'rig'}"]
    words = [*data, "method=raylink", "data.labels=pseudo", "trainer.max_epochs=1"]
    for name, tracker in {"a": "kalman", "b": f"{__name__}:Blind"}.items():
        assert (
            sgccca("train", *words, f"tracker={tracker}", f"output_dir={tmp_path / name}")[0] == 0
        )
    assert metrics_of(tmp_path / "a")["inputs"] != metrics_of(tmp_path / "b")["inputs"]
    assert "data.labels=pseudo tracker=blind" in sgccca("table", tmp_path)[1]
    sgccca("evaluate", *data, f"checkpoint={tmp_path}/a/best.ckpt", f"output_dir={tmp_path / 'c'}")
    assert "raylink checkpoint.labels=pseudo" in sgccca("table", tmp_path / "c")[1]


def test_any_method_trains_on_pseudo_labels(sgccca, recording, rig, tmp_path):
    words = [*rig, "method=examples.transformer:SceneTransformer", "data.labels=pseudo"]
    assert sgccca("train", *words, "trainer.max_epochs=2", f"output_dir={tmp_path}")[0] == 0
    assert metrics_of(tmp_path)["run"]["frames"] == {"train": 54, "val": 6, "test": 0}
    assert ari(load_method(tmp_path / "best.ckpt", method=SceneTransformer), recording) > 0.85


def test_the_test_split_keeps_its_true_labels(recording):
    splits = in_time_order({"rig": recording}, 2, 1, 1)
    pseudo, _ = with_pseudo_labels(splits, splits, chosen_tracker("kalman"), None)
    assert pseudo.test == splits.test
    assert not torch.equal(pseudo.val[0].identity, splits.val[0].identity)
