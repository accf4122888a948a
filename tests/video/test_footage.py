from dataclasses import replace

import av
import numpy as np
import pytest
from PIL import Image

from benchmarks.footage import write_video
from sgccca.errors import InputError
from sgccca.video import read_pictures
from tests.video.made import (
    SIZE,
    number_in,
    numbered,
    numbered_video,
    recording_of,
    remux,
    save_images,
)


def numbers(recording, frames):
    return [number_in(picture) for picture in read_pictures(recording, "a", frames)]


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("v.mp4", "libx264", {"g": "12", "bf": "3"}),
        ("v.mp4", "libx264", {"x264-params": "open-gop=1:keyint=12:bframes=3:b-adapt=0"}),
        ("v.mkv", "libx264", {"g": "12", "bf": "3"}),
        ("v.mov", "mpeg4", {"g": "12", "bf": "2"}),
        ("v.webm", "libvpx", {"g": "12"}),
        ("v.avi", "libx264", {"g": "12", "bf": "3"}),
        ("v.avi", "mpeg4", {"g": "12", "bf": "2"}),
        ("v.ts", "mpeg2video", {"g": "12", "bf": "2"}),
        ("12:00 é.h264", "libx264", {"g": "12"}),
    ],
)
def test_every_picture_of_a_video_is_found_in_any_order(tmp_path, name, codec, options):
    recording = recording_of(numbered_video(tmp_path / name, 50, codec=codec, **options))
    frames = [*range(50), *np.random.default_rng(0).permutation(50).tolist(), 7, 7]
    assert numbers(recording, frames) == frames
    with pytest.raises(InputError, match=r"has 50 pictures, but picture 50 \(from 0\) is needed"):
        numbers(recording, [0, 50])


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts"])
@pytest.mark.parametrize("skipped", [0, 17])
def test_intra_refresh_gives_the_pixels_of_a_plain_decoder(tmp_path, suffix, skipped):
    texture = np.random.default_rng(0).integers(0, 256, (16, 24, 3), np.uint8)
    pictures = (np.roll(texture.repeat(4, 0).repeat(4, 1), n, 1) for n in range(90))
    options = {"x264-params": "intra-refresh=1:keyint=10:bframes=0:scenecut=0:repeat-headers=1"}
    whole = write_video(tmp_path / "whole.mp4", pictures, **options)
    video = remux(whole, tmp_path / f"v{suffix}", lambda packets: packets[skipped:])
    with av.open(str(video)) as container:
        plain = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    frames = np.random.default_rng(0).permutation(len(plain))
    for frame, picture in zip(frames, read_pictures(recording_of(video), 0, frames), strict=True):
        assert np.array_equal(picture, plain[frame]), frame


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_a_video_cut_between_key_pictures_is_numbered_as_a_plain_decoder_does(tmp_path, suffix):
    whole = numbered_video(tmp_path / "whole.mp4", 50, g="12", bf="0", sc_threshold="0")
    cut = remux(whole, tmp_path / f"cut{suffix}", lambda packets: packets[5:])
    with av.open(str(cut)) as container:
        plain = [number_in(frame.to_image()) for frame in container.decode(video=0)]
    assert numbers(recording_of(cut), range(len(plain))[::-1]) == plain[::-1]


def test_a_changing_frame_rate_moves_no_picture(tmp_path):
    def slow_down(packets):
        for packet in packets:
            packet.pts = packet.dts = packet.pts + max(packet.pts - 9000, 0) * 3
        return packets

    steady = numbered_video(tmp_path / "steady.mp4", 50, g="12", bf="0")
    recording = recording_of(remux(steady, tmp_path / "v.mp4", slow_down))
    assert numbers(recording, [49, 3, 30]) == [49, 3, 30]


