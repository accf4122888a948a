import cv2
import numpy as np
import pandas as pd
import pytest
import torch
from scipy.spatial.transform import Rotation
from torch.testing import assert_close

from sgccca import Camera, InputError, Recording, Rig
from sgccca.geometry import projective

K = np.array([[900.0, 0, 640], [0, 880, 350], [0, 0, 1]])
RVEC = np.array([1.9, 0.1, -0.1])
TVEC = np.array([20.0, 150, 700])  # centimetres
PROJECTION = K @ np.c_[Rotation.from_rotvec(RVEC).as_matrix(), TVEC]
PLACES = np.random.default_rng(0).uniform(-250, 250, (50, 2))
FIRST = torch.zeros(50, dtype=torch.long)


def pixels(distortion=None):
    points = np.c_[PLACES, np.zeros(50)]
    return torch.tensor(cv2.projectPoints(points, RVEC, TVEC, K, distortion)[0][:, 0])


@pytest.mark.parametrize("factor", [1, -1, 1e-9, -1e9])
@pytest.mark.parametrize("terms", [0, 5, 8, 12])
def test_opencvs_pixels_come_back_to_the_ground(factor, terms):
    lens = np.array([-0.25, 0.08, 1e-3, -2e-3, 0.01, 0.02, 0.01, 0.005, 1e-3, 0, 2e-3, 1e-3])[
        :terms
    ]
    lens = lens if terms else None
    camera = Camera("a", (1280, 720), projection=factor * PROJECTION, intrinsics=K, distortion=lens)
    rig = Rig.from_cameras([camera], units_per_metre=100)
    assert_close(rig.to_ground(pixels(lens), FIRST), torch.tensor(PLACES / 100))


@pytest.mark.parametrize("terms", [None, [0.04, 0.02, -0.01, 0.002], [-0.05, 0.01, 0, 0]])
def test_opencvs_fisheye_pixels_come_back_beside_an_ordinary_lens(terms):
    wide, lens = K * [[0.4, 1, 1], [1, 0.4, 1], [1, 1, 1]], np.array([-0.25, 0.08, 0, 0])
    places = np.c_[PLACES * [12, 2], np.zeros(50)]  # up to 85° from the axis
    seen = cv2.fisheye.projectPoints(places[None], RVEC, TVEC, wide, np.array(terms or [0.0] * 4))
    rig = Rig.from_cameras(
        [
            Camera("a", (1280, 720), None, PROJECTION, K, lens),
            Camera(
                "b", (1280, 720), None, wide @ np.linalg.solve(K, PROJECTION), wide, terms, 0, True
            ),
        ]
    )
    ahead = torch.tensor(np.c_[places, np.ones(50)] @ PROJECTION[2] > 100)
    expected = torch.tensor(places[:, :2])[ahead]
    assert_close(rig.to_ground(torch.tensor(seen[0][0]), FIRST + 1)[ahead], expected)
    both = rig.to_ground(
        torch.cat([pixels(lens), torch.tensor(seen[0][0])]), torch.cat([FIRST, FIRST + 1])
    )
    assert_close(both[:50], torch.tensor(PLACES))
    assert_close(both[50:][ahead], expected)


def test_a_fisheye_pixel_beyond_a_right_angle_stays_on_its_side():
    rig = Rig.from_cameras([Camera("a", (1280, 720), intrinsics=K, fisheye=True)])
    ideal = rig.undistort(torch.tensor([[640, 350], [640 + 900 * 1.7, 350]]), FIRST[:2])
    assert_close(ideal[:, 0], torch.tensor([640, 640 + 900 * np.tan(np.radians(89))]))


@pytest.mark.parametrize("sign", [1, -1])
def test_a_point_above_the_horizon_has_no_position(sign):
    homography = sign * np.array([[1.0, 0, 0], [0, 0, 1000], [0, 1, -100]])  # horizon at row 100
    rig = Rig.from_cameras([Camera("a", (640, 480), homography)])
    ground = rig.to_ground(torch.tensor([[5.0, 99], [5, 100], [5, 200]]), FIRST[:3])
    assert ground[:2].isnan().all()
    assert ground[2].tolist() == [0.05, 10]


def test_map_coordinates_keep_their_millimetres():
    to_map = np.array([[0.01, 0, 5e6], [0, 0.01, 4e6], [0, 0, 1]])
    homography = to_map @ np.linalg.inv(PROJECTION[:, [0, 1, 3]])
    rig = Rig.from_cameras([Camera("a", (1280, 720), homography)])
    rig = rig.reframed(torch.tensor([5e6, 4e6], dtype=torch.float64))
    assert_close(rig.to_ground(pixels(), FIRST), torch.tensor(PLACES / 100), rtol=0, atol=1e-6)
    assert rig.origin.tolist() == [[5e6, 4e6]]


def test_the_jacobian_equals_autograd():
    homography, pixel = projective.ground_homography(torch.tensor(PROJECTION)), pixels()[0]
    expected = torch.func.jacrev(lambda p: projective.transform(homography, p)[0])(pixel)
    assert_close(projective.jacobian(homography, pixel), expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"w": [1, -1]}, "row 1 .* impossible box"),
        ({"x": [np.nan, 1]}, "row 0 .* impossible box"),
        ({"camera": [0, 1]}, "row 1 .* camera not in the rig"),
    ],
)
def test_a_recording_refuses_bad_rows(change, message):
    table = pd.DataFrame({name: [0, 0] for name in ("frame", "camera", *"xywh")} | change)
    with pytest.raises(InputError, match=message):
        Recording(Rig.from_cameras([Camera("a", (9, 9))]), table)
