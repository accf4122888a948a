"""The public sets' real boxes, beside made pictures laid out as their authors publish them."""

import json

import numpy as np
import pytest
import torch
from PIL import Image

from sgccca.core.scenes import to_batch
from sgccca.errors import InputError
from sgccca.io import epfl
from sgccca.io.mvor import mvor
from sgccca.io.terrace_video import _PUBLISHED_FRAMES, terrace_video
from sgccca.io.wildtrack import wildtrack
from sgccca.video import read_pictures
from tests.video.made import number_in, numbered, numbered_video, save_images


def linked(real_data, name, root):
    """A writable tree of links to a set's files."""
    for file in filter(lambda path: path.is_file(), (real_data / name).rglob("*")):
        if file.suffix in (".txt", ".json", ".xml"):
            link = root / file.relative_to(real_data)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(file)
    return root / name


def number_at(recording, camera, frame):
    return number_in(next(read_pictures(recording, camera, [frame])))


def test_epfl_videos_and_img1_folders(real_data, tmp_path):
    base = linked(real_data, "EPFL-Laboratory", tmp_path)
    assert not epfl.laboratory(tmp_path).footage
    save_images(base / "laboratory6-c0/img1", [f"{n:06}.jpg" for n in range(9)], epfl._IMAGE_SIZE)
    (base / "laboratory6-c1/img1").mkdir()
    (base / "laboratory6-c1/img1/readme.md").touch()
    for video in (
        base / "laboratory6-c1/laboratory6-c1.avi",
        base / "6p-c2.avi",
        tmp_path / "6p-c3.avi",
    ):
        numbered_video(video, 9, epfl._IMAGE_SIZE, "mpeg4")
    recording = epfl.laboratory(tmp_path)
    assert [number_at(recording, camera, 7) for camera in range(4)] == [7] * 4


def test_terrace_video_from_the_published_videos_has_the_rigs_boxes(real_data, tmp_path):
    if not (real_data / "Terrace-3fps").is_dir():
        pytest.skip("the rig Terrace-3fps is absent")
    linked(real_data, "EPFL-Terrace", tmp_path)
    video = numbered_video(tmp_path / "terrace1-c0.avi", 120, epfl._IMAGE_SIZE, "mpeg4")
    with pytest.raises(InputError, match=r"nor the video terrace1-c1\.avi; download"):
        terrace_video(tmp_path)
    for camera in (1, 2, 3):
        (tmp_path / f"terrace1-c{camera}.avi").symlink_to(video)

    published, rig = terrace_video(tmp_path), terrace_video(real_data)
    assert np.array_equal(published.frames, _PUBLISHED_FRAMES[rig.frames])
    ours, theirs = to_batch(published), to_batch(rig)
    assert torch.equal(ours.box, theirs.box)
    assert torch.equal(published.identity[ours.row], rig.identity[theirs.row])
    assert number_at(published, "c3", published.frames[1]) == _PUBLISHED_FRAMES[rig.frames[1]]


def test_wildtrack_image_subsets(real_data, tmp_path):
    folder = linked(real_data, "Wildtrack", tmp_path) / "Image_subsets" / "C7"
    save_images(folder, [f"{5 * n:08}.png" for n in range(3)], (1920, 1080))
    assert number_at(wildtrack(tmp_path), "C7", 2) == 2


def test_mvor_days(real_data, tmp_path):
    base = linked(real_data, "MVOR", tmp_path)
    instant = json.loads((base / "camma_mvor_2018_v2.json").read_text())["multiview_images"][500]
    for image in instant["images"]:
        (base / image["file_name"]).parent.mkdir(parents=True)
        Image.fromarray(numbered(image["cam_id"], (640, 480))).save(base / image["file_name"])
    recording = mvor(tmp_path)
    assert [number_at(recording, camera, 500) for camera in range(3)] == [1, 2, 3]
