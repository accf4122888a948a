"""Which pictures the detector sees, and what becomes of the others."""

import json

import av
import numpy as np
import pandas as pd
import pytest
import yaml
from PIL import Image

from benchmarks.footage import write_video
from benchmarks.staged import Replay, stage
from sgccca import detect_people, embed, read_rig
from sgccca.detect.examiner import Examiner
from sgccca.detect.motion import MotionGate
from sgccca.detect.own import CallableDetector
from sgccca.video.picture import Picture
from tests.detect.made import Reading, red_boxes, with_red_box
from tests.video.made import numbered_video


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def noisy(random, noise, change=0, size=(480, 270)):
    """A grey picture with something of 6×14 pixels that differs by `change`."""
    pixels = random.normal(110, noise, (size[1], size[0], 3))
    pixels[101:115, 203:209] += change
    return Picture(Image.fromarray(pixels.clip(0, 255).astype(np.uint8)))


@pytest.mark.parametrize("noise", [0, 3, 12])
@pytest.mark.parametrize("change", [45, (60, -30, 0)], ids=["lighter", "as light, but red"])
def test_the_gate_ignores_noise_and_notices_someone_small(noise, change):
    random, gate = np.random.default_rng(0), MotionGate()
    changes = [gate.changed(noisy(random, noise, c)) for c in (0, 0, 0, change, change, 0)]
    assert changes == [True, False, False, True, False, True]


def test_slow_changes_add_up():
    gate, random = MotionGate(), np.random.default_rng(0)
    assert 3 <= sum(gate.changed(noisy(random, 0, change)) for change in range(0, 60, 2)) <= 6


@pytest.mark.parametrize("light", [6, 10, 16, 25])
def test_a_change_of_light_does_not_hide_someone_dark(light):
    gate, pixels = MotionGate(), np.full((270, 480, 3), 110, np.uint8)
    gate.changed(Picture(Image.fromarray(pixels)))
    pixels += light
    gate.changed(Picture(Image.fromarray(pixels)))
    pixels[101:115, 203:209] -= 28
    assert gate.changed(Picture(Image.fromarray(pixels)))


