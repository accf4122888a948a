from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.optimize import least_squares

from sgccca.calibrate.calibration import uncalibrated
from sgccca.calibrate.likelihood import fit_bodies, shrinkage
from sgccca.calibrate.pinholes import Pinholes, squeezes
from sgccca.calibrate.placement import fit_frame
from sgccca.calibrate.views import views_of
from sgccca.geometry.rig import Camera, Rig
from sgccca.simulate import simulate


def test_opencv_projects_the_written_camera_as_it_was_fitted():
    rng, views = np.random.default_rng(0), views_of(uncalibrated(simulate(0, 20, cameras=1)))
    guess = Pinholes.guess(views, 0.9, 0.3)
    fitted = guess.at(guess.params + rng.normal(0, 0.05, 13) + 0.15 * np.eye(13)[10])
    points, camera = (
        rng.uniform([-2, -2, 0], [2, 2, 1.9], (30, 3)),
        fitted.camera(views[0], 0, np.eye(4)),
    )
    pose = np.linalg.solve(camera.intrinsics, camera.projection)
    turn = cv2.Rodrigues(pose[:, :3].copy())[0]
    pixels = cv2.projectPoints(
        points, turn, pose[:, 3].copy(), camera.intrinsics, camera.distortion
    )

    model = fitted.models
    offset = pixels[0] - model["axis"]
    straightened = model["axis"] + (offset / shrinkage(model, offset))[:, 0]
    ideal = np.column_stack([points, np.ones(30)]) @ model["projection"][0].T
    assert abs(straightened - pixels[0][:, 0]).max() > 1
    np.testing.assert_allclose(straightened, ideal[:, :2] / ideal[:, 2:], atol=0.01)


def test_bodies_are_those_of_scipy_s_least_squares():
    rng = np.random.default_rng(0)
    terms, prior = rng.normal(size=(3, 8, 5)), rng.normal(size=(1, 2, 5))
    for own, body, covariance, misfit, occam in zip(terms, *fit_bodies(terms, prior), strict=True):
        rows = np.vstack([own, prior[0]])
        best = least_squares(lambda b, rows=rows: rows @ [*b, 1], np.zeros(4))
        np.testing.assert_allclose(body, best.x, atol=1e-5)
        np.testing.assert_allclose(covariance, np.linalg.inv(best.jac.T @ best.jac), atol=1e-5)
        assert misfit == pytest.approx(2 * best.cost)
        assert occam == pytest.approx(np.linalg.slogdet(covariance)[1] / 2)


@pytest.mark.parametrize(
    ("size", "across", "down", "squeeze"),
    [
        ((960, 1080), 0.5, 1, 2),
        ((1280, 1440), 0.5, 1, 2),
        ((704, 288), 1, 6 / 11, 6 / 11),
        ((1080, 1920), 1, 1, 1),  # a camera that is mounted for a corridor
        ((960, 1080), 1, 1, 1),  # a picture that is cropped
        ((1920, 1080), 1, 0.6, 1),  # hidden legs
    ],
)
def test_squeezed_pictures_are_told_from_others(size, across, down, squeeze):
    recording = simulate(0, 30, cameras=2)
    table = recording.table.assign(w=recording.table.w * across, h=recording.table.h * down)
    rig = Rig.from_cameras([Camera(name, size) for name in "ab"])
    np.testing.assert_allclose(
        squeezes(views_of(replace(recording, rig=rig, table=table))), squeeze
    )


def test_one_very_wrong_camera_does_not_drag_the_frame():
    rng = np.random.default_rng(0)
    own, camera = rng.normal(size=(400, 2)) @ [3, 3j], np.arange(400) % 4
    stated = np.where(camera == 0, 40 + 9 * own, 2j * own.conj() + 5)
    frame, error = fit_frame(own, stated, camera)
    expected = [[0, 2, 0, 5], [2, 0, 0, 0], [0, 0, 2, 0], [0, 0, 0, 1]]
    np.testing.assert_allclose(frame, expected, atol=1e-6)
    assert error[camera > 0].max() < 1e-6
    assert error[camera == 0].min() > 1


def test_a_clearly_skewed_ground_is_followed():
    own = np.random.default_rng(0).normal(size=(400, 2)) @ [3, 3j]
    frame, _ = fit_frame(own, 4 * own.real + 1j * own.imag, np.arange(400) % 2)
    np.testing.assert_allclose(frame, np.diag([4, 1, 2, 1]), atol=1e-6)
