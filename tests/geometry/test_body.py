import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from sgccca import Camera, Rig
from sgccca.geometry.body import (
    FEET,
    HEAD,
    RADIUS,
    SIDE,
    body_boxes,
    box_edges,
    share_covered,
    share_in_view,
    viewpoints,
)

SIZE, LENS = (1280, 720), np.array([[700.0, 0, 640], [0, 700, 360], [0, 0, 1]])
CAMERA = np.zeros(50, int)


def pose(centre=(0, -7, 3), tilt=110, roll=0):
    rotation = Rotation.from_euler("xz", [tilt, roll], degrees=True).as_matrix()
    return np.column_stack([rotation, -rotation @ centre])


def rig_of(extrinsics, **lens):
    lens |= {"intrinsics": LENS} if lens else {}
    return Rig.from_cameras([Camera("a", SIZE, projection=LENS @ extrinsics, **lens)])


def bodies():
    """Children, and people who sit, among them."""
    return np.random.default_rng(0).uniform([-2, -1.5, 1.0, 0.2], [2, 1.5, 2.0, 0.3], (50, 4))


def excess(rig, box, body):
    edges = box_edges(rig, box, CAMERA)
    return np.einsum("nij,nj->ni", edges.slope, body) + edges.offset


RIGS = {
    "plain": rig_of(pose()),
    "on its side": rig_of(pose(roll=90)),
    "diagonal": rig_of(pose(roll=40)),
    "overhead": rig_of(pose((0, 0, 6), 180)),
    "barrel": rig_of(pose(), distortion=[-0.25, 0.05, 0.002, 0.001]),
    "fisheye": rig_of(pose((0, -4, 3), 120), distortion=[0.02, 0.01, 0, 0], fisheye=True),
}


@pytest.mark.parametrize("name", RIGS)
def test_a_body_touches_every_edge_of_its_box(name):
    rig, body = RIGS[name], bodies()
    error = abs(excess(rig, body_boxes(rig, body, CAMERA), body))
    assert np.median(error) < 0.01
    assert error.max() < 0.07


@pytest.mark.parametrize("fisheye", [False, True])
def test_a_thin_body_reaches_from_its_feet_to_its_head_as_opencv_projects_them(fisheye):
    terms, extrinsics = np.array([-0.1, 0.02, 0.003, 0.001]), pose()
    body = bodies() * [1, 1, 1, 0]
    box = body_boxes(rig_of(extrinsics, distortion=terms, fisheye=fisheye), body, CAMERA)
    project = cv2.fisheye.projectPoints if fisheye else cv2.projectPoints
    for edge, height in ((1, 1), (3, 0)):
        points = (body[:, :3] * [1, 1, height])[:, None]
        turn, shift = cv2.Rodrigues(extrinsics[:, :3])[0], extrinsics[:, 3].copy()
        pixels = project(points, turn, shift, LENS, terms)[0][:, 0]
        np.testing.assert_allclose(box[:, edge], pixels[:, 1], atol=1e-6)


def test_a_homography_serves_as_well_as_the_full_calibration():
    full, body = RIGS["plain"], bodies()
    flat = Rig.from_cameras([Camera("a", SIZE, homography=full.homography[0].numpy())])
    np.testing.assert_allclose(
        body_boxes(flat, body, CAMERA), body_boxes(full, body, CAMERA), atol=1e-6
    )


def test_edges_know_what_they_touch_and_where_the_picture_cuts_them():
    body = np.array([[0, 0, 1.7, RADIUS], [0, -4.6, 1.7, RADIUS]])
    box = body_boxes(RIGS["plain"], body, CAMERA[:2]).clip(0, SIZE * 2)
    edges = box_edges(RIGS["plain"], box, CAMERA[:2])
    assert edges.part[0].tolist() == [SIDE, HEAD, SIDE, FEET]
    assert edges.cut.tolist() == [[False] * 4, [False, False, False, True]]
    turned = box_edges(
        RIGS["on its side"], body_boxes(RIGS["on its side"], body, CAMERA[:2]), CAMERA[:2]
    )
    assert sorted(turned.part[0, [0, 2]]) == [HEAD, FEET]


def test_what_is_in_view():
    frustum = viewpoints(RIGS["plain"]).frustum[0]
    shares = [share_in_view(frustum, np.array([0, y, 1.7, RADIUS])) for y in (0, -5, -9)]
    assert (shares[0], 0.2 < shares[1] < 0.8, shares[2]) == (1, True, 0)


def test_cover_agrees_with_rays_cast_at_the_body():
    rng, centre, body = np.random.default_rng(0), np.array([0, -7, 3.0]), [0, 0, 1.7, RADIUS]
    across, up = np.meshgrid(np.linspace(-RADIUS, RADIUS, 101), np.linspace(0, 1.7, 101))
    for x, y in rng.uniform([-0.6, -4], [0.6, 1], (40, 2)):
        along = (y + 7) / 7
        ray_x, ray_z = along * across, 3 + along * (up - 3)
        hidden = (along < 1) & (abs(ray_x - x) < RADIUS) & (ray_z < 0.9 * 1.7)
        found = share_covered(centre, np.array(body), np.array([x, y, 1.7, RADIUS]))
        assert found == pytest.approx(hidden.mean(), abs=0.03)
