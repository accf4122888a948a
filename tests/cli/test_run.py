import html
import json
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from hashlib import sha256

import numpy as np
import pandas as pd
import pytest
import yaml

from benchmarks.footage import write_video
from sgccca import cli
from sgccca.detect.sources import open_sources
from sgccca.errors import InputError, InputWarning
from sgccca.io.own_rig import read_rig, read_rig_config
from sgccca.io.own_rig.writer import write_rig
from sgccca.simulate import simulate
from sgccca.utils.journal import Journal
from tests.detect.made import filmed
from tests.reid.made import save_onnx
from tests.video.made import numbered

AFTER_RIG = "check", "track", "count", "report", "draw"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def redone(sgccca, *words):
    status, said, errors = sgccca("run", *words, "-o", "out", "--json")
    assert status == 0, errors
    return [step for step, result in json.loads(said)["steps"].items() if not result["reused"]]


def test_only_what_is_missing_or_changed_is_done_again(sgccca, tmp_path, monkeypatch):
    filmed(tmp_path, ["a.mp4", "b.mp4"], monkeypatch, frames=8)
    plan = [[0.05, 0, 0], [0, -0.05, 0], [0, 0, 1]]
    cameras = {name: {"video": f"{name}.mp4", "homography": plan} for name in "ab"}
    (tmp_path / "rig.yaml").write_text(yaml.safe_dump({"cameras": cameras}))
    words, encoder = (".", "--ignore-faults"), ("--encoder", save_onnx(tmp_path / "m.onnx"))
    assert redone(sgccca, *words, *encoder) == ["detect", "embed", *AFTER_RIG]
    assert read_rig("out/rig").embedding.shape[1] == 96
    assert redone(sgccca, *words, *encoder, "--batch-size", 2) == []
    (tmp_path / "out" / "viewer.html").unlink()
    assert redone(sgccca, *words, *encoder) == ["report"]
    assert "track" in redone(sgccca, *words)
    assert read_rig("out/rig").embedding.shape[1] == 128  # colour
    assert "track" in redone(sgccca, *words, "--encoder", "none")
    assert read_rig_config("out/rig").embeddings is None
    assert redone(sgccca, *words, "--every", 2)[0] == "detect"
    assert set(pd.read_csv("out/tracks.csv")["frame"]) == {0, 2, 4, 6}
    rig = tmp_path / "out" / "rig" / "rig.yaml"
    rig.write_text(rig.read_text().replace("  b:\n", "  b:\n    frame_offset: 3\n"))
    with pytest.warns(InputWarning, match="those of an earlier run"):
        assert "no frame in common" in sgccca("run", *words, "--every", 2, "-o", "out")[2]


def test_what_the_user_wrote_in_the_rig_outlasts_its_rewriting(sgccca, tmp_path, monkeypatch):
    filmed(tmp_path, ["a.mp4", "b.mp4"], monkeypatch, frames=8)
    plan = [[0.05, 0, 0], [0, -0.05, 0], [0, 0, 1]]
    cameras = {name: {"video": f"{name}.mp4", "homography": plan} for name in "ab"}
    (tmp_path / "rig.yaml").write_text(yaml.safe_dump({"cameras": cameras}))
    (tmp_path / "detections.csv").write_text("frame,camera,x,y,w,h\n0,a,1,1,5,9\n")
    words, rig = (".", "--ignore-faults"), tmp_path / "out" / "rig" / "rig.yaml"
    assert "add --keep-boxes" in sgccca("run", *words, "-o", "out")[2]
    stream = "rtsp://viewer:secret@door/1"
    mine = rig.read_text().replace("  b:\n", f"  b:  # over the till\n    stream: {stream}\n")
    rig.write_text(mine)
    rig.chmod(0o600)
    with pytest.warns(InputWarning, match=r"yours is now .*rig\.yaml\.1\.bak"):
        assert "track" in redone(sgccca, *words, "--encoder", "none")
    assert (kept := rig.with_name("rig.yaml.1.bak")).read_text() == mine
    assert read_rig_config(rig).streams == {"b": stream}
    assert {file.stat().st_mode & 0o777 for file in (rig, kept)} == {0o600}

    status, _, errors = sgccca("run", *words, "--every", 2, "-o", "out")
    assert (status, "add --like out/rig" in errors) == (2, True)
    rig.write_text(re.sub("detector: .*", "detector: hf:another", rig.read_text()))
    with pytest.warns(InputWarning, match="found by hf:another, and these by"):
        assert sgccca("run", *words, "--every", 2, "-o", "new", "--like", "out/rig")[0] == 0


