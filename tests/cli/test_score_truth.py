"""Tracks and boxes against a separate truth: `score --truth`, `label` and `export`."""

import json

import numpy as np
import pandas as pd
import pytest
import torch

from sgccca import read_rig
from sgccca.experiment.public_sets import public_sets, read_public_set
from sgccca.io.own_rig.writer import write_rig
from sgccca.metrics.bootstrap import Blocks
from sgccca.metrics.tracking import count_labelled_boxes
from sgccca.simulate import simulate
from tests.metrics.test_tracking import DATASET, oracle

BOX, KEYS = [*"xywh"], ("idf1", "hota", "deta", "assa", "mota", "id_switches")


@pytest.fixture(scope="module")
def truth():
    recording = simulate(2, 36, people=6, false=0, missed=0)
    table = recording.table[["frame", "camera", *BOX]].assign(id=recording.identity.numpy())
    return table.assign(camera="c" + table["camera"].astype(str)).round(2)


def tracked(truth, seed=0, switch=18):
    """Loose boxes, some missed and some far off, with the tracks broken in the middle."""
    rng = np.random.default_rng(seed)
    rows = truth.sample(frac=0.9, random_state=seed)
    rows[["x", "y"]] += rng.normal(0, 0.12, (len(rows), 2)) * rows[["w"]].to_numpy()
    broken = rows["frame"] >= switch
    return rows.assign(track=rows["id"] + 100 * broken).drop(columns="id")


def trackeval(tracks, truth):
    def steps(rows):
        return (10 * rows["frame"] + rows["camera"].str[1].astype(int)).to_numpy()

    def iou(a, b):
        true, own = truth[BOX].to_numpy()[a], tracks[BOX].to_numpy()[b]
        return DATASET._calculate_box_ious(true, own, box_format="xywh")

    return oracle(
        (steps(truth), truth["id"].to_numpy(), steps(tracks), tracks["track"].to_numpy(), iou)
    )


@pytest.fixture
def run(sgccca, tmp_path):
    def run(command, table, truth, *words):
        for name, rows in (("found.csv", table), ("true.csv", truth)):
            rows.to_csv(tmp_path / name, index=False)
        status, said, _ = sgccca(
            command, tmp_path / "found.csv", "--truth", tmp_path / "true.csv", *words, "--json"
        )
        found = json.loads(said)
        assert status == 2 * ("error" in found)
        return found

    return run


def family(result):
    return {key: result[key] for key in KEYS}


def test_boxes_score_as_in_trackeval(run, truth):
    tracks = tracked(truth)
    found = run("score", tracks, truth[truth["frame"] != 7])  # where nobody is
    assert family(found) == trackeval(tracks, truth[truth["frame"] != 7])
    assert all(low < found[key] < high for key, (low, high) in found["intervals"].items())
    assert set(found["intervals"]) == set(KEYS)

    corners = truth.assign(x2=truth["x"] + truth["w"], y2=truth["y"] + truth["h"])
    corners = corners.drop(columns=["w", "h"]).rename(columns={"x": "x1", "y": "y1"})
    respelt = corners.assign(camera=corners["camera"].str.upper())[::-1]
    by_time = [
        rows.assign(time=rows["frame"] / 5).drop(columns="frame") for rows in (tracks, respelt)
    ]
    assert family(run("score", *by_time)) == trackeval(tracks, truth)


def test_what_is_not_labelled_is_not_scored(run, truth):
    tracks = tracked(truth)
    fifth = [rows[rows["frame"] % 5 == 0] for rows in (tracks, truth)]
    blanked = truth.assign(id=truth["id"].where(truth["frame"] % 5 == 0))
    for sparse in (fifth[1], blanked):
        assert family(run("score", tracks, sparse)) == trackeval(*fifth)
        split = run("score", tracks, sparse, "--new-after", 0.5, "--fps", 5)
        assert split["counts"]["people"] == fifth[1]["id"].nunique()
    early = [rows[rows["frame"] < 9] for rows in (tracks, truth)]
    assert family(run("score", tracks, early[1], "--skip-absent-frames")) == trackeval(*early)
    perfect = truth.rename(columns={"id": "track"})
    assert run("score", perfect, truth.assign(labelled=truth["id"] % 2))["hota"] == pytest.approx(1)


