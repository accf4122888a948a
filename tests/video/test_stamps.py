"""When videos' pictures were taken, in one file and in a recorder's many."""

from fractions import Fraction

import av
import numpy as np
import pandas as pd
import pytest
import yaml

from benchmarks.footage import write_video
from sgccca import InputError, read_pictures, read_rig
from sgccca.detect.sources import open_sources
from sgccca.io.own_rig import Detections, read_rig_config
from sgccca.video.pictures import open_pictures
from tests.detect.made import Reading
from tests.video.made import SIZE, number_in, numbered, recording_of, save_images

pytestmark = pytest.mark.filterwarnings("error::sgccca.errors.InputWarning")
LOSSY = [*range(12), *range(19, 30), 31, 33, 35, *range(36, 44)]


@pytest.fixture(autouse=True)
def detector(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    return Reading().as_default(monkeypatch)


def filmed(path, moments, codec="libx264", created=None, header=10, **options):
    """Each picture shows its moment, in tenths of a second."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        container.metadata.update({"creation_time": created} if created else {})
        stream = container.add_stream(codec, rate=header, options=options)
        stream.width, stream.height = SIZE
        for moment in moments:
            frame = av.VideoFrame.from_ndarray(numbered(moment), "rgb24")
            frame.pts, frame.time_base = moment - moments[0], Fraction(1, 10)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def rig_of(folder, cameras, pictures, **settings):
    """With a box in each of every camera's pictures."""
    rows = [(n, name, 1, 1, 8, 20) for name in cameras for n in range(pictures[name])]
    pd.DataFrame(rows, columns=["frame", "camera", *"xywh"]).to_csv(folder / "detections.csv")
    (folder / "rig.yaml").write_text(yaml.safe_dump({"cameras": cameras} | settings))
    return read_rig(folder)


def assert_in_step(recording):
    """Every box's frame and time are the moment that its picture shows."""
    for camera, rows in recording.table.groupby("camera"):
        shown = [number_in(p) for p in read_pictures(recording, int(camera), rows["frame"])]
        assert rows["frame"].tolist() == shown
        np.testing.assert_allclose(rows["time"], np.array(shown) / 10, atol=2e-3)


@pytest.mark.parametrize(
    ("name", "codec", "header"),
    [
        *((f"v.{suffix}", "libx264", 10) for suffix in ("mp4", "mkv", "flv", "avi", "ts")),
        *((f"v.{suffix}", "mpeg4", 30) for suffix in ("mkv", "avi")),
        ("v.flv", "libx264", 30),
    ],
)
@pytest.mark.parametrize("stated", [{}, {"fps": 10}])
def test_a_videos_own_stamps_count(tmp_path, name, codec, header, stated):
    filmed(tmp_path / name, LOSSY, codec, header=header)
    filmed(tmp_path / "whole.mp4", range(44))
    cameras = {"a": {"video": name}, "b": {"video": "whole.mp4"}}
    assert_in_step(rig_of(tmp_path, cameras, {"a": len(LOSSY), "b": 44}, **stated))


@pytest.mark.parametrize(
    ("name", "codec", "options", "rate"),
    [
        ("v.h264", "libx264", {}, 10),
        ("v.hevc", "libx265", {"x265-params": "log-level=none"}, 10),
        ("v.hevc", "libx265", {"x265-params": "log-level=none:vui-timing-info=0"}, None),
        ("v.mjpeg", "mjpeg", {"strict": "-2"}, None),
    ],
)
def test_a_bare_stream_has_the_rate_that_it_states_or_none(tmp_path, name, codec, options, rate):
    assert open_pictures(filmed(tmp_path / name, range(9), codec, **options)).stamps().rate == rate


def test_streams_that_were_joined_go_on(tmp_path):
    parts = [filmed(tmp_path / f"{n}.ts", range(n, n + 20)).read_bytes() for n in (0, 20)]
    (tmp_path / "v.ts").write_bytes(b"".join(parts))
    assert_in_step(rig_of(tmp_path, {"a": {"video": "v.ts"}}, {"a": 40}))


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("mirrored", [False, True])
def test_a_display_matrix_is_applied_as_ffmpeg_defines_it(tmp_path, degrees, mirrored):
    picture = np.zeros((*SIZE[::-1], 3), np.uint8)
    picture[:16, :32] = 255
    with av.open(str(tmp_path / "v.mp4"), "w") as container:
        stream = container.add_stream("libx264", rate=10, width=SIZE[0], height=SIZE[1])
        stream.set_display_rotation(degrees, hflip=mirrored)  # which mirrors after turning
        container.mux([*stream.encode(av.VideoFrame.from_ndarray(picture)), *stream.encode()])
    wanted = np.rot90(picture, degrees // 90)[:, :: -1 if mirrored else 1]
    recording = recording_of(tmp_path / "v.mp4", size=wanted.shape[1::-1])
    assert ((np.asarray(next(read_pictures(recording, 0, [0]))) > 127) == (wanted > 0)).all()


def test_a_lost_image_shifts_no_other(tmp_path):
    for name in "ab":
        save_images(tmp_path / name, [f"{5 * n:04}.png" for n in range(12)])
    (tmp_path / "a" / "0015.png").unlink()
    cameras = {"a": {"images": "a"}, "b": {"images": "b"}}
    assert_in_step(rig_of(tmp_path, cameras, {"a": 11, "b": 12}, fps=10))


def test_images_that_are_named_by_their_times(tmp_path, sgccca):
    for name, lost in (("a", range(3)), ("b", range(8, 12))):
        files = [f"{1748772000000 + 100 * n}.png" for n in range(20)]
        save_images(tmp_path / name, files)
        for number in lost:
            (tmp_path / name / files[number]).unlink()
    assert sgccca("detect", "a", "b", "-o", "rig", "--every", 1)[0] == 0
    assert_in_step(read_rig("rig"))


def recorded(folder, name):
    """door has a gap from 2 to 4 s; desk starts after 1 s, and its files overlap by 1 s."""
    for camera, spans in {"door": [(0, 2), (4, 7)], "desk": [(1, 4), (3, 7)]}.items():
        for number, (start, end) in enumerate(spans):
            path = folder / name.format(camera=camera, s=start, n=number)
            created = f"2025-06-01T10:00:0{start}Z" if "{s" not in name else None
            filmed(path, range(10 * start, 10 * end), created=created)


@pytest.mark.parametrize(
    "name",
    [
        "{camera}_20250601_10000{s}.mp4",
        "{camera}/2025-06-01T10-00-0{s}.mkv",
        "2025-06-01/10/{camera}/00.0{s}.mp4",
        "{camera}-part{n}.mp4",
    ],
)
def test_a_recorders_folder_is_detected_as_its_cameras(tmp_path, sgccca, detector, name):
    recorded(tmp_path / "in", name)
    status, _, errors = sgccca("detect", "in", "-o", "rig", "--every", 1)
    assert status == 0, errors
    recording = read_rig("rig")
    assert (recording.rig.names, len(detector.seen)) == (("desk", "door"), 60 + 50)
    assert_in_step(recording)
    assert Detections(read_rig_config("rig")).clock.wall.iso([4])[0][:19] == "2025-06-01T10:00:04"


@pytest.mark.parametrize(
    "video", [lambda c: c, lambda c: f"{c}/*.mp4", lambda c: [f"{c}/1.mp4", f"{c}/0.mp4"]]
)
def test_a_rig_names_a_recorders_files_and_their_start(tmp_path, video):
    recorded(tmp_path, "{camera}/{n}.mp4")
    starts = {"door": "2026-06-01T12:00:00+02:00", "desk": "2026-06-01T10:00:01Z"}
    cameras = {name: {"video": video(name), "start": start} for name, start in starts.items()}
    recording = rig_of(tmp_path, cameras, {"door": 50, "desk": 70})
    assert len(recording) == 50 + 60  # without the pictures that desk has twice
    assert_in_step(recording)
    wall = Detections(read_rig_config(tmp_path)).clock.wall
    assert wall.iso([1.5]).tolist() == ["2026-06-01T12:00:01.500+02:00"]


@pytest.mark.parametrize("form", ["{:.1f}", "2025-06-01 10:00:{:06.3f}"])
def test_times_without_frames_find_their_pictures(tmp_path, form):
    shown = {"a": LOSSY, "b": range(44)}
    files = {c: filmed(tmp_path / f"{c}_20250601_100000.mkv", own) for c, own in shown.items()}
    cameras = {name: {"video": file.name} for name, file in files.items()}
    (tmp_path / "rig.yaml").write_text(yaml.safe_dump({"cameras": cameras}))
    rows = [(form.format(n / 10), c, 1, 1, 8, 20) for c in shown for n in shown[c][3::2]]
    pd.DataFrame(rows, columns=["time", "camera", *"xywh"]).to_csv("detections.csv")
    recording = read_rig(tmp_path)
    for camera, own in enumerate(shown.values()):
        frames = recording.table["frame"][recording.table["camera"] == camera]
        assert [*map(number_in, read_pictures(recording, camera, frames))] == [*own[3::2]]
    filmed(files["a"], range(20))  # not the video of these boxes
    assert [*read_rig(tmp_path).footage] == ["b"]


def test_single_videos_start_when_they_say_unless_they_were_cut_to_one_length(tmp_path):
    filmed(tmp_path / "a.mp4", range(60), created="2025-06-01T10:00:00Z")
    cameras = {"a": {"video": "a.mp4"}, "b": {"video": "b.mp4"}}
    for moments in (range(30, 60), range(60)):
        filmed(tmp_path / "b.mp4", moments, created="2025-06-01T10:00:03Z")
        assert_in_step(rig_of(tmp_path, cameras, {"a": 60, "b": len(moments)}))


def test_phones_that_film_together_are_not_one_camera(tmp_path, sgccca):
    filmed(tmp_path / "in" / "VID_20250601_100000.mp4", range(40))
    filmed(tmp_path / "in" / "VID_20250601_100001.mp4", range(10, 40))
    assert sgccca("detect", "in", "-o", "rig")[0] == 0
    recording = read_rig("rig")
    assert len(recording.rig) == 2
    assert_in_step(recording)


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["a_20250601_100000", "a_20250601_100002", "b_20250601_080000"], "another time zone"),
        (["a_20251026_025958", "a_20251026_020000"], "summer time"),
        (["a_20250330_015958", "a_20250330_030000"], "summer time"),
    ],
)
def test_a_recorders_faulty_clock_is_named(tmp_path, sgccca, names, cause):
    for name in names:
        filmed(tmp_path / "in" / f"{name}.mp4", range(20))
    status, _, errors = sgccca("detect", "in", "-o", "rig")
    assert (status, cause in errors) == (2, True), errors