def test_a_fault_stops_the_run_until_the_rig_is_corrected(sgccca, tmp_path):
    sgccca("simulate", "-o", "square", "--frames", 60)
    right = yaml.safe_load((tmp_path / "square" / "rig.yaml").read_text())
    inverted = np.linalg.inv(right["cameras"]["c1"]["homography"]).tolist()
    wrong = {**right, "cameras": {**right["cameras"]}}
    wrong["cameras"]["c1"] = right["cameras"]["c1"] | {"homography": inverted}
    (tmp_path / "square" / "rig.yaml").write_text(yaml.safe_dump(wrong))
    status, said, errors = sgccca("run", "square", "-o", "out", "--json")
    assert (status, list(json.loads(said)["steps"])) == (1, ["detect", "check"])
    assert 'camera "c1"' in errors
    assert "--ignore-faults" in errors
    assert not (tmp_path / "out" / "tracks.csv").exists()

    (tmp_path / "out" / "rig" / "rig.yaml").write_text(yaml.safe_dump(right))
    assert redone(sgccca, "square") == [*AFTER_RIG]
    assert "has been edited" in sgccca("run", "square", "-o", "out", "--fps", 9)[2]


def test_a_camera_that_sees_nobody_stops_the_calibration(sgccca, tmp_path, monkeypatch):
    filmed(tmp_path, ["a.mp4", "b.mp4"], monkeypatch, frames=8)
    write_video(tmp_path / "wall.mp4", [numbered(8000)] * 8, rate=2)
    with pytest.warns(InputWarning, match='camera "wall": nobody was found'):
        status, _, errors = sgccca("run", "a.mp4", "b.mp4", "wall.mp4", "-o", "out")
    assert (status, "could not calibrate" in errors, '"wall"' in errors) == (2, True, True)
    assert len(read_rig("out/rig"))
    with pytest.warns(InputWarning, match="nobody was found"):
        status, _, errors = sgccca("run", "a.mp4", "wall.mp4", "-o", "other", "--min-score", 1)
    assert (status, "nobody was found in any camera" in errors) == (2, True)


def test_what_can_be_refused_is_refused_before_detection(sgccca, tmp_path, monkeypatch):
    _, detector = filmed(tmp_path, ["a.mp4", "b.mp4"], monkeypatch, frames=2)
    (tmp_path / "people.csv").write_text("mine")
    for words, message in [
        (["-o", "out", "--method", "raylnk"], 'did you mean "raylink"'),
        (["-o", "out", "--encoder", "onnx:gone.onnx"], "gone.onnx: cannot be read"),
        (["-o", "out", "--tracker", "kalmann"], 'did you mean "kalman"'),
        (["-o", "out", "--keep-boxes"], "is for a rig"),
        (["-o", "out", "--every", 0], "--every is 0"),
        (["-o", "a.mp4"], "is not a folder"),
        (["-o", "."], "people.csv: exists already"),
    ]:
        status, _, errors = sgccca("run", "a.mp4", "b.mp4", *words)
        assert (status, message in errors) == (2, True), errors
    assert "one camera alone" in sgccca("run", "a.mp4", "-o", "out")[2]
    assert detector.seen == []


def test_a_rigs_own_features_come_back_when_the_encoder_is_left_out(sgccca, tmp_path, monkeypatch):
    filmed(tmp_path, ["a.mp4", "b.mp4"], monkeypatch, frames=2)
    plan = [[0.05, 0, 0], [0, -0.05, 0], [0, 0, 1]]
    cameras = {name: {"video": f"{name}.mp4", "homography": plan} for name in "ab"}
    rig = {"cameras": cameras, "embeddings": "features.npy", "fps": 2, "units_per_metre": 1}
    (tmp_path / "rig.yaml").write_text(yaml.safe_dump(rig))
    (tmp_path / "detections.csv").write_text("frame,camera,x,y,w,h\n0,a,9,9,9,27\n0,b,9,9,9,27\n")
    np.save(tmp_path / "features.npy", np.eye(2))
    words = ".", "--keep-boxes", "--ignore-faults"
    redone(sgccca, *words, "--encoder", save_onnx(tmp_path / "m.onnx"))
    assert read_rig("out/rig").embedding.shape == (2, 96)
    assert "track" in redone(sgccca, *words)
    assert read_rig("out/rig").embedding.tolist() == np.eye(2).tolist()
    assert redone(sgccca, *words) == []


