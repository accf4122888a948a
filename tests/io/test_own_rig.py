import pickle

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from scipy.spatial.transform import Rotation

from sgccca.core.clock import Clock
from sgccca.errors import InputError, InputWarning
from sgccca.io.own_rig import read_rig, read_rig_config, write_rig_config
from sgccca.io.own_rig.writer import write_rig

K = np.array([[500.0, 0, 320], [0, 500, 240], [0, 0, 1]])
RVEC, TVEC = np.array([1.9, 0.2, -0.1]), np.array([0.3, 1.5, 6.0])
R = Rotation.from_rotvec(RVEC).as_matrix()
P = K @ np.column_stack([R, TVEC])
H = np.linalg.inv(P[:, [0, 1, 3]])
POSE = {"K": K, "rvec": RVEC, "tvec": TVEC}
BOXES = "frame,camera,x,y,w,h\n0,a,10,200,30,100\n"
ONE_CAMERA = "cameras:\n  a:\n    size: [640, 480]\n"


def rig(folder, config=ONE_CAMERA, boxes=BOXES, **files):
    if isinstance(config, dict):
        camera = {"size": [640, 480]} | {k: np.asarray(v).tolist() for k, v in config.items()}
        config = yaml.safe_dump({"cameras": {"a": camera}, "units_per_metre": 1})
    for name, text in ({"rig_yaml": config, "detections_csv": boxes} | files).items():
        (folder / name.replace("_", ".")).write_text(text)
    return folder


def opencv_xml(**matrices):
    def entry(name, values):
        data = " ".join(map(str, np.ravel(values)))
        return f'<{name} type_id="opencv-matrix"><rows>3</rows><data>{data}</data></{name}>'

    body = "".join(entry(*item) for item in matrices.items())
    return f'<?xml version="1.0"?>\n<opencv_storage>{body}</opencv_storage>'


def opencv_yaml(**matrices):
    entries = [
        f"{name}: !!opencv-matrix\n   rows: 3\n   dt: d\n   data: {np.ravel(values).tolist()}\n"
        for name, values in matrices.items()
    ]
    return "%YAML:1.0\n---\n" + "".join(entries)


@pytest.mark.parametrize(
    "camera",
    [
        {"homography": H},
        {"homography": -7 * H.ravel()},
        {"homography": "h.txt"},
        {"homography": "h.json"},
        {"homography": "h.npy"},
        {"projection": -P},
        POSE,
        {"K": K, "R": R, "t": TVEC[:, None], "distortion": [0, 0, 0, 0, 0]},
        {"calibration": ["inner.xml", "outer.yml"]},
        {"K": "inner.xml", "rvec": "outer.yml", "tvec": "outer.yml"},
    ],
)
def test_every_form_of_calibration_finds_the_same_ground(tmp_path, camera):
    files = {
        "h_txt": "\n".join(" ".join(map(str, row)) for row in H),
        "h_json": str(H.tolist()),
        "inner_xml": opencv_xml(camera_matrix=K, distortion_coefficients=np.zeros(5)),
        "outer_yml": opencv_yaml(rvec=RVEC, tvec=TVEC),
    }
    np.save(tmp_path / "h.npy", H)
    cameras = read_rig(rig(tmp_path, camera, **files)).rig
    u, v, w = P @ [1, 2, 0, 1]
    ground = cameras.to_ground(torch.tensor([[u / w, v / w]]), torch.tensor([0])) + cameras.origin
    np.testing.assert_allclose(ground[0], [1, 2], atol=1e-9)


def test_lens_distortion_is_undone(tmp_path):
    cameras = read_rig(rig(tmp_path, POSE | {"distortion": [-0.2, 0, 0, 0]})).rig
    x, y, z = R @ [2, -1, 0] + TVEC
    bent = np.array([x, y]) / z * (1 - 0.2 * (x * x + y * y) / z**2)
    pixel = torch.tensor(bent * 500 + [320, 240])[None]
    ground = cameras.to_ground(pixel, torch.tensor([0])) + cameras.origin
    np.testing.assert_allclose(ground[0], [2, -1], atol=1e-6)


