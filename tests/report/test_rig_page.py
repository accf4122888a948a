import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from sgccca.io.own_rig import read_rig_config, write_rig_config
from sgccca.io.own_rig.writer import write_rig
from sgccca.pipeline import saved
from sgccca.report.viewer import view
from sgccca.simulate import simulate
from tests.report.viewer import frame_of, held_by, text_of

MARKUP = "</script><b>a&b"


@pytest.fixture
def rig(tmp_path):
    recording = simulate(0, 30, cameras=3)
    names = (MARKUP, "01", "no")
    write_rig(replace(recording, rig=replace(recording.rig, names=names)), tmp_path / "rig")
    return tmp_path / "rig"


@pytest.fixture
def report(sgccca, rig, tmp_path):
    """What the page holds for a table of predictions."""

    def run(table, *more):
        table.to_csv(tmp_path / "p.csv", index=False)
        status, _, error = sgccca(
            "report", rig, tmp_path / "p.csv", "-o", tmp_path / "p.html", *more
        )
        assert status == 0, error
        return held_by(tmp_path / "p.html")

    return run


@pytest.fixture
def rows(rig):
    return pd.read_csv(rig / "detections.csv", dtype={"camera": str})


def test_pictures_are_thinned_and_boxes_are_not(
    sgccca, rig, tmp_path, page_in_browser, monkeypatch
):
    monkeypatch.setattr(view, "MOST_PICTURES", 8)
    config = read_rig_config(rig)
    (tmp_path / "images").mkdir()
    for frame in range(30):
        size = tuple(map(int, config.cameras[1].size))
        Image.new("L", size, 8 * frame).save(tmp_path / "images" / f"{frame}.jpg")
    write_rig_config(replace(config, images={"01": tmp_path / "images"}), tmp_path / "filmed")
    summary = json.loads(
        sgccca("report", tmp_path / "filmed", "-o", tmp_path / "p.html", "--json")[1]
    )
    assert summary["frames_shown"] == 30
    assert 4 < (count := summary["frames_with_pictures"]) <= 8

    page = page_in_browser(tmp_path / "p.html")
    assert f"{count} of 30 frames have their pictures" in text_of(page, "thinned")
    pictured = []
    for _ in range(30):
        pictured += [] if page.locator("image[href].stale").count() else [frame_of(page)]
        page.keyboard.press("ArrowRight" if len(pictured) < 2 else "p")
        if len(pictured) == 4:
            break
    assert pictured == held_by(tmp_path / "p.html")["pictured"][:4]
    page.locator("#viewer-least button").first.click()
    grey = page.locator("image[href]").evaluate(
        """async (shape) => {
          await shape.decode();
          const canvas = new OffscreenCanvas(1, 1).getContext("2d");
          canvas.drawImage(shape, 0, 0);
          return canvas.getImageData(0, 0, 1, 1).data[0];
        }"""
    )
    assert grey == pytest.approx(8 * summary["least_confident"][0]["frame"], abs=3)

    words = ["report", tmp_path / "filmed", "-o", tmp_path / "p.html", "--frames", "4:24"]
    assert sgccca(*words)[0] == 0
    stretch = held_by(tmp_path / "p.html")
    assert stretch["instants"]["frame"].tolist() == list(range(4, 24))
    assert len(set(stretch["cameras"][1]["pictures"])) == 20


def test_never_overwrites_the_rig(sgccca, rig):
    before = (rig / "detections.csv").read_bytes()
    assert sgccca("report", rig, "-o", rig / "detections.csv")[0] == 2
    assert (rig / "detections.csv").read_bytes() == before


def test_a_table_without_clusters_is_refused(sgccca, rig, tmp_path):
    status, _, error = sgccca("report", rig, rig / "detections.csv", "-o", tmp_path / "page.html")
    assert (status, "cluster" in error) == (2, True)


@pytest.mark.parametrize("alone", [-1, None])
def test_boxes_without_a_cluster_are_people_of_their_own(sgccca, rig, tmp_path, alone):
    rows = pd.read_csv(rig / "detections.csv", dtype={"camera": str}).query("frame == 0")
    rows.assign(cluster=[7, 7] + [alone] * (len(rows) - 2)).to_csv(tmp_path / "p.csv", index=False)
    assert sgccca("report", rig, tmp_path / "p.csv", "-o", tmp_path / "page.html")[0] == 0
    people = held_by(tmp_path / "page.html")["rows"]
    assert (people["name"].nunique(), sum(people["cluster"] >= 0)) == (len(rows) - 1, 1)


