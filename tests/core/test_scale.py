from dataclasses import replace

import numpy as np
import pytest
import torch

from sgccca.core.scale import fit_ground_frame
from sgccca.errors import InputError
from sgccca.geometry.person import full_projection
from sgccca.geometry.projective import camera_centre, foot_points
from sgccca.geometry.rig import Camera, Rig
from sgccca.simulate import simulate, simulate_with_truth

MAP_ORIGIN = torch.tensor([-412_345.0, -5_412_345.0], dtype=torch.float64)


def as_given(recording, units_per_metre, uncalibrated=()):
    """The recording as a user would bring it, on a map and in some unit."""
    rig = recording.rig.reframed(MAP_ORIGIN, 1 / units_per_metre)
    kind = "projection" if rig.has_projection.all() else "homography"
    cameras = [
        Camera(name, tuple(size), **({} if name in uncalibrated else {kind: -matrix.numpy()}))
        for name, size, matrix in zip(rig.names, rig.size.tolist(), getattr(rig, kind), strict=True)
    ]
    return replace(recording, rig=Rig.from_cameras(cameras))


def ground(recording):
    return recording.rig.to_ground(foot_points(recording.box), recording.camera)


@pytest.mark.parametrize("units", [0.001, 1, 1000])
@pytest.mark.parametrize(
    "conditions",
    [{}, {"projection": True}, {"camera_height": 9}, {"setback": 1}, {"hidden_feet": 0.4}],
    ids=str,
)
def test_the_unit_is_found_from_box_heights(units, conditions):
    fitted = fit_ground_frame(as_given(simulate(0, 60, stay=3, **conditions), units))
    assert fitted.rig.units_per_metre[0] == pytest.approx(units, rel=0.08)
    assert ground(fitted).nanmedian(0).values.abs().max() < 1e-3


def test_a_given_unit_is_kept_and_map_coordinates_come_back():
    recording = simulate(1, 20)
    fitted = fit_ground_frame(as_given(recording, 100), units_per_metre=100)
    assert fitted.rig.units_per_metre[0] == 100
    on_map = ground(fitted) + fitted.rig.origin[0]
    torch.testing.assert_close(on_map, ground(recording) - MAP_ORIGIN, rtol=0, atol=1e-4)
    assert fit_ground_frame(fitted, 100).rig.units_per_metre[0] == 100


def test_row_order_does_not_matter():
    recording = as_given(simulate(2, 20), 50)
    shuffled = recording.take(np.random.default_rng(0).permutation(len(recording)))
    first, second = fit_ground_frame(recording).rig, fit_ground_frame(shuffled).rig
    assert torch.equal(first.homography, second.homography)


def test_boxes_without_height_say_nothing_about_the_unit():
    recording = simulate(1, 1)
    points = replace(recording, table=recording.table.assign(w=0.0, h=0.0))
    assert fit_ground_frame(points).rig.units_per_metre[0] == 1


def test_uncalibrated_cameras_and_empty_tables_are_tolerated():
    recording = simulate(3, 30)
    partly = fit_ground_frame(as_given(recording, 100, uncalibrated=["c0"])).rig
    assert partly.units_per_metre[0] == pytest.approx(100, rel=0.08)
    assert partly.has_homography.tolist() == [False, True, True, True]
    blind = as_given(recording, 100, uncalibrated=recording.rig.names)
    for nothing in (blind, recording.take(np.arange(0))):
        assert fit_ground_frame(nothing).rig.units_per_metre[0] == 1


@pytest.mark.parametrize("units", [0, -1, float("nan"), float("inf")])
def test_an_impossible_unit_is_refused(units):
    with pytest.raises(InputError, match="positive"):
        fit_ground_frame(simulate(0, 1), units)


@pytest.mark.parametrize("seed", range(4))
def test_a_homography_implies_the_true_camera(seed):
    truth = simulate_with_truth(seed, 1, calibration_error=0, camera_height=2 + 3 * seed)
    implied = full_projection(truth.recording.rig)
    torch.testing.assert_close(camera_centre(implied), camera_centre(truth.rig.projection))