@pytest.mark.parametrize(
    ("header", "box"),
    [
        ("x,y,w,h", "10,200,30,100"),
        ("X1,Y1,X2,Y2", "10,200,40,300"),
        ("Left,Top,Width,Height", "10,200,30,100"),
        ("bb_left,bb_top,bb_width,bb_height,x,y", "10,200,30,100,-1,-1"),
        ("cx,cy,w,h", "25,250,30,100"),
    ],
)
def test_every_heading_of_a_box_gives_the_same_corners(tmp_path, header, box):
    recording = read_rig(rig(tmp_path, boxes=f"frame,camera,{header}\n0,a,{box}\n"))
    assert recording.box.tolist() == [[10, 200, 40, 300]]


def test_names_stay_text(tmp_path):
    names = ["01", "1", "no", "null", "1e3", "007"]
    config = "cameras:\n" + "".join(f"  {name}: {{size: [9, 9]}}\n" for name in names)
    rows = "".join(f"0,{name},1,1,1,1\n" for name in ["7", *names[-2::-1]])
    recording = read_rig(rig(tmp_path, config, "frame,camera,x,y,w,h\n" + rows))
    assert list(recording.rig.names) == names
    assert recording.camera.tolist() == [5, 4, 3, 2, 1, 0]


def test_a_name_may_change_its_case_but_a_number_not_its_zeros(tmp_path):
    config = ONE_CAMERA + "  01: {size: [9, 9]}\n"
    assert read_rig(rig(tmp_path, config, BOXES + "0,A,1,1,1,1")).camera.tolist() == [0, 0]
    with pytest.raises(InputError, match='csv:4: cameras "01" and "1" could both'):
        read_rig(rig(tmp_path, config, BOXES + "0,01,1,1,1,1\n0,1,1,1,1,1"))


def test_two_names_that_a_spreadsheet_made_one_are_noticed(tmp_path):
    config = "cameras:\n  01: {size: [9, 9]}\n  1: {size: [9, 9]}\n"
    with pytest.warns(InputWarning, match='camera "01" has no boxes, and "1" has'):
        read_rig(rig(tmp_path, config, BOXES.replace(",a,", ",1,")))


def test_no_camera_gets_its_boxes_twice_or_another_s(tmp_path):
    config = ONE_CAMERA + "    detections: a.txt\n  b:\n    size: [9, 9]\n"
    with pytest.raises(InputError, match="csv:2: this camera also has a file"):
        read_rig(rig(tmp_path, config, a_txt=""))
    with pytest.raises(InputError, match='yaml:7: detections names the file of camera "a"'):
        read_rig(rig(tmp_path, config + "    detections: ./a.txt"))


def test_a_named_table_that_no_camera_uses_is_mentioned_and_protected(tmp_path):
    config = ONE_CAMERA + "    detections: a.txt\ndetections: detections.csv"
    with pytest.warns(InputWarning, match="csv is not read"):
        assert tmp_path / "detections.csv" in read_rig_config(rig(tmp_path, config)).inputs


def test_box_files_count_from_one_and_offsets_reach_the_footage(tmp_path):
    config = """
cameras:
  a: &common {size: [640, 480], detections: a.txt}
  b: {<<: *common, detections: b.txt, frame_offset: 12, video: b.mp4}
  c: {<<: *common, detections: c.txt}
"""
    files = {"a_txt": "1,4,10,20,30,40,0.5,-1,-1,-1\n", "b_txt": "13 -1 1 2 3 4\n", "c_txt": ""}
    recording = read_rig(rig(tmp_path, config, **files))
    assert recording.table[["frame", "camera", "w"]].to_numpy().tolist() == [[0, 0, 30], [0, 1, 3]]
    assert recording.identity.tolist() == [4, -1]
    assert (recording.footage["b"].source, recording.footage["b"].first) == (tmp_path / "b.mp4", 12)


@pytest.mark.parametrize("spelling", ["{:.2f}", "2025-06-30T14:03:{:05.2f}Z", "14:03:{:05.2f}"])
def test_times_join_the_nearest_instant(tmp_path, spelling):
    seen = [("a", 0.0), ("a", 0.1), ("a", 0.2), ("a", 0.3), ("b", 0.02), ("b", 0.27), ("b", 0.5)]
    rows = "".join(f"{spelling.format(time)},{name},1,1,1,1\n" for name, time in seen)
    config = ONE_CAMERA + "  b: {size: [9, 9]}\n"
    recording = read_rig(rig(tmp_path, config, "time,camera,x,y,w,h\n" + rows))
    assert recording.table["frame"].tolist() == [0, 1, 2, 3, 0, 3, 4]