@pytest.mark.parametrize(("column", "value"), [("confidence", 97), ("ground_x", 1e308)])
def test_impossible_predictions_are_refused(sgccca, rig, tmp_path, column, value):
    rows = pd.read_csv(rig / "detections.csv", dtype={"camera": str})
    rows.assign(cluster=0, **{column: value}).to_csv(tmp_path / "p.csv", index=False)
    status, _, error = sgccca("report", rig, tmp_path / "p.csv", "-o", tmp_path / "page.html")
    assert (status, f"p.csv:2: {column}" in error) == (2, True)


def test_a_path_that_is_no_rig_and_no_run_is_explained(sgccca, rig, tmp_path):
    for path, words in ((rig / "detections.csv", "name its rig"), ("x" * 300, "cannot be read")):
        status, _, error = sgccca("report", path, "-o", tmp_path / "page.html")
        assert (status, words in error) == (2, True)


@pytest.mark.parametrize("offset", [0, 2])
def test_saved_and_fresh_predictions_agree_for_box_files(sgccca, rig, tmp_path, offset):
    config, table = read_rig_config(rig), pd.read_csv(rig / "detections.csv", dtype=str)
    files = {}
    for index, (name, rows) in enumerate(table.groupby("camera")):
        files[name] = tmp_path / f"{index}.txt"
        rows = rows.assign(frame=rows["frame"].astype(int) + 1 + offset, id=-1)
        rows[["frame", "id", *"xywh"]].to_csv(files[name], header=False, index=False)
    cameras = tuple(replace(camera, frame_offset=offset) for camera in config.cameras)
    write_rig_config(replace(config, cameras=cameras, table=None, box_files=files), tmp_path)
    sgccca("track", tmp_path, "-o", tmp_path / "out.csv")
    fresh, saved = (
        json.loads(sgccca("report", *paths, "-o", tmp_path / "page.html", "--json")[1])
        for paths in ([rig], [tmp_path, tmp_path / "out.csv"])
    )
    assert saved["least_confident"] == fresh["least_confident"]


def test_shows_a_table_of_corners_beside_a_mot_file(sgccca, rig, tmp_path):
    rows = pd.read_csv(rig / "detections.csv", dtype={"camera": str})
    own, rest = rows[rows["camera"] == "no"], rows[rows["camera"] != "no"]
    own = own.assign(frame=own["frame"] + 1)[["frame", "id", *"xywh"]]
    own.to_csv(tmp_path / "no.txt", header=False, index=False)
    rest = rest.eval("x1 = x \n y1 = y \n x2 = x + w \n y2 = y + h").drop(columns=[*"xywh"])
    rest.to_csv(tmp_path / "corners.csv", index=False)
    files = {"table": tmp_path / "corners.csv", "box_files": {"no": tmp_path / "no.txt"}}
    write_rig_config(replace(read_rig_config(rig), **files), tmp_path)
    sgccca("associate", tmp_path, "-o", tmp_path / "out.csv")

    def boxes(*paths):
        assert sgccca("report", *paths, "-o", tmp_path / "page.html")[0] == 0
        return sorted(
            held_by(tmp_path / "page.html")["boxes"][["camera", *"xywh"]].to_numpy().tolist()
        )

    np.testing.assert_allclose(boxes(tmp_path, tmp_path / "out.csv"), boxes(rig), atol=1)


def test_a_stretch_without_boxes_is_explained(sgccca, rig, tmp_path):
    status, _, error = sgccca("report", rig, "-o", tmp_path / "p.html", "--frames", "50:")
    assert (status, "frames 0:30" in error) == (2, True)
    assert not (tmp_path / "p.html").exists()


