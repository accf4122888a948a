from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import torch

from benchmarks.faults import spoil_homographies, turned
from sgccca.calibrate import calibrate, self_calibrated
from sgccca.calibrate.agreement import PARTNERS
from sgccca.calibrate.calibration import complete_rig, uncalibrated
from sgccca.calibrate.correspondences import nearest_pairs
from sgccca.check import check
from sgccca.core.recording import Recording
from sgccca.core.scale import fit_ground_frame
from sgccca.errors import InputWarning
from sgccca.geometry.projective import camera_centre, foot_points
from sgccca.geometry.rig import Camera, Rig
from sgccca.io import epfl, wildtrack
from sgccca.simulate import simulate, simulate_with_truth


@pytest.fixture(scope="module")
def square():
    return simulate_with_truth(3, 300, cameras=3, calibration_error=0)


@pytest.fixture(scope="module")
def recovered(square):
    return calibrate(uncalibrated(square.recording))


def ground(recording, rig):
    return torch.view_as_complex(
        rig.to_ground(foot_points(recording.box), recording.camera)
    ).numpy()


def error_after_rigid_motion(simulation, rig):
    """Metres from where the true cameras put the same feet, allowing no scaling or mirroring."""
    ours, true = (ground(simulation.recording, r) for r in (rig, simulation.rig))
    known = np.isfinite(ours + true)
    ours, true = (z[known] - z[known].mean() for z in (ours, true))
    return np.median(abs(ours * np.exp(1j * np.angle(np.vdot(ours, true))) - true))


def spread(points):
    points = points[np.isfinite(points)]
    return np.median(abs(points - complex(np.median(points.real), np.median(points.imag))))


def problems(calibration):
    return [verdict.problem and verdict.problem.name for verdict in calibration.verdicts]


def with_frames(recording, change):
    table = recording.table
    return replace(recording, table=table.assign(frame=change(table["frame"], table["camera"])))


def with_moved_ground(recording, metres):
    """Under homographies alone, each moved east by its `metres`; None drops a calibration."""
    rig, cameras = recording.rig, []
    for index, east in enumerate(metres):
        homography = None
        if east is not None:
            homography = (
                np.array([[1, 0, east], [0, 1, 0], [0, 0, 1]]) @ rig.homography[index].numpy()
            )
        cameras.append(Camera(rig.names[index], tuple(rig.size[index].tolist()), homography))
    return replace(recording, rig=Rig.from_cameras(cameras))


def test_recovers_the_cameras_in_metres(square, recovered):
    rig = Rig.from_cameras(recovered.cameras)
    assert recovered.complete
    assert recovered.messages == []
    assert recovered.groups == (("c0", "c1", "c2"),)
    assert error_after_rigid_motion(square, rig) < 0.15
    heights = [camera_centre(r.projection)[:, 2] for r in (rig, square.rig)]
    torch.testing.assert_close(*heights, rtol=0.1, atol=0)
    assert min(verdict.quality for verdict in recovered.verdicts) > 0.7
    assert [camera.frame_offset for camera in recovered.cameras] == [0, 0, 0]


def test_neither_row_order_nor_identities_change_it(square, recovered):
    recording = uncalibrated(square.recording)
    shuffled = recording.take(np.random.default_rng(0).permutation(len(recording)))
    again = calibrate(replace(shuffled, identity=None))
    for first, second in zip(recovered.cameras, again.cameras, strict=True):
        np.testing.assert_array_equal(first.projection, second.projection)


@pytest.mark.parametrize(
    "conditions",
    [
        {"missed": 0.3, "false": 0.15, "occlusion": 0.8, "noise": 0.04},
        {"hidden_feet": 0.7, "area": 30, "people": 5},
        {"zoom": 0.6, "lens_error": 0.1, "fps": 2},
        {"setback": 4, "camera_height": 7},
        {"zoom": 1.3, "setback": 1.3, "area": 30, "border": "loose"},
    ],
    ids=["poor detector", "hidden feet", "wide lens", "long lens", "cut boxes"],
)
def test_copes_with(conditions):
    simulation = simulate_with_truth(5, 400, cameras=3, **conditions)
    found = calibrate(uncalibrated(simulation.recording), max_offset=0)
    assert found.complete
    assert error_after_rigid_motion(simulation, complete_rig(found)) < 0.5


