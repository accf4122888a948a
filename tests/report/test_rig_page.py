import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from sgccca.io.own_rig import read_rig_config, write_rig_config
from sgccca.io.own_rig.writer import write_rig
from sgccca.report.viewer import view
from sgccca.simulate import simulate

MARKUP = "</script><b>a&b"


@pytest.fixture
def rig(tmp_path):
    recording = simulate(0, 30, cameras=3)
    names = (MARKUP, "01", "no")
    write_rig(replace(recording, rig=replace(recording.rig, names=names)), tmp_path / "rig")
    return tmp_path / "rig"


def drawn(page):
    return json.loads(re.search(r"const views = (.*);", page.read_text())[1])[0]


@pytest.fixture
def report(sgccca, rig, tmp_path):
    """What the page holds for a table of predictions."""

    def run(table, *more):
        table.to_csv(tmp_path / "p.csv", index=False)
        status, _, error = sgccca(
            "report", rig, tmp_path / "p.csv", "-o", tmp_path / "p.html", *more
        )
        assert status == 0, error
        return drawn(tmp_path / "p.html")

    return run


@pytest.fixture
def rows(rig):
    return pd.read_csv(rig / "detections.csv", dtype={"camera": str})


def test_a_long_recording_is_sampled_with_its_pictures(
    sgccca, rig, tmp_path, page_in_browser, monkeypatch
):
    monkeypatch.setattr(view, "_MOST_PICTURES", 8)
    config = read_rig_config(rig)
    (tmp_path / "images").mkdir()
    for frame in range(30):
        size = tuple(map(int, config.cameras[1].size))
        Image.new("L", size, 8 * frame).save(tmp_path / "images" / f"{frame}.jpg")
    write_rig_config(replace(config, images={"01": tmp_path / "images"}), tmp_path / "filmed")
    summary = json.loads(
        sgccca("report", tmp_path / "filmed", "-o", tmp_path / "p.html", "--json")[1]
    )
    assert summary["frames_shown"] <= 8

    page = page_in_browser(tmp_path / "p.html")
    assert (
        f"{summary['frames_shown']} of the 30 frames"
        in page.locator("#viewer-sampled").text_content()
    )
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
    stretch = drawn(tmp_path / "p.html")
    assert [frame["frame"] for frame in stretch["frames"]] == list(range(4, 24))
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
    (frame,) = drawn(tmp_path / "page.html")["frames"]
    assert len(frame["people"]) == len(rows) - 1
    assert [person[4] for person in frame["people"][:3]] == ["7", "", ""]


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
    sgccca("associate", tmp_path, "-o", tmp_path / "out.csv")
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
        frames = drawn(tmp_path / "page.html")["frames"]
        return sorted([box[1], *box[3:7]] for frame in frames for box in frame["boxes"])

    np.testing.assert_allclose(boxes(tmp_path, tmp_path / "out.csv"), boxes(rig), atol=0.11)


def test_a_stretch_that_cannot_be_shown_is_explained(sgccca, rig, tmp_path, monkeypatch):
    monkeypatch.setattr(view, "_MOST_FRAMES", 2)
    for frames, words in (("50:", "frames 0:30"), (":", "--frames=0:20")):
        status, _, error = sgccca("report", rig, "-o", tmp_path / "p.html", "--frames", frames)
        assert (status, words in error) == (2, True)
    assert not (tmp_path / "p.html").exists()


def test_a_sampled_page_has_the_worst_frame_and_whole_trails(report, rows, monkeypatch):
    monkeypatch.setattr(view, "_MOST_FRAMES", 4)
    shown = report(rows.assign(track=rows["id"].where(rows["frame"] != 13)))
    assert 13 in [frame["frame"] for frame in shown["frames"]]
    assert shown["summary"]["worst_frames"] == [
        {"frame": 13, "wrong_boxes": sum(rows["frame"] == 13)}
    ]
    assert max(len(person["trail"]) for person in shown["people"].values()) == 29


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
    assert (shown["people"], shown["map"]) == ({}, None)
    assert sum(len(frame["boxes"]) for frame in shown["frames"]) == len(rows)


def test_saved_and_fresh_predictions_give_the_same_people_and_rivals(sgccca, rig, tmp_path):
    write_rig(simulate(1, 12, noise=0.08, together=0.8), tmp_path / "hard")
    sgccca(
        "associate", tmp_path / "hard", "-o", tmp_path / "out.csv", "--pairs", tmp_path / "s.csv"
    )
    sgccca("report", tmp_path / "hard", "-o", tmp_path / "fresh.html")
    sgccca("report", tmp_path / "hard", tmp_path / "out.csv", "-o", tmp_path / "saved.html")
    boxes, pairs = pd.read_csv(tmp_path / "out.csv"), pd.read_csv(tmp_path / "s.csv")
    a, b = (boxes["cluster"].to_numpy()[pairs[end]] for end in ("row_a", "row_b"))
    both = pd.concat([pairs.assign(own=a, other=b), pairs.assign(own=b, other=a)])
    best = both.query("own != other").sort_values("score").groupby(["frame", "own"]).last()

    for name in ("fresh.html", "saved.html"):
        checked = 0
        for frame in drawn(tmp_path / name)["frames"]:
            cluster_of = {person[3]: int(person[4]) for person in frame["people"]}
            for _, _, confidence, _, cluster, rival, score in frame["people"]:
                if confidence < 0.8 and score > 0.02:
                    expected = best.loc[frame["frame"], int(cluster)]
                    assert cluster_of[rival] == expected["other"]
                    assert score == pytest.approx(expected["score"], abs=0.011)
                    checked += 1
        assert checked > 10
