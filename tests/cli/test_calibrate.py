import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from benchmarks.faults import in_another_world
from sgccca.geometry.projective import foot_points
from sgccca.geometry.rig import Rig
from sgccca.io.own_rig import read_rig_config, write_rig_config
from sgccca.io.own_rig.writer import write_rig
from sgccca.simulate import simulate
from tests.runs import QUICK, metrics_of


@pytest.fixture(scope="module")
def recording():
    return simulate(3, 250, cameras=3)


def test_writes_a_rig_that_associate_takes(sgccca, recording, tmp_path):
    table = recording.table
    late = table.assign(frame=table["frame"] + 9 * (table["camera"] == 1))
    write_rig(replace(recording, table=late), tmp_path / "rig", calibrated=False)
    status, _, errors = sgccca("associate", tmp_path / "rig", "-o", tmp_path / "out.csv")
    assert status == 2
    assert "sgccca calibrate" in errors

    status, out, _ = sgccca("calibrate", tmp_path / "rig", "-o", tmp_path / "new", "--json")
    result = json.loads(out)
    assert (status, result["problems"]) == (0, [])
    assert [camera["frame_offset"] for camera in result["cameras"].values()] == [0, 9, 0]
    assert read_rig_config(tmp_path / "new").units_per_metre == 1
    assert sgccca("associate", tmp_path / "new", "-o", tmp_path / "out.csv")[0] == 0
    assert json.loads(sgccca("score", tmp_path / "out.csv", "--json")[1])["ari"] > 0.95


def test_a_calibrated_rig_needs_refine_and_then_stays_as_written(sgccca, recording, tmp_path):
    write_rig(recording, tmp_path / "rig")
    status, _, errors = sgccca("calibrate", tmp_path / "rig", "-o", tmp_path / "new")
    assert status == 2
    assert "--refine" in errors
    status, out, _ = sgccca("calibrate", tmp_path / "rig", "-o", tmp_path / "new", "--refine")
    assert (status, out.count("kept")) == (0, 3)
    old, new = (read_rig_config(tmp_path / name).cameras[0] for name in ("rig", "new"))
    np.testing.assert_array_equal(old.homography, new.homography)
    status, out, _ = sgccca("calibrate", tmp_path / "rig", "-o", tmp_path / "new", "--afresh")
    assert (status, out.count("recovered")) == (0, 3)


def test_kept_and_new_cameras_are_written_on_the_floor_that_was_found(sgccca, tmp_path):
    y_down = np.array([[1, 0, 0, 0], [0, 0, -1, 0], [0, 1, 0, 0], [0, 0, 0, 1.0]])
    given = in_another_world(simulate(3, 200, cameras=3, projection=True), y_down)
    given.rig.projection[2] = given.rig.homography[2] = np.nan
    write_rig(given, tmp_path / "rig")
    status, _, errors = sgccca("calibrate", tmp_path / "rig", "-o", tmp_path / "new")
    assert (status, errors.count("note: ")) == (0, 1)
    status, out, errors = sgccca("check", tmp_path / "new")
    assert (out.splitlines()[-1], errors) == ("No fault found.", "")