def test_a_phone_video_and_a_photo_are_turned_upright(tmp_path):
    lying = numbered_video(tmp_path / "lying.mp4", 6)
    video = remux(lying, tmp_path / "v.mp4", list, rotation=90)
    (tmp_path / "photos").mkdir()
    exif = Image.Exif()
    exif[0x0112] = 8  # show turned counter-clockwise
    Image.fromarray(numbered(5)).save(tmp_path / "photos" / "0.jpg", exif=exif)
    for source, frame in ((video, 5), (tmp_path / "photos", 0)):
        [picture] = read_pictures(recording_of(source, size=SIZE[::-1]), 0, [frame])
        assert number_in(np.rot90(picture, -1)) == 5


def test_the_first_picture_may_come_later(tmp_path):
    recording = recording_of(numbered_video(tmp_path / "v.mp4", 30), first=4)
    assert numbers(recording, [-4, 1, 25]) == [0, 5, 29]
    with pytest.raises(InputError, match="frame -5 lies before the first picture"):
        numbers(recording, [-5])


@pytest.mark.parametrize("camera", [-1, 1])
def test_a_camera_number_outside_the_rig(tmp_path, camera):
    with pytest.raises(InputError, match=f"the rig has no camera {camera}"):
        next(read_pictures(recording_of(tmp_path), camera, [0]))


def test_a_replaced_video_is_read_afresh(tmp_path):
    recording = recording_of(numbered_video(tmp_path / "v.mp4", 5))
    assert numbers(recording, [4]) == [4]
    numbered_video(tmp_path / "v.mp4", 9)
    assert numbers(recording, [8]) == [8]


def test_a_folder_is_read_in_natural_order_without_its_other_files(tmp_path):
    folder = save_images(tmp_path / "[a]", [f"f{n}.{'PNG' if n % 2 else 'jpg'}" for n in range(12)])
    for stray in ("._f0.jpg", "Thumbs.db", "readme.md"):
        (folder / stray).write_text("not a picture")
    assert numbers(recording_of(folder), range(12)) == list(range(12))
    with pytest.raises(InputError, match="there are 12 images, but picture 12"):
        numbers(recording_of(folder), [12])


@pytest.mark.parametrize("mode", ["L", "P", "RGBA", "I;16"])
def test_any_kind_of_image_becomes_rgb(tmp_path, mode):
    grey = np.full(SIZE[::-1], 100, np.uint8)
    deep = Image.fromarray(grey.astype(np.uint16) * 257)
    (deep if mode == "I;16" else Image.fromarray(grey).convert(mode)).save(tmp_path / "x.png")
    [picture] = read_pictures(recording_of({3: tmp_path / "x.png"}), "a", [3])
    assert picture.getpixel((0, 0)) == (100, 100, 100)


def test_faults_are_named(tmp_path):
    video = numbered_video(tmp_path / "v.mp4", 20)
    (tmp_path / "half.mp4").write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    (tmp_path / "empty.avi").touch()
    (tmp_path / "text.png").write_text("not a picture")
    faults = {
        r'v\.mp4: the picture is 96×64.*"a" the size 192×128': recording_of(video, size=(192, 128)),
        r"half\.mp4: cannot be read as video": recording_of(tmp_path / "half.mp4"),
        r"empty\.avi: cannot be read as video": recording_of(tmp_path / "empty.avi"),
        r"gone\.mp4: there is no such video": recording_of(tmp_path / "gone.mp4"),
        r"text\.png: cannot be read as an image": recording_of({0: tmp_path / "text.png"}),
        r"gone\.png: this picture is missing": recording_of({0: tmp_path / "gone.png"}),
        'camera "a" has no pictures': replace(recording_of(video), footage={}),
    }
    for message, recording in faults.items():
        with pytest.raises(InputError, match=message):
            numbers(recording, [0])


@pytest.mark.parametrize("suffix", [".mkv", ".avi"])
def test_a_video_that_breaks_off_is_too_short(tmp_path, suffix):
    video = numbered_video(tmp_path / f"v{suffix}", 200, codec="mpeg4")
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    assert numbers(recording_of(video), [10]) == [10]
    with pytest.raises(InputError, match="but picture 199"):
        numbers(recording_of(video), [199])