def test_windows_and_the_order_of_rows_change_nothing(report, rows, monkeypatch):
    track = rows["id"].where(rows["frame"] != 13) + 50 * (rows["frame"] > 20)
    whole = report(rows.assign(track=track))
    monkeypatch.setattr(saved, "_WINDOW_BOXES", 40)
    parts = report(rows.assign(track=track).sample(frac=1, random_state=0))
    assert len(parts["chunks"]) > 5
    assert parts["summary"] == whole["summary"]
    assert {entry["frame"] for entry in whole["summary"]["worst_frames"][:2]} == {13, 21}
    columns = ["frame", "camera", "x", "y", "name", "error"]
    found = (
        one["boxes"][columns].sort_values(columns, ignore_index=True) for one in (whole, parts)
    )
    pd.testing.assert_frame_equal(*found)
    assert len(whole["boxes"]) == len(rows)


def test_a_rig_is_shown_as_track_tracks_it_also_in_a_stretch(sgccca, rig, tmp_path):
    sgccca("track", rig, "-o", tmp_path / "tracks.csv")
    sgccca("report", rig, "-o", tmp_path / "p.html", "--frames", "20:25")
    tracks = pd.read_csv(tmp_path / "tracks.csv", dtype={"track": str}).query("20 <= frame < 25")
    shown = held_by(tmp_path / "p.html")["boxes"]
    assert (
        shown.value_counts(["frame", "name"]).to_dict()
        == tracks.value_counts(["frame", "track"]).to_dict()
    )


def test_groups_keep_their_boxes_and_take_lasting_numbers_from_the_tracker(report, rows):
    shuffled = (rows["id"] + 7 * rows["frame"]) % 50
    boxes = report(rows.assign(cluster=shuffled))["boxes"]
    assert (boxes.groupby(["frame", "name"])["label"].nunique() == 1).all()
    usual = boxes.groupby("label")["name"].transform(lambda names: names.mode()[0])
    assert (boxes["name"] == usual).mean() > 0.95


def test_instants_too_far_apart_to_track_are_matched_one_by_one(sgccca, rig, tmp_path):
    write_rig_config(replace(read_rig_config(rig), fps=0.01), tmp_path / "slow")
    with pytest.warns(UserWarning, match="matched by itself"):
        assert sgccca("report", tmp_path / "slow", "-o", tmp_path / "p.html")[0] == 0
    assert not held_by(tmp_path / "p.html")["tracked"]


def test_labels_come_from_the_rig_if_the_table_has_none(report, rows):
    merged = rows.assign(cluster=rows["id"].where(rows["frame"] != 9, 0)).drop(columns="id")
    assert [entry["frame"] for entry in report(merged[::-1])["summary"]["worst_frames"]] == [9]
    with pytest.warns(UserWarning, match="shows no errors"):
        assert "worst_frames" not in report(merged.assign(x=merged["x"] + 5))["summary"]


def test_each_cameras_own_numbers_are_neither_labels_nor_tracks(report, rows, rig):
    with (rig / "rig.yaml").open("a") as file:
        file.write("ids: per_camera\n")
    own = rows["id"] + 100 * pd.factorize(rows["camera"])[0]
    with pytest.warns(UserWarning, match="follows cluster"):
        shown = report(rows.assign(cluster=rows["id"], id=own, track=own))
    assert not shown["tracked"]
    assert "worst_frames" not in shown["summary"]


@pytest.mark.parametrize("columns", [("cluster", "confidence"), ("cluster", "track")])
def test_a_table_in_which_every_box_is_left_out_has_no_people(report, rows, columns):
    shown = report(rows.assign(**dict.fromkeys(columns)))
    assert (shown["people"], shown["maps"]) == ({}, [])
    assert len(shown["boxes"]) == len(rows)


def test_the_box_in_question_is_the_one_that_is_in_the_wrong_group(report, rows):
    complete = rows[rows.groupby(["frame", "id"])["id"].transform("size") == 3]
    people = complete.query("frame == 5")["id"].unique()[:2]
    swapped = rows.eval("frame == 5 and camera == 'no' and id in @people")
    track = rows["id"].mask(swapped, sum(people) - rows["id"])
    confidence = np.where(rows.eval("frame == 5 and id in @people"), 0.2, 0.9)
    shown = report(rows.assign(track=track, confidence=confidence))
    doubted = shown["rows"].dropna(subset="camera")
    assert (doubted["camera"].tolist(), doubted["frame"].tolist()) == ([2, 2], [5, 5])
    assert doubted["rival"].tolist() == doubted["person"].tolist()[::-1]
    assert (doubted["support"] < doubted["rival_score"]).all()
