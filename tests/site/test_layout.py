from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from matplotlib.path import Path as Polygon

from sgccca.errors import InputError, InputWarning
from sgccca.geometry.outline import Outline
from sgccca.geometry.rig import Camera, Rig
from sgccca.io.own_rig import read_rig_config, write_rig_config
from sgccca.site import Site

CAMERAS = "cameras:\n  door: {size: [640, 480], homography: [[1, 0, 0], [0, 1, 0], [0, 0, 1]]}\n"
GROUND = np.random.default_rng(0).uniform(-15, 15, (4000, 2))


def inside(area, rig, ground):
    return Site.drawn(rig, area, {}, {}, None, "rig.yaml").holds(ground)


def config_with(area, folder):
    (folder / "rig.yaml").write_text(f"{CAMERAS}area: {area}\n")
    return read_rig_config(folder)


def test_an_area_in_metres_ignores_the_rigs_own_origin(tmp_path):
    config = config_with("[[0, 0], [8, 0], [8, 5], [4, 1], [0, 5]]", tmp_path)
    rig = Rig.from_cameras(config.cameras).reframed(torch.tensor([3.0, 4.0]))
    expected = Polygon(config.area.corners).contains_points(GROUND)
    assert (inside(config.area, rig, GROUND) == expected).all()
    assert inside(config.area, rig, np.array([[8, 2], [np.nan, 2]])).tolist() == [True, False]
    assert inside(None, rig, GROUND).all()


def test_an_area_in_pixels_follows_the_lens_and_may_pass_the_horizon():
    lens = np.array([[800.0, 0, 640], [0, 800, 360], [0, 0, 1]])
    pose = np.array([[1.0, 0, 0, 0], [0, 0, -1, 2], [0, 1, 0, 5]])
    terms = np.array([0.2, 0, 0, 0])
    camera = Camera("a", (1280, 720), projection=lens @ pose, intrinsics=lens, distortion=terms)
    rig = Rig.from_cameras([camera]).reframed(torch.tensor([1.0, 2.0]))
    area = Outline(((100, 100), (900, 100), (1200, 700), (50, 650)), "a")
    points = np.column_stack([GROUND, np.zeros(len(GROUND))])
    pixels = cv2.projectPoints(points, cv2.Rodrigues(pose[:, :3])[0], pose[:, 3], lens, terms)[0]
    expected = Polygon(area.corners).contains_points(pixels[:, 0]) & (GROUND[:, 1] > -5)
    assert expected.sum() > 500
    assert (inside(area, rig, GROUND) == expected).all()
    with pytest.raises(InputError, match="has no calibration"):
        inside(area, Rig.from_cameras([replace(camera, projection=None)]), GROUND)


@pytest.mark.parametrize("area", ["{}", "{{camera: door, pixels: {}}}"])
def test_an_area_is_written_back(area, tmp_path):
    config = config_with(area.format([[0, 0.5], [8, 0], [8, 5]]), tmp_path)
    assert config.area.corners == ((0, 0.5), (8, 0), (8, 5))
    assert read_rig_config(write_rig_config(config, tmp_path / "copy")).area == config.area


@pytest.mark.parametrize(
    ("area", "cause"),
    [
        ("[[0, 0], [8, 5]]", "three or more corners"),
        ("[0, 0, 8, 5]", "three or more corners"),
        ("(0, 0), (8, 0), (8, 5)", "three or more corners"),
        ("[[0, 0], [8, 0], [0, 5], [8, 5]]", "crosses itself"),
        ("[[0, 0], [1, 1], [2, 2]]", "encloses nothing"),
        ("{camera: dor, pixels: [[0, 0], [8, 0], [8, 5]]}", 'did you mean "door"'),
        ("{pixels: [[0, 0], [8, 0], [8, 5]]}", "has the keys pixels"),
    ],
)
def test_a_wrong_area_is_refused_with_its_line(area, cause, tmp_path):
    with pytest.raises(InputError, match=f"rig.yaml:3: .*{cause}"):
        config_with(area, tmp_path)


def test_a_stored_rig_with_a_note_called_area_still_opens(tmp_path):
    with pytest.warns(InputWarning, match="no polygon"):
        assert config_with("lobby", tmp_path).area is None
