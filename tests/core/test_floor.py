import logging
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.linalg import orthogonal_procrustes
from scipy.spatial.transform import Rotation

from benchmarks.faults import in_another_world, turned
from sgccca.core.scale import fit_ground_frame
from sgccca.core.scenes import to_batch
from sgccca.core.upright import upright, upright_rig
from sgccca.geometry.projective import foot_points, transform
from sgccca.geometry.rig import Camera, Rig
from sgccca.io.mvor import mvor
from sgccca.io.wildtrack import wildtrack_detections
from sgccca.simulate import simulate, simulate_with_truth


@pytest.fixture(scope="module")
def truth():
    return simulate_with_truth(3, 60, projection=True, calibration_error=0.0, noise=0.01)


@pytest.fixture
def notes(caplog):
    caplog.set_level(logging.INFO, "sgccca.notes")
    return caplog


def world(rotation=(0, 0, 0), shift=(0, 0, 0), scale=1.0):
    matrix = np.eye(4)
    matrix[:3] = np.column_stack([scale * Rotation.from_rotvec(rotation).as_matrix(), shift])
    return matrix


def positions(recording):
    batch = to_batch(recording)
    return (batch.ground + batch.rig.origin[0])[batch.row.argsort()].double().numpy()


def rigid_error(found, true):
    found, true = found - found.mean(0), true - true.mean(0)
    return np.median(np.hypot(*(found @ orthogonal_procrustes(found, true)[0] - true).T))


@pytest.mark.parametrize(
    ("matrix", "unit"),
    [
        (world((1, 2, 0.5), (3, -2, 7)), 1),
        (world((2, 0, -2), (30, 0, 0), 1000), 1000),
        (world((0.3, 1, 2), (1, 1, 1), 0.037), None),
        (world(shift=(0, 0, -0.75)), 1),  # a board on a table
        (world((0.1, 0, 0)), 1),  # one that leans
        (world(shift=(0, 0, 0.3)), 1),
        (world(shift=(0, 0, 120)), 1),  # heights above the sea
        (world((1, 1, 1)) @ np.diag([1, -1, 1, 1]), 1),  # left-handed
    ],
)
def test_finds_the_floor_in_any_world(truth, notes, matrix, unit):
    found = fit_ground_frame(in_another_world(truth.recording, matrix), unit)
    assert rigid_error(positions(found), positions(truth.recording)) < (0.04 if unit else 0.12)
    assert "z = 0 is not the floor" in notes.text


def test_the_origin_may_be_a_camera(truth):
    projection = truth.rig.projection[0].numpy()
    matrix = np.vstack([np.linalg.qr(projection[::-1, :3].T)[0].T, np.zeros(3)])
    centre = -np.linalg.solve(projection[:, :3], projection[:, 3])
    matrix = np.column_stack([matrix, np.append(-matrix[:3] @ centre, 1)])
    found = fit_ground_frame(in_another_world(truth.recording, matrix), 1)
    assert rigid_error(positions(found), positions(truth.recording)) < 0.04


def test_a_floor_at_y_0_keeps_x_and_z(truth, notes):
    found = fit_ground_frame(in_another_world(truth.recording, world((np.pi / 2, 0, 0))), 1)
    np.testing.assert_allclose(positions(found), positions(truth.recording), atol=1e-3)
    assert "the plane y = 0; positions on it are (x, z)" in notes.text


def test_z_may_point_down(truth, notes):
    found = fit_ground_frame(in_another_world(truth.recording, world((np.pi, 0, 0))), 1)
    np.testing.assert_allclose(positions(found) * [1, -1], positions(truth.recording), atol=1e-3)
    assert "point down" in notes.text


@pytest.mark.parametrize("seed", range(8))
def test_a_floor_at_z_0_stays(notes, seed):
    recording = simulate(seed, 40, "broad", projection=True, hidden_feet=seed / 7)
    fit_ground_frame(recording, 1 if seed % 2 else None)
    assert not notes.text