def test_pictures_that_give_no_colours_do_not_stop_a_run(sgccca, tmp_path, monkeypatch):
    filmed(tmp_path, ["a.mp4", "b.mp4"], monkeypatch, frames=2)
    plan = [[0.05, 0, 0], [0, -0.05, 0], [0, 0, 1]]
    cameras = {name: {"video": f"{name}.mp4", "homography": plan} for name in "ab"}
    (tmp_path / "rig.yaml").write_text(yaml.safe_dump({"cameras": cameras, "units_per_metre": 1}))
    (tmp_path / "detections.csv").write_text("frame,camera,x,y,w,h\n0,a,900,9,9,27\n0,b,9,9,9,27\n")
    with pytest.warns(InputWarning, match="tracked without their colours"):
        assert "track" in redone(sgccca, ".", "--keep-boxes", "--ignore-faults")


def test_changed_yolo_labels_are_noticed_in_their_subfolder(sgccca, tmp_path):
    plan = [[0.05, 0, 0], [0, -0.05, 0], [0, 0, 1]]
    cameras = {name: {"size": [640, 480], "homography": plan, "detections": name} for name in "ab"}
    (tmp_path / "rig.yaml").write_text(yaml.safe_dump({"cameras": cameras, "fps": 2}))
    for name in "ab":
        (tmp_path / name / "labels").mkdir(parents=True)
        (tmp_path / name / "labels" / "1.txt").write_text("0 0.5 0.5 0.1 0.3\n")
    redone(sgccca, ".", "--ignore-faults")
    (tmp_path / "a" / "labels" / "2.txt").write_text("0 0.5 0.5 0.1 0.3\n")
    assert "track" in redone(sgccca, ".", "--ignore-faults")
    assert len(pd.read_csv("out/tracks.csv")) == 3


def calibrated_pair(folder, monkeypatch, film=True):
    if film:
        filmed(folder, ["a.mp4", "b.mp4"], monkeypatch, frames=6)
    plan = [[0.05, 0, 0], [0, -0.05, 0], [0, 0, 1]]
    cameras = {name: {"video": f"{name}.mp4", "homography": plan} for name in "ab"}
    (folder / "rig.yaml").write_text(yaml.safe_dump({"cameras": cameras}))
    return ".", "--ignore-faults"


def test_a_table_that_another_command_replaced_is_not_reused(sgccca, tmp_path, monkeypatch):
    words = calibrated_pair(tmp_path, monkeypatch)
    redone(sgccca, *words)
    right = (tmp_path / "out" / "tracks.csv").read_bytes()
    assert sgccca("detect", ".", "-o", "out/rig", "--every", 3)[0] == 0
    assert redone(sgccca, *words)[0] == "detect"
    assert (tmp_path / "out" / "tracks.csv").read_bytes() == right

    pd.read_csv("out/rig/detections.csv")[1:].to_csv("out/rig/detections.csv", index=False)
    assert redone(sgccca, *words) == ["embed", *AFTER_RIG]
    assert sgccca("associate", "out/rig", "-o", "out/tracks.csv", "--ignore-faults")[0] == 0
    with pytest.warns(InputWarning, match="those of an earlier run"):
        assert "tracks.csv: has been edited" in sgccca("run", *words, "-o", "out")[2]


def test_a_step_reads_only_its_part_of_the_rig(sgccca, tmp_path):
    write_rig(simulate(0, 20, cameras=2), tmp_path / "square")
    redone(sgccca, "square")
    rig = tmp_path / "out" / "rig" / "rig.yaml"
    rig.write_text("# mine\n" + rig.read_text())
    assert redone(sgccca, "square") == []
    rig.write_text(rig.read_text() + "area: [[-99, -99], [99, -99], [99, 99], [-99, 99]]\n")
    assert "check" not in (again := redone(sgccca, "square"))
    assert "report" in again


def test_a_folder_of_version_0_2_resumes_without_detection(sgccca, tmp_path, monkeypatch):
    _, detector = filmed(tmp_path, ["a.mp4", "b.mp4"], monkeypatch, frames=6)
    words = calibrated_pair(tmp_path, monkeypatch, film=False)
    redone(sgccca, *words)
    pictures = [
        (camera.name, camera.path.resolve(), camera.digest(np.arange(6)))
        for camera in open_sources([tmp_path], None).cameras
    ]
    settings = (
        "[((DetectOptions(detector='hf:facebook/detr-resnet-50', every=1, fps=None, min_score=0.3, "
        f"size=None, label=None, batch_size=1, device=None, cache=True), {pictures}), "
        f"{(tmp_path / 'out' / 'rig').resolve()!r}, 50), "
        f"'{sha256((tmp_path / 'rig.yaml').read_bytes()).hexdigest()}', 'absent']"
    )
    rig = Journal(tmp_path / "out" / "rig")
    old = {key: rig.result_of("detect")[key] for key in ("detector", "fps", "boxes", "cameras")}
    Journal(tmp_path / "out").remember("detect", sha256(settings.encode()).hexdigest(), old)
    rig.forget_steps()
    detector.seen.clear()
    assert "detect" not in redone(sgccca, *words, "--no-cache")
    assert redone(sgccca, *words) == detector.seen == []
    assert "detect" in redone(sgccca, *words, "--min-score", 0.5)


