from dataclasses import replace

import cv2
import numpy as np

from sgccca.calibrate import pinholes as model
from sgccca.calibrate.calibration import uncalibrated
from sgccca.calibrate.observations import Observations
from sgccca.calibrate.placement import fit_frame
from sgccca.simulate import simulate


def test_opencv_projects_the_written_camera_as_it_was_fitted():
    rng, recording = np.random.default_rng(0), uncalibrated(simulate(0, 20, cameras=1))
    guess = model.Pinholes.guess(recording.rig, Observations.sample(recording, 0, rng))
    pinholes = replace(guess, params=guess.params + rng.normal(0, 0.05, 12) + 0.2 * np.eye(12)[10])
    head = rng.uniform([-2, -2, 1.5], [2, 2, 1.9], (30, 3))
    above_all = np.full(30, -9.0)  # a middle row that puts the middle column at the head
    variants = pinholes.params.T[:, None], pinholes.pivot, np.zeros(30, int), head.T[:, None]
    drawn = model.draw_boxes(*variants, above_all)[:2, 0].T

    camera = pinholes.camera(recording.rig, 0, np.eye(4))
    pose = np.linalg.solve(camera.intrinsics, camera.projection)
    turn = cv2.Rodrigues(pose[:, :3].copy())[0]
    pixels = cv2.projectPoints(head, turn, pose[:, 3].copy(), camera.intrinsics, camera.distortion)
    size = np.array(camera.size)
    np.testing.assert_allclose(drawn * size.max() + size / 2, pixels[0][:, 0], atol=1e-6)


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