@pytest.mark.parametrize("read", [mvor, wildtrack_detections])
def test_the_floors_of_public_sets_stay(real_data, notes, read):
    fit_ground_frame(read(real_data))
    assert not notes.text


@pytest.mark.parametrize("projection", [False, True])
@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_turned_camera_gives_the_upright_one_s_batch(turns, projection):
    recording = simulate(0, 30, projection=projection)
    found = fit_ground_frame(turned(recording, 1, turns), 1)
    assert found.rig.turns.tolist() == [0, 4 - turns, 0, 0]
    torch.testing.assert_close(*(b.box[b.row.argsort()] for b in map(to_batch, (found, recording))))
    np.testing.assert_allclose(positions(found), positions(recording), atol=1e-4)


def test_a_camera_that_is_rolled_between_two_quarter_turns(truth):
    recording, rig = truth.recording, truth.rig
    own = recording.camera.numpy() == 1
    feet = torch.nn.functional.pad(truth.position[own], (0, 1))
    projection = rig.projection.clone()
    projection[1] = (
        torch.from_numpy(world((0, 0, 2.3))[:3, :3] + [[0, 0, 900], [0, 0, 900], [0, 0, 0]])
        @ projection[1]
    )
    ends = [transform(projection[1], feet + torch.tensor([0, 0, z]))[0] for z in (0.25, 1.45)]
    radius = (ends[0] - ends[1]).norm(dim=1, keepdim=True) * 0.25 / 1.2
    corner, table = torch.minimum(*ends) - radius, recording.table.copy()
    table.loc[own, ["x", "y", "w", "h"]] = torch.hstack(
        [corner, torch.maximum(*ends) + radius - corner]
    ).numpy()
    cameras = [
        Camera(f"c{k}", (2000, 2000) if k == 1 else tuple(rig.size[k].tolist()), None, m)
        for k, m in enumerate(projection)
    ]
    found = fit_ground_frame(replace(recording, table=table, rig=Rig.from_cameras(cameras)), 1)
    assert np.median(np.hypot(*(positions(found) - truth.position.numpy())[own].T)) < 0.15


def test_a_turned_camera_in_another_world(truth):
    moved = in_another_world(turned(truth.recording, 0, 2), world((1, 0, 2), (0, 5, 1)))
    assert rigid_error(positions(fit_ground_frame(moved, 1)), positions(truth.recording)) < 0.04


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_lens_turns_with_its_picture(truth, turns):
    rig = truth.rig
    terms = [-0.2, 0.05, 0.01, -0.02, 0, 0, 0, 0, 0.01, 0.003, -0.02, 0.002]
    lens = [[500, 0, 300], [0, 520, 250], [0, 0, 1]]
    cameras = [
        Camera(name, tuple(size), None, matrix, lens, terms)
        for name, size, matrix in zip(rig.names, rig.size.tolist(), rig.projection, strict=True)
    ]
    rig = replace(Rig.from_cameras(cameras), turns=torch.full((4,), turns).double())
    points = replace(truth.recording, rig=rig, table=truth.recording.table.assign(w=0.0, h=0.0))
    ground = upright_rig(rig).to_ground(foot_points(upright(points).box), points.camera)
    expected = rig.to_ground(foot_points(points.box), points.camera)
    torch.testing.assert_close(ground, expected, equal_nan=True, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(("seed", "frames", "people"), [(69, 10, 2), (88, 300, 1)])
def test_a_few_legless_people_do_not_tilt_the_floor_under_upright_cameras(seed, frames, people):
    rough = {"hidden_feet": 0.4, "calibration_error": 0.3, "projection": True}
    given = simulate(seed, frames, "room", cameras=2, people=people, fps=25, **rough)
    assert (fit_ground_frame(given).rig.floor.numpy() == np.eye(4)).all()