@pytest.mark.parametrize(("step", "lag"), [(1, 37), (5, 37), (8, 2)])
def test_finds_offsets_also_where_frames_are_numbered_in_steps(square, step, lag):
    late = np.array([0, lag, 0])
    recording = with_frames(square.recording, lambda frame, camera: step * frame + late[camera])
    found = calibrate(uncalibrated(recording))
    assert [camera.frame_offset for camera in found.cameras] == late.tolist()


def test_an_offset_beyond_the_range_fails_until_the_range_is_raised(square):
    recording = with_frames(square.recording, lambda frame, camera: frame + 80 * (camera == 2))
    assert problems(calibrate(uncalibrated(recording))) == [None, None, "NO_SHARED_GROUND"]
    assert calibrate(uncalibrated(recording), max_offset=90).cameras[2].frame_offset == 80


def test_samples_a_long_recording_with_long_pauses(square):
    table = square.recording.table
    days = pd.concat([table.assign(frame=table["frame"] + day * 10**9) for day in range(60)])
    found = calibrate(uncalibrated(Recording(square.rig, days)))
    assert error_after_rigid_motion(square, complete_rig(found)) < 0.2


@pytest.mark.parametrize("mirror", [1, -1])
def test_a_new_camera_joins_the_frame_of_the_calibrated_ones(square, mirror):
    to_map = np.array([[0, -100, 5e8], [100 * mirror, 0, 4e7], [0, 0, 1]])  # centimetres
    true = [
        Camera(name, tuple(size), to_map @ homography)
        for name, size, homography in zip(
            square.rig.names, square.rig.size.tolist(), square.rig.homography.numpy(), strict=True
        )
    ]
    rig = Rig.from_cameras([*true[:2], replace(true[2], homography=None)], 100)
    rig = rig.reframed(centre=torch.tensor([5e6, 4e5]).double())
    found = calibrate(replace(square.recording, rig=rig))
    assert [verdict.status for verdict in found.verdicts] == ["kept", "kept", "recovered"]
    ours, right = (ground(square.recording, Rig.from_cameras(c)) for c in (found.cameras, true))
    error, new = abs(ours - right), square.recording.camera.numpy() == 2
    assert np.nanmax(error[~new]) < 1e-2
    assert np.nanmedian(error[new]) < 15


def test_one_wrong_camera_among_the_calibrated_ones_is_named():
    simulation = simulate_with_truth(3, 300, cameras=4, calibration_error=0)
    found = calibrate(with_moved_ground(simulation.recording, [0, 2, 0, None]), max_offset=0)
    assert problems(found) == [None, "DISPUTED", None, None]


def test_a_calibrated_camera_that_is_out_of_step_is_named_but_not_changed(square):
    late = with_frames(square.recording, lambda frame, camera: frame + 17 * (camera == 1))
    found = calibrate(with_moved_ground(late, [0, 0, None]))
    assert problems(found) == [None, "OUT_OF_STEP", None]
    assert [camera.frame_offset for camera in found.cameras] == [0, 0, 0]
    assert [camera.frame_offset for camera in calibrate(late, refine=True).cameras] == [0, 17, 0]


def test_refining_mends_one_knocked_camera_among_many_good_ones(real_data):
    recording = wildtrack.wildtrack(real_data).at_frames(range(150))
    knocked = with_moved_ground(recording, [0, 0, 0, 0, 1, 0, 0])
    found = calibrate(knocked, refine=True, max_offset=0)
    assert [i for i, verdict in enumerate(found.verdicts) if verdict.status != "kept"] == [4]
    error = abs(ground(knocked, complete_rig(found)) - ground(knocked, recording.rig))
    assert np.nanmedian(error[knocked.camera == 4]) < 0.3