@pytest.mark.parametrize("tolerance", [0.005, 0.02, 0.3])
def test_an_instant_has_one_picture_per_camera_within_the_tolerance(tolerance):
    rng = np.random.default_rng(0)
    times = [np.sort(rng.uniform(0, 5, count)) for count in (50, 150, 120, 0, 1)]
    camera, time = np.repeat(range(5), [len(own) for own in times]), np.concatenate(times)
    rows = pd.DataFrame({"instant": Clock(times, tolerance).instants(time, camera), "time": time})
    assert not rows.assign(camera=camera).duplicated(["instant", "camera"]).any()
    assert rows.groupby("instant")["time"].agg(np.ptp).max() <= 2 * tolerance
    assert rows["instant"].nunique() < len(rows) - 40


def test_ids_may_be_names_and_only_training_insists_on_them(tmp_path):
    rows = "".join(f"0,a,1,1,1,1,{name}\n" for name in ["bo", "al", "", "-1.0", "NA"])
    rig(tmp_path, boxes="frame,camera,x,y,w,h,id\n" + rows)
    assert read_rig(tmp_path).identity.tolist() == [1, 0, -1, -1, -1]
    rig(tmp_path, boxes="frame,camera,x,y,w,h,id\n" + rows * 2)
    with pytest.warns(InputWarning, match='csv:7: id "bo" already'):
        assert read_rig(tmp_path).identity is None
    with pytest.raises(InputError, match='csv:7: id "bo" already'):
        read_rig(tmp_path, labelled=True)


LAUGHS = "a0: &a0 [x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{k}: &a{k} [{', '.join([f'*a{k - 1}'] * 9)}]\n" for k in range(1, 12)
)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("", "is empty"),
        ("cameras: [a]", "yaml:1: cameras is not a mapping"),
        ("cameras:\n  a:\n\tsize: 1", "yaml:3: is not valid YAML"),
        ("cameras:\n  a: {video: a.mp4}", "yaml:2: a has no size"),
        (ONE_CAMERA + "  a: {size: [1, 1]}", 'yaml:4: a key "a" is given twice'),
        (ONE_CAMERA + "    homograpy: h.txt", 'yaml:4:.*did you mean "homography"'),
        (ONE_CAMERA + "    homography: [[1, 2], [3, 4]]", "yaml:4: homography gives 2×2"),
        (ONE_CAMERA + "    homography: absent.txt", "absent.txt: cannot be read"),
        (ONE_CAMERA + "    frame_offset: 1.5", "whole number"),
        (ONE_CAMERA + "units_per_metre: 0", "positive"),
        (ONE_CAMERA + "format: 2", "upgrade"),
        (ONE_CAMERA + "    frame_offset: 1e300", "yaml:4: frame_offset is 1e300"),
        ({"homography": np.ones((3, 3))}, "singular"),
        ({"K": K, "rvec": RVEC}, "has no tvec"),
        ({"K": K, "R": K @ R, "t": TVEC}, "not a rotation"),
        (POSE | {"K": K.T}, "transpose"),
        pytest.param(LAUGHS, "expand past 1 MB", id="aliases"),
        pytest.param("cameras: &a {b: *a}", "inside itself", id="cycle"),
        pytest.param("[" * 50_000, "nest", id="deep"),
        pytest.param("#" * 2**20 + "\n", "larger than 1 MB", id="large"),
        pytest.param(
            "cameras:\n" + "".join(f"  c{k}: {{size: [9, 9]}}\n" for k in range(257)),
            "limit is 256",
            id="cameras",
        ),
    ],
)
def test_a_faulty_description_is_explained(tmp_path, config, message):
    with pytest.raises(InputError, match=message):
        read_rig(rig(tmp_path, config))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fps: fast", "yaml:4: fps is fast; give frames a second"),
        ("    fps: nan", "yaml:4: fps is nan"),
        ("fps: {a: 25}", "yaml:4: fps is a list or a mapping"),
        ("ids: own", "yaml:4: ids is own; write per_camera"),
        ("ids: [1, 2]", "yaml:4: ids is a list"),
        ("ids: shared\nIDs: 7", "given twice"),
        ("    start: noon", "yaml:4: start is noon; give a date and time"),
        ("    video: v/*.mp4", "yaml:4: video .* matches no video"),
    ],
)
def test_an_invalid_rate_start_or_kind_of_ids_is_refused(tmp_path, line, message):
    with pytest.raises(InputError, match=message):
        read_rig(rig(tmp_path, ONE_CAMERA + line))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("    distortion_model: mine", "no known lens model"),
        ("    lens_distortion_model: mine", 'did you mean "distortion_model"'),
    ],
)
def test_a_key_that_the_first_version_only_warned_of_is_never_refused(tmp_path, line, message):
    with pytest.warns(InputWarning, match=message):
        recording = read_rig(rig(tmp_path, ONE_CAMERA + line))
    assert (len(recording), recording.fps) == (1, None)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("0,b,1,1,1,1\n", 'csv:3: camera "b" is not in rig.yaml'),
        ("Total,,1,1,1,1\n", "csv:3: camera is empty"),
        ("0.5,a,1,1,1,1\n", 'csv:3: frame is "0.5"'),
        ("0,a,1,1,-1,1\n", "csv:3: .*negative width"),
        ("0,a,1e30,1,1,1\n", "csv:3: .*millions"),
        pytest.param("0,a,1,1,1,1\n" * 15_000, "frame 0 has 15,001 boxes", id="crowd"),
    ],
)
def test_a_faulty_row_is_explained(tmp_path, rows, message):
    with pytest.raises(InputError, match=message):
        read_rig(rig(tmp_path, boxes=BOXES + rows))


