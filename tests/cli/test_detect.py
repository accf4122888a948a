import json

import av
import pandas as pd
import pytest

from sgccca.errors import InputWarning
from sgccca.io.own_rig import read_rig, read_rig_config
from tests.detect.made import Reading
from tests.video.made import numbered_video, remux, save_images

pytestmark = pytest.mark.filterwarnings("error::sgccca.errors.InputWarning")


@pytest.fixture(autouse=True)
def detector(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    return Reading().as_default(monkeypatch)


def test_videos_and_folders_become_a_rig_that_keeps_their_frame_numbers(sgccca, tmp_path):
    numbered_video(tmp_path / "door.mp4", 40)
    save_images(tmp_path / "=01", [f"{n}.png" for n in range(40)], size=(128, 48))
    status, said, _ = sgccca("detect", "door.mp4", "=01", "-o", "rig", "--every", 3, "--json")
    assert (status, json.loads(said)["boxes"]) == (0, 28)
    recording = read_rig("rig")
    assert (recording.rig.names, recording.fps) == (("door", "=01"), 25)
    assert recording.rig.size.tolist() == [[96, 64], [128, 48]]
    table = recording.table
    assert table["frame"].tolist() == table["x"].tolist() == [*range(0, 40, 3)] * 2
    assert table[["y", "w", "h"]].drop_duplicates().to_numpy().tolist() == [[10, 8, 20]]
    assert set(recording.footage) == {"door", "=01"}


def test_boxes_are_clipped_and_weak_or_doubled_ones_left_out(sgccca, tmp_path, detector):
    twin = [-5, 51, 9, 70, 0.4]
    detector.boxes = lambda n: [[-5, 50, 9, 70, 0.5], [96, 0, 99, 9, 0.9], [1, 1, 9, 9, 0.2], twin]
    numbered_video(tmp_path / "a.mp4", 1)
    sgccca("detect", "a.mp4", "-o", "rig")
    assert pd.read_csv("rig/detections.csv").to_numpy().tolist() == [
        [0, "a", 0, 50, 9, 14, 0.5, 0, 0]
    ]
    sgccca("detect", "a.mp4", "-o", "rig", "--min-score", 0.1)
    assert (len(read_rig("rig")), detector.seen) == (2, [0])


def test_a_rig_keeps_its_cameras_and_loses_its_boxes(sgccca, tmp_path):
    numbered_video(tmp_path / "a.mp4", 20)
    numbered_video(tmp_path / "b.mp4", 23)
    (tmp_path / "old.txt").write_text("1,1,5,5,5,5,1")
    (tmp_path / "rig.yaml").write_text(
        "cameras:\n  a: {video: a.mp4, homography: [[2, 0, 0], [0, 1, 0], [0, 0, 1]]}\n"
        "  b: {video: b.mp4, frame_offset: 3, detections: old.txt}\nembeddings: old.npy\nfps: 10"
    )
    assert sgccca("detect", ".", "-o", "new", "--every", 5)[0] == 0
    config, table = read_rig_config("new"), read_rig("new").table
    assert (config.fps, config.embeddings, config.cameras[0].homography[0][0]) == (10, None, 2)
    assert table["frame"].tolist() == [0, 5, 10, 15] * 2
    assert table["x"].tolist() == [0, 5, 10, 15, 3, 8, 13, 18]
    assert "is an input" in sgccca("detect", ".", "-o", ".")[2]
    assert "give one rig alone" in sgccca("detect", ".", "a.mp4", "-o", "other")[2]


def test_videos_of_different_rates_meet_at_the_same_times(sgccca, tmp_path):
    numbered_video(tmp_path / "fast.mp4", 60, rate=30)
    numbered_video(tmp_path / "slow.mp4", 30, rate=15)
    assert sgccca("detect", tmp_path, "-o", "rig", "--every", 4)[0] == 0
    fast, slow = (rows for _, rows in read_rig("rig").table.groupby("camera"))
    assert fast["frame"].tolist() == slow["frame"].tolist() == (2 * slow["x"]).tolist()
    assert len(slow) == 15


def test_an_interrupted_run_goes_on_where_it_stopped(sgccca, tmp_path, detector):
    numbered_video(tmp_path / "a.mp4", 80)
    detector.dies_after = 70
    assert sgccca("detect", "a.mp4", "-o", "rig", "--every", 1)[0] == 130
    assert not list(tmp_path.glob("rig/[!.]*"))
    detector.dies_after, detector.seen = 999, []
    said = sgccca("detect", "a.mp4", "-o", "rig", "--every", 1, "--json")[1]
    assert json.loads(said)["cameras"] == {
        "a": {"pictures": 80, "examined": 80, "cached": 64, "boxes": 80, "damaged": []}
    }
    assert detector.seen == list(range(64, 80))
    assert read_rig("rig").table["x"].tolist() == list(range(80))
    numbered_video(tmp_path / "a.mp4", 33)  # another video under the same name
    sgccca("detect", "a.mp4", "-o", "rig", "--every", 1)
    assert detector.seen[16:] == list(range(33))


def test_the_users_own_work_is_never_overwritten(sgccca, tmp_path):
    numbered_video(tmp_path / "a.mp4", 2)
    (tmp_path / "detections.csv").write_text("labelled by hand")
    assert "detections.csv: exists already" in sgccca("detect", "a.mp4", "-o", ".")[2]
    sgccca("detect", "a.mp4", "-o", "rig")
    with (tmp_path / "rig" / "rig.yaml").open("a") as file:
        file.write("units_per_metre: 100\n")
    assert "rig.yaml: has been edited" in sgccca("detect", "a.mp4", "-o", "rig")[2]


def test_equal_stems_give_way_to_the_folders_names(sgccca, tmp_path):
    for name in ("north", "south"):
        (tmp_path / name).mkdir()
        numbered_video(tmp_path / name / "video.mp4", 2)
    sgccca("detect", "north/video.mp4", "south/video.mp4", "-o", "rig")
    assert read_rig("rig").rig.names == ("north", "south")


def test_a_bad_source_is_named_before_any_detection(sgccca, tmp_path, detector):
    content = numbered_video(tmp_path / "a.mp4", 20).read_bytes()
    numbered_video(tmp_path / "a.mkv", 20)
    (tmp_path / "half.mp4").write_bytes(content[: len(content) // 2])
    (tmp_path / "nothing.mp4").touch()
    (tmp_path / "bare").mkdir()
    save_images(tmp_path / "frames", ["0.png"])
    numbered_video(save_images(tmp_path / "mixed", ["0.png", "1.png"]) / "c.mp4", 2)
    for source, message in {
        "mixed": "holds both 2 pictures and videos",
        "gone.mp4": 'camera "gone": there is no such video',
        "half.mp4": 'camera "half": cannot be read as video (it is truncated',
        "nothing.mp4": 'camera "nothing": cannot be read as video (the file is empty)',
        "bare": 'camera "bare": holds no pictures',
        "frames/0.png": "is a single picture",
        "a.mp4": "is given twice",
        "a.mkv": 'two cameras would be named "a"',
    }.items():
        status, _, errors = sgccca("detect", "a.mp4", source, "-o", "rig")
        assert (status, message in errors) == (2, True), errors
    assert (detector.seen, (tmp_path / "rig").exists()) == ([], False)


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi"])
@pytest.mark.parametrize("share", [0.7, 0.81])
def test_a_truncated_video_is_used_as_far_as_it_goes(sgccca, tmp_path, suffix, share):
    options = {"bf": "2", "g": "12"} | ({"movflags": "faststart"} if suffix == "mp4" else {})
    video = numbered_video(tmp_path / f"yard.{suffix}", 80, codec="mpeg4", **options)
    assert sgccca("detect", video, "-o", "rig")[0] == 0
    content = video.read_bytes()
    stop = content.rindex(b"idx1") if suffix == "avi" else len(content)
    start = content.index({"mp4": b"mdat", "mkv": b"\x1f\x43\xb6\x75", "avi": b"movi"}[suffix])
    video.write_bytes(content[: int(start + share * (stop - start))])
    with pytest.warns(InputWarning, match='camera "yard": the file is truncated'):
        status, _, errors = sgccca("detect", video, "-o", "rig", "--every", 1)
    assert status == 0, errors
    table = read_rig("rig").table
    assert table["frame"].tolist() == table["x"].tolist()
    assert 40 < len(table) < 75


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
def test_pictures_after_lost_ones_keep_their_instants(sgccca, tmp_path, suffix):
    whole = numbered_video(tmp_path / "whole.mp4", 60, g="1")
    video = remux(whole, tmp_path / f"ip.{suffix}", lambda packets: packets[:43] + packets[47:])
    assert sgccca("detect", video, whole, "-o", "rig", "--every", 2)[0] == 0
    video.unlink()  # the table has the times
    table = read_rig("rig").table
    assert table["frame"].tolist() == table["x"].tolist()  # which is the number in the picture
    assert table["time"].tolist() == pytest.approx((table["x"] / 25).tolist())
    assert table["camera"].value_counts().sort_index().tolist() == [29, 30]  # 47 stands in for 46


def test_a_stream_that_was_cut_between_key_frames_begins_at_the_next(sgccca, tmp_path):
    whole = numbered_video(tmp_path / "whole.ts", 50, g="12", bf="2", sc_threshold="0")
    video = remux(whole, tmp_path / "cut.ts", lambda packets: packets[5:])
    assert sgccca("detect", video, "-o", "rig", "--every", 1)[0] == 0
    assert read_rig("rig").table["x"].tolist() == list(range(12, 50))


@pytest.mark.parametrize("suffix", ["mp4", "avi"])
def test_damaged_pictures_are_passed_over_and_named(sgccca, tmp_path, suffix):
    video = numbered_video(tmp_path / f"a.{suffix}", 60, g="1")
    content = bytearray(video.read_bytes())
    with av.open(str(video)) as container:
        for packet in list(container.demux())[40:45]:
            content[packet.pos : packet.pos + packet.size] = bytes(packet.size)
    video.write_bytes(content)
    for _ in range(2):  # the cache must not hide them
        with pytest.warns(InputWarning, match='"a": 5 of its pictures are damaged.* number 40,'):
            assert sgccca("detect", video, "-o", "rig", "--every", 1)[0] == 0
    table = read_rig("rig").table
    assert table["frame"].tolist() == table["x"].tolist() == [*range(40), *range(45, 60)]


def test_a_folder_of_cameras_leaves_nothing_out_in_silence(sgccca, tmp_path):
    for name in ("c1", "c2"):
        save_images(tmp_path / "frames" / name, ["0.png"])
    sgccca("detect", "frames", "-o", "rig")
    assert read_rig("rig").rig.names == ("c1", "c2")
    (tmp_path / "b.rec").write_bytes(numbered_video(tmp_path / "a.m2ts", 2).read_bytes())
    with pytest.warns(InputWarning, match=r"b\.rec is left out"):
        sgccca("detect", ".", "-o", "rig")
    assert read_rig("rig").rig.names == ("a",)


def test_a_shorter_video_and_an_empty_one_are_pointed_out(sgccca, tmp_path, detector):
    numbered_video(tmp_path / "long.mp4", 60)
    numbered_video(tmp_path / "short.mp4", 10)
    detector.boxes = lambda n: [[1, 1, 9, 9, 0.9]] * (n >= 10)
    with pytest.warns(InputWarning) as caught:
        assert sgccca("detect", "long.mp4", "short.mp4", "-o", "rig", "--every", 1)[0] == 0
    unequal, nobody = (str(warning.message) for warning in caught)
    assert 'camera "short" ends 2.0 s before "long" (10 pictures against 60)' in unequal
    assert 'camera "short": nobody was found in its 10 pictures' in nobody