def test_a_picture_that_was_not_examined_is_not_an_empty_one(run, truth):
    phase = truth["camera"].str[1].astype(int) % 2
    seen = truth[(truth["frame"] - phase) % 3 == 0]
    tracks = tracked(seen).query("frame not in (12, 13)")  # in which everybody was missed
    joined = tracks.assign(held=0, instant=tracks["frame"] // 3 * 3)
    found = run("score", joined, truth.assign(instant=truth["frame"]))
    assert family(found) == trackeval(tracks, seen)
    points = pd.DataFrame({"frame": range(60), "id": 1, "ground_x": 0, "ground_y": 0})
    paths = points.rename(columns={"id": "track"})[:48:6]
    assert run("score", paths, points)["mota"] == pytest.approx(0.8)


def test_files_that_do_not_belong_together(run, truth):
    tracks = tracked(truth)
    from_one = tracks.assign(frame=tracks["frame"] + 1)
    assert "add --shift=-1" in run("score", from_one, truth)["error"]
    assert run("score", from_one, truth, "--shift=-1") == run("score", tracks, truth)
    assert 'camera "door" is not in' in run("score", tracks.replace("c0", "door"), truth)["error"]
    assert "true.csv:3: id" in run("score", tracks, truth.iloc[[0, 0]])["error"]


def test_intervals_cover_the_truth_though_identity_errors_last():
    def counts(seed):
        frame, identity = np.indices((100, 12)).reshape(2, -1)
        breaks = (np.random.default_rng(seed).random((100, 12)) < 0.01).cumsum(0).ravel()
        return count_labelled_boxes(frame, 0 * frame, identity, 12 * breaks + identity)

    trials = [Blocks("", {}, {}, None).with_tracks(counts(seed)) for seed in range(30)]
    mean = np.mean([trial.values["assa"] for trial in trials])
    low, high = np.array([trial.intervals()["assa"] for trial in trials]).T
    assert ((low < mean) & (mean < high)).sum() >= 26
    assert np.median(high - low) < 6 * np.std([trial.values["assa"] for trial in trials])


def test_table_and_compare_read_the_results(run, sgccca, truth, tmp_path):
    folders = [tmp_path / "runs" / name for name in ("broken", "whole")]
    found = [
        run("score", tracked(truth, switch=switch), truth, "-o", folder)
        for switch, folder in zip((18, 99), folders, strict=True)
    ]
    status, said, _ = sgccca("table", tmp_path / "runs")
    assert status == 0
    assert all(word in said for word in ("broken", "whole", "HOTA"))
    status, said, _ = sgccca("compare", *folders, "--json")
    assert status == 0
    differences = json.loads(said)["change"]
    assert differences["assa"]["difference"] == pytest.approx(found[1]["assa"] - found[0]["assa"])
    assert (differences["assa"]["verdict"], differences["deta"]["verdict"]) == ("better", "unclear")
    assert sgccca("report", tmp_path / "runs", "-o", tmp_path / "page.html")[0] == 0

    (folders[0] / "config.yaml").write_text("_target_: sgccca.")
    assert (
        "holds the results of a run"
        in run("score", tracked(truth), truth, "-o", folders[0])["error"]
    )


def test_label_gives_a_table_the_ids_and_keeps_its_cells(run, truth, tmp_path):
    named = truth.assign(id="p" + truth["id"].astype(str))
    boxes = named.assign(x=named["x"] + 1 + 5000 * (named["frame"] == 3), note="a,b")
    counts = run("label", boxes, named[named["frame"] != 4], "-o", tmp_path / "out.csv")
    found = pd.read_csv(tmp_path / "out.csv")
    assert found["note"].eq("a,b").all()
    assert found["input_id"].equals(named["id"])
    assert found["id"].equals(named["id"].where(~named["frame"].isin([3, 4])))
    assert found["labelled"].eq(named["frame"] != 4).all()
    assert (counts["false"], counts["unlabelled"]) == tuple(
        (named["frame"] == n).sum() for n in (3, 4)
    )


def test_label_gives_a_rig_the_ids_of_boxes_or_of_positions(sgccca, tmp_path):
    recording = simulate(2, 12, people=5, false=0, noise=0.01)
    write_rig(recording, true := tmp_path / "true")
    write_rig(recording, found := tmp_path / "found")
    table = pd.read_csv(found / "detections.csv")
    table.drop(columns="id").to_csv(found / "detections.csv", index=False)
    assert sgccca("label", found, "--truth", true, "-o", tmp_path / "a")[0] == 0
    assert torch.equal(read_rig(tmp_path / "a").identity, recording.identity)
    assert sgccca("label", found, "--truth", true, "-o", tmp_path / "a")[0] == 2

    points = tmp_path / "points.csv"
    assert sgccca("associate", true, "-o", points)[0] == 0
    pd.read_csv(points).drop(columns=BOX).to_csv(points, index=False)
    assert sgccca("label", found, "--truth", points, "-o", tmp_path / "b")[0] == 0
    assert (read_rig(tmp_path / "b").identity == recording.identity).float().mean() > 0.97


@pytest.mark.parametrize("name", ["terrace_video", "cmc1"])
def test_an_exported_set_reads_back(real_data, sgccca, tmp_path, name):
    assert sgccca("export", name, "-o", tmp_path, "--root", real_data)[0] == 0
    original, copy = read_public_set(name, real_data), read_rig(tmp_path, labelled=True)
    assert torch.equal(copy.identity, original.identity)
    torch.testing.assert_close(copy.embedding, original.embedding)
    assert (copy.fps, copy.footage.keys()) == (original.fps, original.footage.keys())
    places = [r.rig.to_ground(r.box[:, 2:], r.camera) + r.rig.origin[0] for r in (copy, original)]
    assert (places[0] - places[1]).abs().nanmedian() < 1e-3


def test_every_public_set_has_a_name():
    assert {"laboratory", "wildtrack_detections", "mvor", "terrace_detr", "cmc2"} < {*public_sets()}
