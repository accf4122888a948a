"""A planted correction is recovered, and a sound rig is left alone."""

import json
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from benchmarks import faults
from sgccca.calibrate import calibrate
from sgccca.check import check, diagnosis, require_sound
from sgccca.check.evidence import Correction
from sgccca.check.faults import FAULTS, Fault
from sgccca.core.scale import fit_ground_frame
from sgccca.errors import InputError, InputWarning
from sgccca.geometry.body import body_boxes
from sgccca.geometry.projective import foot_points
from sgccca.geometry.rig import Camera, Rig
from sgccca.io.own_rig import read_rig
from sgccca.io.own_rig.writer import write_rig
from sgccca.simulate import simulate, simulate_with_truth


@pytest.fixture(scope="module")
def sound():
    return simulate(11, 150, cameras=3)


def found(recording):
    return [(problem.camera, problem.kind) for problem in check(recording).problems]


def ground(recording):
    rig = recording.rig
    return (rig.to_ground(foot_points(recording.box), recording.camera) + rig.origin[0]).numpy()


@pytest.mark.parametrize("seed", range(3))
def test_a_planted_motion_of_the_ground_is_recovered(seed):
    rng, given = np.random.default_rng(seed), simulate(20 + seed, 120, cameras=3)
    camera, scale = int(rng.integers(3)), [1, 100, 0.3048][seed]
    motion = faults.reframed(rng.uniform(1.5, 9), rng.uniform(0, 360), scale, mirror=seed == 1)
    planted = motion(given, camera).recording
    (problem,) = check(planted).problems
    assert (problem.camera, problem.kind) == (f"c{camera}", "ground_frame")

    own, unit = planted.camera.numpy() == camera, float(planted.rig.units_per_metre[0])
    matrix = np.array(problem.details["correction"])
    mended = unit * ground(planted)[own] @ matrix[:2, :2].T + matrix[:2, 2]
    right = ground(faults.reframed()(given, camera).recording)[own]
    assert np.nanmedian(np.linalg.norm(mended - right, axis=1)) < 0.4


@pytest.mark.parametrize("seed", range(3))
def test_a_planted_lag_is_recovered(seed):
    rng = np.random.default_rng(seed)
    camera, lag = int(rng.integers(3)), int(rng.choice([-1, 1]) * rng.integers(2, 50))
    (problem,) = check(
        faults.late(lag)(simulate(30 + seed, 120, cameras=3), camera).recording
    ).problems
    assert (problem.camera, problem.details["frames"]) == (f"c{camera}", lag)


@pytest.mark.parametrize("lag", [-9, 15])
def test_a_lag_is_found_more_finely_than_the_pictures_were_examined(lag):
    late = faults.late(lag)(simulate(4, 1500, cameras=3, fps=30, people=5), 1).recording
    late = late.take(late.table["frame"] % 6 == 0)
    late = replace(late, table=late.table.assign(time=late.table["frame"] / 30))
    offsets = [camera.frame_offset for camera in calibrate(late, refine=True).cameras]
    assert offsets == [0, pytest.approx(lag, abs=1), 0]


def test_a_picture_that_was_joined_to_a_near_instant_is_not_late():
    whole = simulate(4, 1500, cameras=3, fps=30, people=5)
    phase = 3 * (whole.table["camera"] == 1)
    table = whole.table.assign(time=whole.table["frame"] / 30, frame=whole.table["frame"] - phase)
    assert found(replace(whole, table=table).take(table["frame"] % 6 == 0)) == []


@pytest.mark.parametrize("preset", ["detector", "room", "sport"])
def test_a_sound_rig_is_left_alone(preset):
    findings = check(simulate(40, 150, preset))
    assert (findings.problems, findings.advice) == ([], [])


def test_children_are_not_taken_for_legless_adults():
    adults = simulate(6, 100, cameras=3, projection=True)
    findings = check(replace(adults, rig=adults.rig.reframed(scale=1.7 / 1.25)))
    assert findings.problems == []
    assert min(camera.agreement for camera in findings.cameras.values()) > 0.6


def test_overhead_fisheyes_are_sound():
    truth, lens = simulate_with_truth(2, 150, cameras=1, area=40), np.diag([380.0, 380, 1])
    lens[:2, 2] = 640
    poses = [np.array([[1, 0, 0, -x], [0, -1, 0, 0], [0, 0, -1, 3.2]]) for x in (-1.5, 1.5)]
    rig = Rig.from_cameras(
        [
            Camera(f"c{k}", (1280, 1280), None, lens @ p, lens, fisheye=True)
            for k, p in enumerate(poses)
        ]
    )
    paths = truth.paths.merge(truth.paths.iloc[:2].assign(camera=[0, 1])["camera"], how="cross")
    bodies = paths[["ground_x", "ground_y"]].assign(height=1.7, radius=0.27).to_numpy()
    box = body_boxes(rig, bodies, paths["camera"].to_numpy(copy=True))
    box += np.random.default_rng(0).normal(0, 3, box.shape)
    table = paths.assign(x=box[:, 0], y=box[:, 1], w=box[:, 2] - box[:, 0], h=box[:, 3] - box[:, 1])
    given = replace(truth.recording, rig=rig, table=table, identity=None)
    findings = check(fit_ground_frame(given, 1))
    assert (findings.problems, findings.advice, findings.confirmed) == ([], [], True)


