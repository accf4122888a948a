import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from sgccca.geometry.projective import camera_centre, transform
from sgccca.io.own_rig import read_rig_config, write_rig_config
from sgccca.io.own_rig.writer import write_rig
from sgccca.report import rig_page
from sgccca.report.rig_map import ground_map
from sgccca.simulate import simulate, simulate_with_truth

MARKUP = "</script><b>a&b"


@pytest.fixture
def rig(tmp_path):
    recording = simulate(0, 30, cameras=3)
    names = (MARKUP, "01", "no")
    write_rig(replace(recording, rig=replace(recording.rig, names=names)), tmp_path / "rig")
    return tmp_path / "rig"


def drawn_frames(page):
    return json.loads(re.search(r"const data = (.*);", page.read_text())[1])["frames"]


def test_shows_saved_predictions_frame_by_frame(sgccca, rig, tmp_path, page_in_browser):
    sgccca("associate", rig, "-o", tmp_path / "out.csv")
    assert sgccca("report", rig, tmp_path / "out.csv", "-o", tmp_path / "page.html")[0] == 0
    saved = pd.read_csv(tmp_path / "out.csv")
    page = page_in_browser(tmp_path / "page.html")
    assert page.locator("figcaption").all_text_contents() == [MARKUP, "01", "no"]
    assert page.locator("#sampled, b").count() == 0

    page.locator("#slider").fill("17")
    rows = saved[saved["frame"] == 17]
    drawn = page.locator("#cameras .person").evaluate_all(
        "all => all.map(g => [g.querySelector('text').textContent, g.style.color])"
    )
    assert sorted(int(cluster) for cluster, _ in drawn) == sorted(rows["cluster"])
    people = rows["cluster"].nunique()
    assert len(set(map(tuple, drawn))) == len({colour for _, colour in drawn}) == people
    assert page.locator("#map circle").count() == people

    page.locator("#doubtful button").first.click()
    worst = saved.groupby("frame")["confidence"].mean().idxmin()
    assert page.locator("#status").text_content().startswith(f"Frame {worst} ")


def test_a_long_recording_is_sampled_with_its_pictures(
    sgccca, rig, tmp_path, page_in_browser, monkeypatch
):
    monkeypatch.setattr(rig_page, "_MOST_PICTURES", 8)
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
    assert f"{summary['frames_shown']} of the 30 frames" in page.locator("#sampled").text_content()
    page.locator("#doubtful button").first.click()
    grey = page.locator("image[href]").evaluate(
        """async (shape) => {
          await shape.decode();
          const canvas = new OffscreenCanvas(1, 1).getContext("2d");
          canvas.drawImage(shape, 0, 0);
          return canvas.getImageData(0, 0, 1, 1).data[0];
        }"""
    )
    assert grey == pytest.approx(8 * summary["least_confident"][0]["frame"], abs=3)


def test_the_map_has_the_true_places_and_fields_of_view():
    truth = simulate_with_truth(0, 30)
    drawn = ground_map(truth.rig, truth.position.numpy())["cameras"]
    places = camera_centre(truth.rig.projection)[:, :2]
    np.testing.assert_allclose([camera["place"] for camera in drawn], places, atol=0.01)
    for camera, homography, size in zip(drawn, truth.rig.homography, truth.rig.size, strict=True):
        corners = transform(homography.inverse(), torch.tensor(camera["view"]))[0] / size
        assert (corners - 0.5).abs().max() == pytest.approx(0.5, abs=0.01)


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
    (frame,) = drawn_frames(tmp_path / "page.html")
    assert len(frame["people"]) == len(rows) - 1
    assert [frame["people"][box[0]][0] for box in frame["boxes"][:4]] == ["7", "7", "-1", "-2"]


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
def test_saved_and_fresh_predictions_agree_for_mot_files(sgccca, rig, tmp_path, offset):
    config, table = read_rig_config(rig), pd.read_csv(rig / "detections.csv", dtype=str)
    files = {}
    for index, (name, rows) in enumerate(table.groupby("camera")):
        files[name] = tmp_path / f"{index}.txt"
        rows = rows.assign(frame=rows["frame"].astype(int) + 1 + offset, id=-1)
        rows[["frame", "id", *"xywh"]].to_csv(files[name], header=False, index=False)
    cameras = tuple(replace(camera, frame_offset=offset) for camera in config.cameras)
    write_rig_config(replace(config, cameras=cameras, table=None, mot_files=files), tmp_path)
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
    files = {"table": tmp_path / "corners.csv", "mot_files": {"no": tmp_path / "no.txt"}}
    write_rig_config(replace(read_rig_config(rig), **files), tmp_path)
    sgccca("associate", tmp_path, "-o", tmp_path / "out.csv")

    def boxes(*paths):
        assert sgccca("report", *paths, "-o", tmp_path / "page.html")[0] == 0
        frames = drawn_frames(tmp_path / "page.html")
        return sorted(box[1:] for frame in frames for box in frame["boxes"])

    np.testing.assert_allclose(boxes(tmp_path, tmp_path / "out.csv"), boxes(rig), atol=0.11)