def test_a_folder_takes_one_command_at_a_time(sgccca, tmp_path, monkeypatch):
    words, refusals = calibrated_pair(tmp_path, monkeypatch), []

    def intrude(step, result):
        for command in (["run", ".", "-o", "out"], ["detect", ".", "-o", "out/rig"]):
            with ThreadPoolExecutor(1) as pool, pytest.raises(InputError) as refusal:
                pool.submit(cli._run, command).result()
            refusals.append(refusal.value.cause)

    with monkeypatch.context() as patch:
        patch.setattr("sgccca.cli.commands.run._announce", intrude)
        redone(sgccca, *words)
    assert refusals == ["is in use by another run"] * 14
    assert redone(sgccca, *words) == []


def test_a_recovered_calibration_stays_until_there_is_another(sgccca, tmp_path):
    whole, rig = simulate(3, 250, cameras=3), tmp_path / "out" / "rig" / "rig.yaml"
    for name, frames in [("monday", range(200)), ("short", [0, 1]), ("friday", range(50, 250))]:
        write_rig(whole.at_frames(list(frames)), tmp_path / name, calibrated=False)
    assert "calibrate" in redone(sgccca, "monday")
    before = {file: file.read_bytes() for file in rig.parent.iterdir()}
    with pytest.warns(InputWarning, match="those of an earlier run"):
        status, _, errors = sgccca("run", "short", "-o", "out")
    assert (status, "kept in out/rig.new" in errors) == (2, True)
    assert "holds a calibration" in sgccca("calibrate", "friday", "-o", "out/rig")[2]
    assert {file: file.read_bytes() for file in rig.parent.iterdir()} == before
    assert redone(sgccca, "monday") == []

    assert redone(sgccca, "friday") == ["detect", "calibrate", *AFTER_RIG]
    assert rig.read_bytes() != before[rig]
    assert pd.read_csv("out/tracks.csv")["frame"].min() == 50
    assert not (tmp_path / "out" / "rig.new").exists()
    assert redone(sgccca, "friday") == []


def test_warnings_are_stored_repeated_and_on_the_page(sgccca, tmp_path):
    write_rig(replace(simulate(0, 40, cameras=2), fps=1000.0), tmp_path / "square")
    results = []
    for _ in range(2):
        with pytest.warns(InputWarning, match="fps"):
            results.append(json.loads(sgccca("run", "square", "-o", "out", "--json")[1]))
    first, again = results
    assert all(step["reused"] for step in again["steps"].values())
    assert again["warnings"] == first["warnings"] != []
    page = html.unescape((tmp_path / "out" / "report.html").read_text())
    assert all(warning in page for warning in again["warnings"])


def test_every_output_counts_the_same_people(sgccca, tmp_path):
    write_rig(square := simulate(0, frames=20, people=8), tmp_path / "square")
    assert json.loads(sgccca("run", "square", "-o", "out", "--json")[1])["people"] >= 7
    width, height = square.rig.size[0].tolist()
    half = {"camera": "c0", "pixels": [[0, 0], [width / 2, 0], [width / 2, height], [0, height]]}
    rig = tmp_path / "out" / "rig" / "rig.yaml"
    rig.write_text(yaml.safe_dump(yaml.safe_load(rig.read_text()) | {"area": half}))

    said, count = sgccca("run", "square", "-o", "out")[1], len(pd.read_csv("out/people.csv"))
    assert 1 < count < pd.read_csv("out/tracks.csv")["track"].nunique()
    assert f"{count} people were seen in the area" in said
    assert f"{count} people came" in (tmp_path / "out" / "report.html").read_text("utf-8")
    page = (tmp_path / "out" / "viewer.html").read_text("utf-8")
    assert f"{count} people in the area" in page
    assert '"area":[[' in page
    for words in (
        ["run", "square", "-o", "out"],
        ["track", "out/rig", "-o", "again.csv"],
        ["report", "out/rig", "out/tracks.csv", "-o", "page.html", "--frames", "0:2"],
        ["render", "out/rig", "out/tracks.csv", "-o", "v.mp4", "--width", 320, "--frames", "0:2"],
    ):
        assert json.loads(sgccca(*words, "--json")[1])["people"] == count, words
