import json
import re
import warnings
from dataclasses import replace

import cv2
import numpy as np
import pytest

from benchmarks import faults
from sgccca.calibrate import views
from sgccca.check import check, require_sound
from sgccca.errors import InputWarning
from sgccca.geometry.rig import Camera, Rig
from sgccca.io.epfl import basketball
from sgccca.io.mvor import mvor
from sgccca.io.own_rig import read_rig_config, write_rig_config
from sgccca.io.own_rig.writer import write_rig
from sgccca.simulate import simulate


@pytest.fixture(scope="module")
def sound():
    return simulate(0, 200)


def blamed(recording):
    return {problem.camera: problem.kind for problem in check(recording).problems}


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (faults.inverted, "inverse matrix"),
        (faults.resized(0.5), "multiply x and w by 2 and"),
        (faults.swapped, 'swapped with camera "c2"'),
        (faults.corners, "x1,y1,x2,y2"),
        (faults.late(3), "3 frames late"),
        (faults.late(-40), "40 frames early"),
        (faults.elsewhere, "overlaps no other"),
        (faults.reframed(mirror=True, scale=100), "mirrored"),
    ],
)
def test_blames_the_faulty_camera_alone(sound, fault, words):
    planted = fault(sound, 1)
    problems = check(planted.recording).problems
    assert {p.camera: p.kind for p in problems} == dict.fromkeys(planted.cameras, planted.kind)
    assert words in str(problems[0])


def test_the_correction_undoes_a_turned_ground_frame(sound):
    planted = faults.reframed(degrees=90, shift=3)(sound, 2).recording
    (problem,) = check(planted).problems
    planting = [[0, -1, 1.8], [1, 0, 2.4], [0, 0, 1]]
    np.testing.assert_allclose(np.dot(problem.details["correction"], planting), np.eye(3), atol=0.4)


def test_one_slip_for_all_cameras(sound):
    inverted = replace(sound, rig=replace(sound.rig, homography=sound.rig.homography.inverse()))
    assert blamed(inverted) == {None: "inverted_homography"}


def test_of_two_cameras_the_first_may_be_the_inverted_one():
    planted = faults.inverted(simulate(1, 200, cameras=2), 0)
    assert blamed(planted.recording) == {"c0": "inverted_homography"}


@pytest.mark.parametrize(
    "settings",
    [{}, {"cameras": 2}, {"cameras": 1}, {"frames": 1, "people": 60}, {"frames": 10}],
    ids=str,
)
def test_silent_on_sound_rigs(settings):
    recording = simulate(7, **{"frames": 150} | settings)
    assert blamed(recording) == {}
    with warnings.catch_warnings(action="error"):
        require_sound(recording, ignore=True)


@pytest.mark.parametrize(("read", "cameras"), [(basketball, 4), (mvor, 3), (mvor, 2)])
def test_silent_on_public_sets(real_data, read, cameras):
    recording = read(real_data)
    assert blamed(recording.take(recording.table["camera"] < cameras)) == {}


def test_a_camera_that_is_a_metre_off_gets_advice_and_no_blame(sound):
    planted = faults.reframed(shift=1.1)(sound, 1).recording
    findings = check(planted)
    assert findings.problems == []
    assert [name for name, camera in findings.cameras.items() if camera.advice] == ["c1"]
    (metres,) = re.findall(r"ok, but its calibration is about (\S+) m off", str(findings))
    assert float(metres) == pytest.approx(1.1, abs=0.25)
    with pytest.warns(InputWarning, match="--refine"):
        require_sound(planted, ignore=True)


def test_hidden_feet_are_no_fault():
    assert blamed(simulate(2015, 300, "broad")) == {}


def test_a_camera_that_sees_other_people_on_the_same_ground(sound):
    frame, own = sound.table["frame"], sound.table["camera"] == 2
    backwards = sound.table.assign(frame=frame.where(~own, frame.max() - frame))
    assert blamed(replace(sound, table=backwards)) == {"c2": "no_agreement"}


def test_a_long_recording_is_sampled_in_stretches(monkeypatch):
    sound = simulate(0, 1000)
    monkeypatch.setattr(views, "_MAX_BOXES", len(sound) // 8)
    planted = faults.late(4)(sound, 3).recording
    assert sum(map(len, views.views_of(planted))) < 0.6 * len(sound)
    assert [(p.camera, p.details["frames"]) for p in check(planted).problems] == [("c3", 4)]


def test_quick_checks_warn_of_the_faulty_camera(sound):
    with pytest.warns(InputWarning, match='camera "c2": its homography is inverted') as caught:
        require_sound(faults.inverted(sound, 2).recording, ignore=True)
    assert len(caught) == 1


@pytest.mark.parametrize("fault", [faults.inverted, faults.corners, faults.resized(2)])
def test_quick_checks_judge_each_camera_of_a_large_rig(fault):
    with pytest.warns(InputWarning, match='camera "c5"') as caught:
        require_sound(fault(simulate(0, 20, cameras=24, people=20), 5).recording, ignore=True)
    assert len(caught) == 1


def test_the_command_s_fix_mends_the_rig(sgccca, sound, tmp_path):
    write_rig(faults.late(6)(sound, 2).recording, tmp_path / "late")
    status, out, _ = sgccca("check", tmp_path / "late", "--json")
    found = json.loads(out)
    assert status == 1
    assert [name for name, camera in found["cameras"].items() if not camera["ok"]] == ["c2"]

    config = read_rig_config(tmp_path / "late")
    cameras = list(config.cameras)
    cameras[2] = replace(cameras[2], frame_offset=found["problems"][0]["frame_offset"])
    write_rig_config(replace(config, cameras=tuple(cameras)), tmp_path / "mended")
    status, out, _ = sgccca("check", tmp_path / "mended")
    assert (status, out.splitlines()[-1]) == (0, "No fault found.")


def test_an_uncalibrated_rig_is_told_to_calibrate(sgccca, sound, tmp_path):
    write_rig(sound, tmp_path, calibrated=False)
    status, out, _ = sgccca("check", tmp_path)
    assert (status, out.count("sgccca calibrate")) == (1, 4)


def test_a_transposed_homography(sound):
    homography = sound.rig.homography.clone()
    homography[3] = homography[3].T.clone()
    planted = replace(sound, rig=replace(sound.rig, homography=homography))
    assert blamed(planted) == {"c3": "transposed_homography"}


def test_a_pose_from_the_camera_to_the_world():
    sound = simulate(0, 200, projection=True)
    cameras = []
    for name, size, matrix in zip(
        sound.rig.names, sound.rig.size, sound.rig.projection, strict=True
    ):
        intrinsics, rotation, centre = cv2.decomposeProjectionMatrix(matrix.numpy())[:3]
        backwards = intrinsics @ np.hstack([rotation.T, centre[:3] / centre[3]])
        projection = backwards if name == "c1" else matrix.numpy()
        cameras.append(Camera(name, tuple(size.tolist()), None, projection, intrinsics))
    assert blamed(replace(sound, rig=Rig.from_cameras(cameras))) == {"c1": "inverted_pose"}


def test_a_camera_without_boxes_is_not_confirmed(sound):
    findings = check(sound.take(sound.table["camera"] != 0))
    assert findings.problems == []
    assert [camera.confirmed for camera in findings.cameras.values()] == [False, True, True, True]
