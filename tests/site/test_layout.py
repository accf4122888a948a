from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from matplotlib.path import Path as Polygon
from PIL import Image

from sgccca.errors import InputError, InputWarning
from sgccca.geometry.outline import Outline
from sgccca.geometry.rig import Camera, Rig
from sgccca.io.own_rig import RigConfig, read_rig_config, write_rig_config
from sgccca.site import Site
from sgccca.site.layout import mapped

CAMERAS = "cameras:\n  door: {size: [640, 480], homography: [[1, 0, 0], [0, 1, 0], [0, 0, 1]]}\n"
PLAN = "plan: {image: floor.png, points: [[20, 30, 0, 0], [820, 30, 8, 0], [820, 530, 8, 5]]}\n"
SHAPES = """
zones:
  no: [[1, 1], [3, 1], [3, 2], [1, 2]]
  01: {camera: door, pixels: [[100, 100], [300, 100], [300, 200], [100, 200]]}
  レジ: {plan: [[120, 130], [320, 130], [320, 230], [120, 230], [120, 130]]}
lines:
  a: [[1, 0], [2, 0]]
  b: {camera: door, pixels: [[100, 0], [200, 0]]}
  c: {plan: [[120, 30], [220, 30]]}
"""
GROUND = np.random.default_rng(0).uniform(-15, 15, (4000, 2))


def inside(area, rig, ground):
    return Site.of(RigConfig("rig.yaml", (), area=area), rig).holds(ground)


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


def test_a_shape_is_the_same_in_metres_in_a_camera_and_on_the_plan(tmp_path):
    Image.new("RGB", (900, 600)).save(tmp_path / "floor.png")
    (tmp_path / "rig.yaml").write_text(f"{CAMERAS}{PLAN}{SHAPES}", encoding="utf-8")
    config = read_rig_config(tmp_path)
    copy = read_rig_config(write_rig_config(config, tmp_path / "copy"))
    assert (copy.zones, copy.lines) == (config.zones, config.lines)
    assert copy.plan == replace(config.plan, image=tmp_path / "copy" / "floor.png")
    site = Site.of(copy, Rig.from_cameras(copy.cameras, 100).reframed(torch.tensor([3.0, 4.0])))
    assert list(site.zones) == ["no", "01", "レジ"]
    assert all(zone.bounds == pytest.approx((1, 1, 3, 2)) for zone in site.zones.values())
    assert all(ends == pytest.approx(np.array([[1, 0], [2, 0]])) for ends in site.lines.values())
    assert mapped(site.to_map, np.array([4, 2.5])) == pytest.approx([420, 280])


@pytest.mark.parametrize("y", [1, -1])
def test_right_is_right_as_seen_from_above_whichever_way_y_points(y):
    """The picture is a view from above, and walking up it, one's right is its right."""
    rig = Rig.from_cameras([Camera("top", (640, 480), np.diag([1, y, 1]))])
    site = Site.of(RigConfig("rig.yaml", (), lines={"up": Outline(((9, 99), (9, 9)), "top")}), rig)
    assert site.forward("up") == pytest.approx([1, 0])
    assert mapped(site.to_map, site.lines["up"]) == pytest.approx(np.array([[9, 99], [9, 9]]))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("area: [[0, 0], [8, 5]]", "three or more corners"),
        ("area: [0, 0, 8, 5]", "three or more corners"),
        ("area: (0, 0), (8, 0), (8, 5)", "three or more corners"),
        ("area: [[0, 0], [8, 0], [0, 5], [8, 5]]", "crosses itself"),
        ("area: [[0, 0], [1, 1], [2, 2]]", "encloses nothing"),
        ("area: {camera: dor, pixels: [[0, 0], [8, 0], [8, 5]]}", 'did you mean "door"'),
        ("area: {pixels: [[0, 0], [8, 0], [8, 5]]}", "has the keys pixels"),
        ("zones: [[0, 0], [8, 0], [8, 5]]", "have no names"),
        ("zones: {till: }", 'zone "till" is not a list'),
        ("zones: {till: {plan: [[0, 0], [8, 0], [8, 5]]}}", "the plan, which is not named"),
        ("lines: {door: [[0, 0], [8, 0], [8, 5]]}", "two different points"),
        ("lines: {door: [[1, 1], [1, 1]]}", "two different points"),
        ("plan: {points: [[0, 0, 0, 0]]}", "has no image"),
        ("plan: {image: floor.png, points: [[0, 0, 0, 0], [9, 9, 1, 1]]}", "three or more rows"),
        ("plan: {image: floor.png, points: [[0,0,0,0], [1,1,1,0], [2,2,0,1]]}", "on one line"),
    ],
)
def test_a_wrong_shape_is_refused_with_its_line(text, cause, tmp_path):
    Image.new("RGB", (9, 9)).save(tmp_path / "floor.png")
    (tmp_path / "rig.yaml").write_text(f"{CAMERAS}{text}\n")
    with pytest.raises(InputError, match=f"rig.yaml:3: .*{cause}"):
        read_rig_config(tmp_path)


@pytest.mark.parametrize("note", ["area: lobby", "zones: [bar, hall]", "lines: 2", "plan: to do"])
def test_a_stored_rig_with_a_note_under_such_a_key_still_opens(note, tmp_path):
    (tmp_path / "rig.yaml").write_text(f"{CAMERAS}{note}\n")
    with pytest.warns(InputWarning, match="is ignored"):
        config = read_rig_config(tmp_path)
    assert not any([config.area, config.zones, config.lines, config.plan])
