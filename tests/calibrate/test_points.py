import json

import cv2
import numpy as np
import pandas as pd
import pytest

from sgccca.calibrate.points import fit_points
from sgccca.errors import InputError, InputWarning
from sgccca.geometry.rig import Camera
from sgccca.io.own_rig import read_rig_config

DOOR = Camera("door", (1280, 720))
TO_IMAGE = np.array([[120.0, 60, 200], [0, 5, 700], [0, 0.12, 1]])
GROUND = np.array([[0, 0], [6, 0], [6, 8], [0, 8], [3, 1], [1, 4], [5, 5], [2, 7]], dtype=float)


def mapped(matrix, points):
    return cv2.perspectiveTransform(np.asarray(points, float)[None], matrix)[0]


def saved(folder, pixels, ground):
    table = pd.DataFrame(np.hstack([pixels, ground]), columns=list("uvxy")).assign(camera="door")
    table.to_csv(folder / "points.csv", index=False)
    return folder / "points.csv"


@pytest.mark.parametrize("origin", [(0, 0), (500_000, 5_400_000)])
def test_leaves_out_a_wrong_point_and_agrees_with_opencv(tmp_path, origin):
    pixels = mapped(TO_IMAGE, GROUND) + np.random.default_rng(0).normal(0, 1, GROUND.shape)
    pixels[5] += 90
    with pytest.warns(InputWarning, match="line 7"):
        fit = fit_points([DOOR], saved(tmp_path, pixels, GROUND + origin))
    good = np.arange(8) != 5
    assert [point["inlier"] for point in fit.points] == good.tolist()
    expected = mapped(np.linalg.inv(cv2.findHomography(GROUND[good], pixels[good])[0]), pixels)
    found = mapped(fit.cameras[0].homography, pixels) - origin
    np.testing.assert_allclose(found, expected, atol=1e-3)
    errors = np.linalg.norm(expected - GROUND, axis=1)
    np.testing.assert_allclose([point["error"] for point in fit.points], errors, atol=1e-3)


def test_undoes_the_lens_first(tmp_path):
    intrinsics, lens = (
        np.array([[800.0, 0, 640], [0, 800, 360], [0, 0, 1]]),
        np.array([-0.1, 0, 0, 0]),
    )
    world = np.column_stack([GROUND, np.zeros(8)])
    pose = np.array([2.0, 0, 0]), np.array([-3.0, 2, 6])
    pixels = cv2.projectPoints(world, *pose, intrinsics, lens)[0][:, 0]
    camera = Camera("door", (1280, 720), intrinsics=intrinsics, distortion=lens)
    fit = fit_points([camera], saved(tmp_path, pixels, GROUND))
    assert max(point["error"] for point in fit.points) < 1e-3


@pytest.mark.parametrize(
    ("ground", "words"),
    [
        ([[0, 0], [1, 1], [2, 2], [3, 3.01], [5, 5]], "collinear"),
        ([[0, 0], [2, 0], [4, 0], [6, 0], [3, 5]], "collinear"),
        ([[0, 0], [6, 0], [6, 8], [6, 8]], "collinear"),
        ([[0, 0], [6, 0], [6, 8]], "has 3 points"),
    ],
)
def test_refuses_points_that_fix_no_homography(tmp_path, ground, words):
    with pytest.raises(InputError, match=f'points.csv:2: camera "door".*{words}'):
        fit_points([DOOR], saved(tmp_path, mapped(TO_IMAGE, ground), ground))


def test_refuses_points_that_all_but_coincide(tmp_path):
    with pytest.raises(InputError, match="collinear"):
        fit_points([DOOR], saved(tmp_path, mapped(TO_IMAGE, GROUND), 1e-300 * GROUND))


@pytest.mark.parametrize("order", [[1, 0, 2, 3], [0, 1, 2, 3, 6]])
def test_refuses_a_few_points_that_are_wrongly_paired(tmp_path, order):
    pixels = mapped(TO_IMAGE, GROUND[: len(order)])
    with pytest.raises(InputError, match="no one view"):
        fit_points([DOOR], saved(tmp_path, pixels, GROUND[order]))


def test_the_command_writes_the_rig_and_prints_every_point(sgccca, tmp_path):
    (tmp_path / "rig.yaml").write_text("cameras:\n  door: {size: [1280, 720]}\n")
    (tmp_path / "detections.csv").write_text("frame,camera,x,y,w,h\n0,door,600,300,60,180\n")
    pixels = mapped(TO_IMAGE, GROUND)
    words = "calibrate", tmp_path, "--points", saved(tmp_path, pixels, GROUND), "-o"
    status, out, _ = sgccca(*words, tmp_path / "new")
    assert (status, sum(line.startswith("door") for line in out.splitlines())) == (0, 8)
    (camera,) = read_rig_config(tmp_path / "new").cameras
    np.testing.assert_allclose(mapped(camera.homography, pixels), GROUND, atol=1e-6)
    points = json.loads(sgccca(*words, tmp_path / "again", "--json")[1])["points"]
    assert [point["line"] for point in points] == list(range(2, 10))
