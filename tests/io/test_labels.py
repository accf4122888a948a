"""A frame without any id is not labelled, which is not the same as showing nobody."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from sgccca import InputError, read_rig
from sgccca.core.recording import only_labelled
from sgccca.datamodules import SceneDataModule, in_time_order
from sgccca.io.own_rig.writer import write_rig
from sgccca.methods import method_class
from sgccca.metrics.tracking import split_after_absence
from sgccca.simulate import simulate
from tests.runs import QUICK, metrics_of


def rig_with(folder, change, frames=100):
    write_rig(simulate(1, frames, people=5, false=0.1), folder)
    table = pd.read_csv(folder / "detections.csv", dtype={"id": object})
    change(table).to_csv(folder / "detections.csv", index=False)
    return folder


def every_fifth(table, otherwise=None):
    return table.assign(id=table["id"].where(table["frame"] % 5 == 0, otherwise))


def only_those(table):
    return table[table["frame"] % 5 == 0]


@pytest.mark.parametrize("otherwise", [None, "-1", "NaN"])
def test_a_frame_without_an_id_is_not_labelled(tmp_path, otherwise):
    recording = read_rig(rig_with(tmp_path, lambda table: every_fifth(table, otherwise), 20))
    labelled = recording.table["frame"].to_numpy() % 5 == 0
    assert torch.equal(
        recording.identity[labelled], simulate(1, 20, people=5, false=0.1).identity[labelled]
    )
    assert (recording.identity[labelled] == -1).any()
    assert (recording.identity[~labelled] < -1).all()


def test_false_and_unlabelled_boxes_survive_being_written(tmp_path):
    recording = simulate(1, 6)
    frame = torch.tensor(recording.table["frame"].to_numpy())
    identity = recording.identity.where(frame != 2, -1)  # labelled, and nobody is there
    identity = only_labelled(identity, (frame != 4) & (torch.arange(len(frame)) % 7 > 0))
    write_rig(replace(recording, identity=identity), tmp_path)
    assert torch.equal(read_rig(tmp_path).identity, identity)


def test_a_column_labelled_with_other_words(tmp_path):
    with pytest.raises(InputError, match=r"detections.csv:2: labelled is neither 1 nor 0"):
        read_rig(rig_with(tmp_path, lambda table: table.assign(labelled="Kim"), 3))


def test_training_and_testing_use_the_labelled_frames_alone(sgccca, tmp_path):
    reports = []
    for change in (every_fifth, only_those):
        rig, run = rig_with(tmp_path / change.__name__, change), tmp_path / f"{len(reports)}"
        words = ["setup=rig", f"data.rig={rig}", "method=gnn_cca", "trainer.max_epochs=2"]
        assert sgccca("train", *words, *QUICK, f"output_dir={run}")[0] == 0
        reports.append(metrics_of(run))
    assert reports[0]["test"] == pytest.approx(reports[1]["test"], abs=1e-3)
    assert reports[0]["counts"] == reports[1]["counts"]


def test_the_split_shares_out_the_labelled_frames_and_self_supervision_gets_all(tmp_path):
    def early(table):
        return every_fifth(table.assign(id=table["id"].where(table["frame"] < 50)))

    splits = in_time_order({"rig": read_rig(rig_with(tmp_path, early))}, 6, 2, 2)
    assert [len(part[0].labelled_frames) for part in vars(splits).values()] == [6, 2, 2]
    assert sum(splits.frame_counts().values()) == 100
    method = method_class("self_mva")(cameras=splits.train[0].rig.names)
    data = SceneDataModule(splits, method)
    data.setup("fit")
    assert len(data.train_dataloader()) == len(splits.train[0].frames) == 30


def test_score_and_the_page_pass_over_unlabelled_frames(sgccca, tmp_path):
    rig, tracks = rig_with(tmp_path / "rig", every_fifth, 40), tmp_path / "tracks.csv"
    pairs, people = tmp_path / "pairs.csv", tmp_path / "people.csv"
    assert sgccca("track", rig, "-o", tracks)[0] == 0
    assert sgccca("associate", rig, "-o", people, "--pairs", pairs)[0] == 0

    def result(*words):
        status, said, _ = sgccca(*words, "--json")
        assert status == 0
        return json.loads(said)

    for file in (tracks, pairs, people):
        only_those(pd.read_csv(file)).to_csv(part := tmp_path / "part.csv", index=False)
        assert result("score", file) == result("score", part)
    listed = result("score", pairs, "--detections", rig / "detections.csv")
    assert listed["acc"] == result("score", pairs)["acc"]
    assert result("score", tracks, "--new-after", 0.5, "--fps", 5)["counts"]["people"] < 10
    for predictions in ([], [tracks]):
        page = result("report", rig, *predictions, "-o", tmp_path / "page.html")
        assert page["frames_labelled"] == 8
        assert all(entry["frame"] % 5 == 0 for entry in page["worst_frames"])


def test_nobody_is_away_only_because_nobody_was_labelled():
    frame, identity = np.array([0, 1, 2, 3, 4, 5, 6, 9]), np.array([7, -2, 7, -3, -1, -4, 7, 7])
    visits = split_after_absence(identity, frame * 1.0, 1.5, frame)
    assert visits[identity == 7].tolist() == [0, 0, 1, 2]