def test_a_missing_file_of_a_recorder_is_no_gap(tmp_path):
    recorded(tmp_path, "{camera}/{n}.mp4")
    cameras = {"door": {"video": ["door/0.mp4", "door/7.mp4"]}}
    with pytest.raises(InputError, match=r"7\.mp4: there is no such video"):
        rig_of(tmp_path, cameras, {"door": 30})


def walked(path, view, moments):
    """A figure crosses the view's own wall."""
    wall = np.random.default_rng(view).integers(256, size=(4, 6, 3)).repeat(16, 0).repeat(16, 1)
    pictures = [wall.astype(np.uint8) for _ in moments]
    for picture, moment in zip(pictures, moments, strict=True):
        picture[20:44, moment : moment + 10] = 255 * (wall[20:44, moment : moment + 10] < 128)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_video(path, iter(pictures), "libx264")


@pytest.mark.parametrize(
    ("name", "gap", "known"),
    [
        ("{camera}_{n:03}.mp4", 0, True),
        ("{camera}/GH0{n}0123.mp4", 0, True),
        ("{camera}/Rec_20250617_10000{s}_{hash}.mp4", 1, True),
        ("{hash}_20250617_10000{s}.mp4", 1, True),
        ("{camera} 6-17-2025, 10.00.0{s} AM.mp4", 1, True),
        ("2025-06-17/{camera}_10000{s}.mp4", 1, True),
        ("{camera}_{n:03}.mp4", 1, False),
        ("{camera}_06-07-2025_10-00-0{s}.mp4", 1, False),
    ],
)
def test_files_of_one_view_are_one_camera_whatever_their_names(tmp_path, name, gap, known):
    for view, camera in enumerate(["desk", "door"]):
        for n, s in enumerate([0, 1 + gap]):
            file = name.format(camera=camera, n=n, s=s, hash="QXZW"[2 * view + n] * 3)
            walked(tmp_path / "in" / file, view, range(25 * s, 25 * s + 25))
    if not known:
        with pytest.raises(InputError, match="later file of the camera that recorded desk"):
            open_sources([tmp_path / "in"], 25)
        return
    sources = open_sources([tmp_path / "in"], 25)
    assert [camera.length for camera in sources.cameras] == [50, 50]
    for camera in sources.cameras:
        assert sources.own_seconds(camera, np.array([25])).tolist() == [1 + gap]


def test_a_walk_from_one_blank_view_into_another_is_two_cameras(tmp_path):
    pictures = np.zeros((10, *SIZE[::-1], 3), np.uint8)
    pictures[:5, 20:44, 30:40] = 255
    files = [tmp_path / "cam1.mp4", tmp_path / "cam2.mp4"]
    for file, own in zip(files, (pictures, pictures[::-1]), strict=True):
        write_video(file, iter(own), "libx264")
    assert len(open_sources(files).cameras) == 2