@pytest.mark.parametrize("layout", ["yuv420p", "yuvj422p", "yuv420p10le", "nv12", "gray", "rgb24"])
@pytest.mark.parametrize("size", [(64, 48), (67, 45), (1283, 722), (2, 2)])
def test_a_thumbnail_of_any_frame_has_the_means_of_its_cells(layout, size):
    pixels = np.zeros((size[1], size[0], 3), np.uint8)
    pixels[size[1] // 2 :] = 255
    frame = av.VideoFrame.from_ndarray(pixels, "rgb24").reformat(format=layout)
    luma, *chroma = Picture(frame).thumbnail().astype(int)
    assert luma[0].max() <= 17
    assert len(luma) == 1 or luma[-1].min() >= 234
    assert abs(np.array(chroma) - 128).max() <= 1


def test_cameras_of_any_rate_are_examined_at_the_same_five_instants_a_second(tmp_path, monkeypatch):
    Reading().as_default(monkeypatch)
    for rate in (30, 25, 12):
        numbered_video(tmp_path / f"{rate}.mp4", 3 * rate, rate=rate)
    assert detect_people(tmp_path, "rig")["examined"] == 3 * 15
    table = read_rig("rig").table
    assert table.groupby("frame").size().tolist() == [3] * 15
    assert table.groupby("frame")["time"].agg(np.ptp).max() < 0.05


def test_an_offset_of_less_than_a_step_leaves_the_cameras_their_instants(tmp_path, monkeypatch):
    Reading().as_default(monkeypatch)
    detect_people([numbered_video(tmp_path / f"{n}.mp4", 60, rate=30) for n in "ab"], "rig")
    rig = tmp_path / "rig" / "rig.yaml"
    rig.write_text(rig.read_text().replace("  b:\n", "  b:\n    frame_offset: 8\n"))
    recording = read_rig("rig")
    both = recording.table.groupby("frame").filter(lambda rows: len(rows) == 2)
    a, b = (rows for _, rows in both.groupby("camera"))
    assert (a["x"].tolist(), b["x"].tolist()) == ([*range(0, 54, 6)], [*range(6, 60, 6)])
    assert b["time"].tolist() == pytest.approx(((b["x"] - 8) / 30).tolist(), abs=1e-5)
    assert recording.footage["b"].numbers(b["frame"]).tolist() == b["x"].tolist()


def test_a_still_picture_repeats_its_people_with_the_colours_that_embed_gives(sgccca, tmp_path):
    places = [None] * 10 + [*range(0, 40, 4)] + [40] * 70 + [None] * 10
    for name in "ab":
        write_video(tmp_path / f"{name}.mp4", map(with_red_box, places), rate=5, qp="0")
    plan = [[0.05, 0, 0], [0, -0.05, 0], [0, 0, 1]]
    cameras = {name: {"video": f"{name}.mp4", "homography": plan} for name in "ab"}
    (tmp_path / "rig.yaml").write_text(
        yaml.safe_dump({"cameras": cameras, "units_per_metre": 1.74})
    )
    words = ".", "--detector", "py:tests.detect.made:red_boxes", "--ignore-faults", "--json"
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr("sgccca.workflow.embed.FeatureJob")  # there is no second pass
        status, said, errors = sgccca("run", *words, "-o", "out")
    assert status == 0, errors
    assert errors.index("expect about") < errors.index("boxes in 200 pictures")
    # The first, ten steps, the stop, the next part's first, and the empty one.
    assert json.loads(said)["steps"]["detect"]["examined"] == 2 * (1 + 10 + 1 + 1 + 1)
    rows = pd.read_csv("out/rig/detections.csv").query("camera == 'a'")
    assert (rows["frame"].tolist(), rows["x"].tolist()) == ([*range(10, 90)], places[10:90])
    assert rows.query("held == 0")["frame"].tolist() == [*range(10, 21), 64]
    recording = read_rig("out/rig")
    np.testing.assert_allclose(recording.embedding, embed(recording, "colour").embedding, atol=1e-6)
    assert "detector: py:tests.detect.made:red_boxes" in (tmp_path / "out/rig/rig.yaml").read_text()
    assert detect_people("a.mp4", "all", red_boxes, every=1)["examined"] == 100


def test_someone_who_stands_still_stays_present_and_no_camera_is_frozen(
    sgccca, tmp_path, monkeypatch
):
    made = stage(2, 18, 192, cameras=3, one_stays=True)
    config = made.film(tmp_path)
    replay = CallableDetector(Replay(config.videos, made.boxes))
    monkeypatch.setattr("sgccca.detect.job.load_detector", lambda options: replay)
    status, said, errors = sgccca("run", ".", "-o", "out", "--json")
    assert status == 0, errors
    assert json.loads(said)["steps"]["detect"]["examined"] < 3 * made.frames / 10
    true, paths = made.paths.iloc[-1], pd.read_csv("out/trajectories.csv")
    near = (
        np.hypot(paths["ground_x"] - true["ground_x"], paths["ground_y"] - true["ground_y"]) < 0.5
    )
    still = paths[near & (paths["frame"] > 2 * made.frames / 3)]
    assert (still["track"].nunique(), still["frame"].max()) == (1, made.frames - 6)
    assert len(still) >= 29


def test_a_stream_is_examined_when_it_changes_and_now_and_then():
    examine = Examiner(CallableDetector(red_boxes))
    for seconds, place, held in [(0, 8, False), (1, 8, True), (2, 20, False), (15, 20, False)]:
        pictures = {"a": with_red_box(place), "b": with_red_box(None)[:32]}
        found = examine({k: Picture(Image.fromarray(p)) for k, p in pictures.items()}, seconds)
        assert (found["a"].boxes[:, 0].tolist(), found["a"].held) == ([place], held)
        assert (found["a"].colours.shape, found["b"].colours.shape) == ((1, 128), (0, 128))