def test_people_who_sit_still_are_no_frozen_picture(sound):
    """Camera c1 sees nobody else for a time, and its unchanged pictures repeat their boxes."""
    frame, camera = sound.table["frame"].to_numpy(), sound.table["camera"].to_numpy()
    still, walking = np.flatnonzero(frame == 90), np.flatnonzero((frame < 90) | (camera != 1))
    both = sound.take(np.append(walking, np.tile(still, 59)))
    frames = np.append(frame[walking], np.arange(91, 150).repeat(len(still)))
    assert found(replace(both, table=both.table.assign(frame=frames))) == []


def test_neither_the_order_of_the_faults_nor_of_the_rows_matters(sound, monkeypatch):
    planted = faults.resized(0.5)(sound, 2).recording
    expected = check(planted).to_json()
    monkeypatch.setattr(diagnosis, "FAULTS", FAULTS[::-1])
    assert (
        check(planted.take(np.random.default_rng(0).permutation(len(planted)))).to_json()
        == expected
    )


def test_a_picture_that_is_upside_down_is_named(sound):
    table, own = sound.table.copy(), sound.table["camera"] == 1
    for corner, side, whole in zip("xy", "wh", sound.rig.size[1].tolist(), strict=True):
        table.loc[own, corner] = whole - table[corner] - table[side]
    assert found(replace(sound, table=table)) == [("c1", "upside_down")]


def test_a_new_fault_is_one_entry(sound, monkeypatch):
    def mirrored(view, _):
        box = view.box[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + view.size[0] * np.array([1, 0, 1, 0])
        yield Correction(replace(view, box=box), "mirrored_picture", "it is mirrored", "flip it")

    monkeypatch.setattr(diagnosis, "FAULTS", [*FAULTS, Fault(mirrored, 4, relative=False)])
    table, width = sound.table, float(sound.rig.size[1, 0])
    flipped = table["x"].where(table["camera"] != 1, width - table["x"] - table["w"])
    assert found(replace(sound, table=table.assign(x=flipped))) == [("c1", "mirrored_picture")]


@pytest.mark.parametrize("camera", [0, 3])
def test_a_camera_that_is_1_4_m_off_is_a_fault_with_a_real_detector(real_data, camera):
    if not (real_data / "Terrace-detr").is_dir():
        pytest.skip("needs Terrace-detr")
    recording = read_rig(real_data / "Terrace-detr", embeddings=False)
    planted = faults.reframed(shift=1.4 * (-1) ** camera)(recording, camera).recording
    assert [blamed for blamed, _ in found(planted)] == [f"c{camera}"]


def test_a_broken_rig_is_refused_and_a_rough_one_is_not(sound):
    with pytest.raises(InputError, match=r'camera "c1".*shifted.*--ignore-faults'):
        require_sound(faults.reframed(shift=3)(sound, 1).recording)
    with pytest.warns(InputWarning, match="--refine"):
        require_sound(faults.reframed(shift=0.9)(sound, 1).recording)


def test_a_camera_in_a_place_of_its_own_need_not_overlap(sound):
    planted = faults.elsewhere(sound, 2).recording
    assert found(replace(planted, rig=replace(planted.rig, places=("", "", "yard")))) == []


def test_run_refines_its_own_copy_of_a_rig_in_its_frame(sgccca, sound, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    homography = sound.rig.homography.clone()
    homography[1] = torch.tensor([[1, 0, 1.5], [0, 1, 0], [0, 0, 1]]).double() @ homography[1]
    write_rig(replace(sound, rig=replace(sound.rig, homography=homography)), Path("in"))
    given = Path("in/rig.yaml").read_bytes()
    for reused in (False, True):
        status, said, _ = sgccca("run", "in", "-o", "out", "--json")
        step = json.loads(said)["steps"]["check"]
        assert (status, step["reused"], step["refined"], step["problems"]) == (
            0,
            reused,
            ["c1"],
            [],
        )
        assert '"c1" is refined' in step["notes"][0]
    assert Path("in/rig.yaml").read_bytes() == given
    mended = read_rig("out/rig")
    error = np.linalg.norm(ground(mended) - ground(replace(mended, rig=sound.rig)), axis=1)
    assert np.nanmedian(error[mended.camera == 1]) < 0.25


def test_hidden_feet_do_not_get_a_sound_rig_refused():
    rig = {"cameras": 3, "projection": True, "calibration_error": 0.05}
    given = simulate(82, 300, "broad", people=7, fps=5, hidden_feet=0.9, **rig)
    with warnings.catch_warnings(action="ignore"):
        require_sound(fit_ground_frame(given))