def test_refining_mends_a_poor_calibration_within_its_frame(square):
    poor = spoil_homographies(square.recording, 1.0, 0)
    found = calibrate(poor, refine=True)
    rig = complete_rig(found)
    assert {verdict.status for verdict in found.verdicts} == {"refined"}
    before, after, true = (ground(poor, r) for r in (poor.rig, rig, square.rig))
    assert abs(np.nanmedian((after - before).real) + 1j * np.nanmedian((after - before).imag)) < 0.4
    assert np.nanmedian(abs(after - before)) < 1.5  # so neither turned nor rescaled
    known = np.isfinite(after + true)
    similar = np.column_stack([after[known], np.ones(known.sum())])
    fitted = similar @ np.linalg.lstsq(similar, true[known])[0]
    assert np.median(abs(fitted - true[known])) < 0.1


def test_refining_leaves_a_good_calibration_alone(square):
    found = calibrate(square.recording, refine=True)
    assert {verdict.status for verdict in found.verdicts} == {"kept"}
    torch.testing.assert_close(complete_rig(found).homography, square.recording.rig.homography)


def test_groups_that_share_no_ground_are_named_and_kept_apart():
    here, there = (simulate(seed, 300, cameras=2) for seed in (3, 4))
    rig = replace(Rig.concatenate([here.rig, there.rig]), names=tuple("abcd"))
    table = pd.concat([here.table, there.table.assign(camera=there.table["camera"] + 2)])
    recording = uncalibrated(Recording(rig, table))
    found = calibrate(recording)
    assert found.complete
    assert found.groups == (("a", "b"), ("c", "d"))
    assert "2 separate groups" in found.messages[0]
    east = ground(recording, complete_rig(found)).real
    assert np.nanmax(east[: len(here)]) + 20 < np.nanmin(east[len(here) :])
    assert complete_rig(found).places == ("a", "a", "c", "c")
    assert complete_rig(found).place_of(np.nanmedian(east[-99:]) * np.eye(1, 2)).tolist() == ["c"]


def along_a_line():
    simulation = simulate_with_truth(5, 1500, cameras=3, people=14, together=0)
    return simulation.recording.take((simulation.position[:, 1].abs() < 0.12).numpy())


@pytest.mark.parametrize(
    ("record", "problem"),
    [
        (lambda: simulate(5, 6, cameras=3), "FEW_PEOPLE"),
        (lambda: simulate(5, 300, cameras=3, fps=1e5), "NO_MOVEMENT"),
        (along_a_line, "SINGLE_LINE"),
        (lambda: simulate(5, 200, cameras=3, setback=0.02, camera_height=9), "TOP_DOWN"),
        (lambda: simulate(5, 200, cameras=1), "ALONE"),
        (
            lambda: with_frames(simulate(5, 900, cameras=3), lambda f, c: (f + 300 * c) % 900),
            "NO_SHARED_GROUND",
        ),
    ],
)
def test_says_why_it_cannot(record, problem):
    found = calibrate(uncalibrated(record()))
    assert set(problems(found)) == {problem}
    assert all(camera.projection is None for camera in found.cameras)
    assert not found.complete


@pytest.mark.parametrize(
    "misread",
    [lambda b: 3 * b, lambda b: b / 2000, lambda b: b.assign(w=b.x + b.w, h=b.y + b.h)],
    ids=["larger picture", "fractions", "two corners"],
)
def test_boxes_that_do_not_fit_the_picture_give_no_rig(square, misread):
    table = square.recording.table
    table = table.assign(**misread(table[["x", "y", "w", "h"]]))
    found = calibrate(uncalibrated(replace(square.recording, table=table)))
    assert problems(found) == 3 * ["ODD_BOXES"]
    assert not found.complete


def test_a_group_that_meets_no_calibrated_camera_is_said_to_be_adrift(square):
    table = square.recording.table
    recording = square.recording.take((table["camera"] > 0) | (table["frame"] < 3))
    found = calibrate(with_moved_ground(recording, [0, None, None]), max_offset=0)
    assert problems(found) == ["FEW_PEOPLE", "ADRIFT", "ADRIFT"]