def test_features_are_named_after_their_file_and_never_unpickled(tmp_path):
    rig(tmp_path, ONE_CAMERA + "embeddings: mine.npy")
    np.save(path := tmp_path / "mine.npy", np.ones((1, 4), np.float16))
    assert (read_rig(tmp_path).encoder, read_rig(tmp_path).embedding.shape) == ("mine", (1, 4))
    for write in (
        lambda: np.save(path, np.ones((2, 4))),
        lambda: np.save(path, np.array([[{}]])),
        lambda: np.save(path, np.full((1, 4), np.nan)),
        lambda: path.write_bytes(pickle.dumps(np.ones((1, 4)))),
        lambda: path.write_bytes(b""),
    ):
        write()
        with pytest.raises(InputError, match=r"mine\.npy: .*sgccca embed"):
            read_rig(tmp_path)
    assert read_rig(tmp_path, embeddings=False).embedding is None


def test_a_written_rig_reads_the_same_after_both_have_moved(tmp_path):
    (old := tmp_path / "before" / "old").mkdir(parents=True)
    camera = POSE | {"distortion": [0.1, 0, 0, 0], "frame_offset": 3, "video": "a.mp4"}
    config = read_rig_config(rig(old, camera))
    with pytest.raises(InputError, match="is an input"):
        write_rig_config(config, old)
    write_rig_config(config, old.with_name("new"))
    moved = old.parent.rename(tmp_path / "after")
    first, second = read_rig(moved / "old"), read_rig(moved / "new")
    assert first.table.equals(second.table)
    assert torch.equal(first.rig.projection, second.rig.projection)
    assert torch.equal(first.rig.distortion, second.rig.distortion)
    assert second.footage["a"].source.resolve() == moved / "old" / "a.mp4"
    (moved / "old" / "detections.csv").unlink()
    assert read_rig(moved / "new").table.equals(first.table)


def test_an_exported_recording_keeps_its_cameras_places(tmp_path):
    write_rig(read_rig(rig(tmp_path, POSE | {"place": "yard"})), tmp_path / "new")
    assert read_rig(tmp_path / "new").rig.places == ("yard",)


def test_writing_a_rig_spares_other_detections_in_its_folder(tmp_path):
    (new := tmp_path / "new").mkdir()
    (new / "detections.csv").write_text("someone's work")
    write_rig_config(read_rig_config(rig(tmp_path)), new)
    assert (new / "detections.csv").read_text() == "someone's work"
    assert len(read_rig(new)) == 1