def test_offsets_are_in_a_slower_camera_s_own_pictures(sgccca, recording, tmp_path):
    table, own = recording.table, recording.table["camera"] == 1
    slow = replace(
        recording, table=table.assign(frame=table["frame"].mask(own, table["frame"] // 2 + 6))
    )
    write_rig(slow.take(~own | (table["frame"] % 2 == 0)), tmp_path / "rig", calibrated=False)
    config = replace(read_rig_config(tmp_path / "rig"), camera_fps={"c1": recording.fps / 2})
    write_rig_config(config, tmp_path / "slow")
    out = sgccca("calibrate", tmp_path / "slow", "-o", tmp_path / "new", "--json")[1]
    assert [camera["frame_offset"] for camera in json.loads(out)["cameras"].values()] == [0, 6, 0]


def test_points_for_one_camera_anchor_the_others(sgccca, recording, tmp_path):
    write_rig(recording, tmp_path / "rig", calibrated=False)
    feet, camera = foot_points(recording.box), recording.camera
    true = 100 * recording.rig.to_ground(feet, camera).numpy()
    rows = np.flatnonzero(camera == 0)[::60]
    points = pd.DataFrame(np.hstack([feet[rows], true[rows]]), columns=list("uvxy"))
    points.assign(camera="c0").to_csv(tmp_path / "points.csv", index=False)
    words = "calibrate", tmp_path / "rig", "-o", tmp_path / "new", "--json"
    status, out, _ = sgccca(*words, "--points", tmp_path / "points.csv")
    assert (status, len(json.loads(out)["points"])) == (0, len(rows))
    rig = Rig.from_cameras(read_rig_config(tmp_path / "new").cameras)
    assert np.nanmedian(np.linalg.norm(rig.to_ground(feet, camera).numpy() - true, axis=1)) < 20


@pytest.mark.parametrize(("afresh", "unit"), [(False, 100), (True, 100), (False, None)])
def test_a_stated_unit_is_that_of_the_points(sgccca, recording, tmp_path, afresh, unit):
    write_rig(recording, tmp_path / "rig", calibrated=afresh)
    config = replace(read_rig_config(tmp_path / "rig"), units_per_metre=unit)
    write_rig_config(config, tmp_path / "stated")
    feet, camera = foot_points(recording.box)[::40], recording.camera[::40]
    true = 100 * recording.rig.to_ground(feet, camera)
    points = pd.DataFrame(
        np.hstack([feet, true]), columns=["u", "v", "x" if unit else "x (cm)", "y"]
    )
    points.assign(camera=[f"c{k}" for k in camera]).to_csv(tmp_path / "p.csv", index=False)
    words = tmp_path / "stated", "-o", tmp_path / "new", "--points", tmp_path / "p.csv"
    assert sgccca("calibrate", *words, *["--afresh"] * afresh)[0] == 0
    assert read_rig_config(tmp_path / "new").units_per_metre == 100


def test_a_failed_camera_is_written_without_a_calibration(sgccca, recording, tmp_path):
    write_rig(recording.take(recording.table["camera"] < 2), tmp_path / "rig", calibrated=False)
    status, _, errors = sgccca("calibrate", tmp_path / "rig", "-o", tmp_path / "new")
    assert status == 2
    assert 'camera "c2" saw too few people; record' in errors
    cameras = read_rig_config(tmp_path / "new").cameras
    assert [camera.projection is None for camera in cameras] == [False, False, True]


def test_nothing_is_written_if_no_camera_is_recovered(sgccca, recording, tmp_path):
    write_rig(recording.at_frames([0, 1]), tmp_path / "rig", calibrated=False)
    status, out, _ = sgccca("calibrate", tmp_path / "rig", "-o", tmp_path / "new", "--json")
    assert status == 2
    assert "Nothing was written" in json.loads(out)["error"]
    assert not (tmp_path / "new").exists()


def test_an_evaluation_can_recover_the_cameras_itself(sgccca, recording, tmp_path):
    write_rig(recording, tmp_path / "rig", calibrated=False)
    words = "setup=rig", f"data.rig={tmp_path / 'rig'}", "method=raylink", "data.calibration=self"
    status, _, errors = sgccca("evaluate", *words, *QUICK, f"output_dir={tmp_path / 'run'}")
    assert status == 0, errors
    metrics = metrics_of(tmp_path / "run")
    assert metrics["run"]["calibration"] == "self"
    assert metrics["test"]["ari"] > 0.95


@pytest.mark.parametrize(
    "words",
    [
        ("-o", "rig"),
        ("-o", "rig/detections.csv"),
        ("-o", "x" * 300),
        ("-o", "new", "--max-offset", "-1"),
    ],
)
def test_bad_usage_leaves_the_rig_alone(sgccca, recording, tmp_path, monkeypatch, words):
    monkeypatch.chdir(tmp_path)
    write_rig(recording, tmp_path / "rig", calibrated=False)
    before = {path: path.read_bytes() for path in (tmp_path / "rig").iterdir()}
    status, _, errors = sgccca("calibrate", "rig", *words)
    assert (status, errors[:6]) == (2, "error:")
    assert {path: path.read_bytes() for path in (tmp_path / "rig").iterdir()} == before


def test_another_rig_is_never_replaced(sgccca, recording, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("hall", "office"):
        write_rig(recording, tmp_path / name, calibrated=False)
    assert sgccca("calibrate", "office", "-o", "done")[0] == 0
    before = {path: path.read_bytes() for path in tmp_path.glob("*/rig.yaml")}
    assert "exists already" in sgccca("calibrate", "hall", "-o", "office")[2]
    assert "holds the calibration of" in sgccca("calibrate", "hall", "-o", "done")[2]
    boxes = pd.read_csv("office/detections.csv")
    boxes[boxes["camera"] != "c2"].to_csv("office/detections.csv", index=False)
    assert "Nothing was written" in sgccca("calibrate", "office", "-o", "done")[2]
    assert {path: path.read_bytes() for path in tmp_path.glob("*/rig.yaml")} == before