def test_a_short_recording_is_said_to_be_weak(square):
    found = calibrate(uncalibrated(square.recording.at_frames(range(30))), max_offset=0)
    assert found.complete
    assert "WEAK" in problems(found)


@pytest.mark.parametrize(("hidden", "warned"), [(0.6, set()), (0.95, {"HIDDEN_FEET"})])
def test_cameras_that_see_hardly_any_feet_are_recovered_with_a_warning(hidden, warned):
    recording = simulate(5, 400, cameras=3, hidden_feet=hidden, area=30, people=5)
    found = calibrate(uncalibrated(recording), max_offset=0)
    assert found.complete
    assert set(problems(found)) - {None} == warned


def test_recovers_the_cameras_from_a_raw_detector_s_boxes():
    raw = simulate_with_truth(1, 300, "detector", cameras=3)
    found = calibrate(uncalibrated(raw.recording), max_offset=0)
    assert found.messages == []
    assert error_after_rigid_motion(raw, complete_rig(found)) < 0.3


def test_a_refined_camera_stays_on_its_side(square):
    given = fit_ground_frame(turned(spoil_homographies(square.recording, 1, 0), 1, 1))
    found = calibrate(given, refine=True, max_offset=0)
    assert [verdict.status for verdict in found.verdicts] == ["refined"] * 3
    assert found.cameras[1].size == tuple(given.rig.size[1].tolist())
    assert check(fit_ground_frame(replace(given, rig=complete_rig(found)))).confirmed


def test_each_camera_of_a_large_rig_is_compared_with_a_few_others():
    row = np.arange(100) * 1j
    pairs = nearest_pairs(list(combinations(range(100), 2)), row)
    assert len(pairs) < 100 * PARTNERS
    assert {(k, k + 1) for k in range(99)} <= set(pairs)


def test_a_failed_camera_of_an_evaluation_gets_ground_of_its_own(square):
    table = square.recording.table
    recording = square.recording.take((table["camera"] < 2) | (table["frame"] < 3))
    with pytest.warns(InputWarning, match='camera "c2" saw too few people'):
        rig = self_calibrated(recording)
    places, lone = ground(square.recording, rig), square.recording.camera.numpy() == 2
    assert np.abs(places[lone]).min() > np.nanmax(np.abs(places[~lone])) + 100


def test_squeezed_pictures_give_true_distances(square):
    table, size = square.recording.table, square.rig.size * torch.tensor([0.5, 1])
    squeezed = Recording(replace(square.rig, size=size), table.assign(x=table.x / 2, w=table.w / 2))
    ours = ground(squeezed, complete_rig(calibrate(uncalibrated(squeezed), max_offset=0)))
    assert spread(ours) == pytest.approx(spread(ground(square.recording, square.rig)), rel=0.1)


def test_terrace_keeps_its_size_if_desks_hide_all_legs(real_data):
    whole = epfl.terrace(real_data)
    cut = replace(whole, table=whole.table.assign(h=0.6 * whole.table["h"]))
    found = calibrate(uncalibrated(cut), max_offset=0)
    assert set(problems(found)) == {"HIDDEN_FEET"}
    ours, published = (ground(whole, rig) for rig in (complete_rig(found), whole.rig))
    assert spread(ours) == pytest.approx(spread(published), rel=0.15)


def test_terrace_comes_out_as_it_was_surveyed(real_data):
    recording = epfl.terrace(real_data)
    ours, published = (ground(recording, r) for r in (self_calibrated(recording), recording.rig))
    known = np.isfinite(ours + published)
    terms = np.column_stack([ours, ours.conj(), np.ones(len(ours))])[known]
    affine = np.linalg.lstsq(terms, published[known])[0]
    assert np.median(abs(terms @ affine - published[known])) < 0.2
    assert abs(affine[:2]).max() == pytest.approx(1, abs=0.12)
