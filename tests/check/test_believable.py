"""Faults that all cameras share or that begin part-way, and what `check` may call sound."""

import json
import warnings
from dataclasses import replace

import cv2
import numpy as np
import pandas as pd
import pytest

from benchmarks import faults
from benchmarks.bench_check import hall
from sgccca import Associator
from sgccca.check import check, require_sound, symptoms
from sgccca.core.scale import fit_ground_frame
from sgccca.errors import InputWarning
from sgccca.geometry.rig import Camera, Rig
from sgccca.io import epfl
from sgccca.io.own_rig.writer import write_rig
from sgccca.simulate import simulate


@pytest.fixture(scope="module")
def sound():
    return simulate(5, 240, cameras=3)


@pytest.fixture(scope="module")
def calibrated():
    return simulate(6, 80, cameras=3, projection=True, calibration_error=0.01, noise=0.01)


def only(recording, **options):
    (problem,) = check(recording, **options).problems
    return problem


def with_table(recording, **columns):
    return replace(recording, table=recording.table.assign(**columns))


def recalibrated(recording, change=lambda r, t: (r, t), distortion=None):
    rig, cameras = recording.rig, []
    for name, size, matrix in zip(rig.names, rig.size.tolist(), rig.projection, strict=True):
        intrinsics, rotation, centre = cv2.decomposeProjectionMatrix(matrix.numpy())[:3]
        intrinsics /= intrinsics[2, 2]
        pose = np.column_stack(change(rotation, -rotation @ centre[:3, 0] / centre[3]))
        cameras.append(Camera(name, tuple(size), None, intrinsics @ pose, intrinsics, distortion))
    return fit_ground_frame(replace(recording, rig=Rig.from_cameras(cameras)), 1)


def instants(recording):
    for _, rows in recording.table.assign(x2=lambda t: t.x + t.w, y2=lambda t: t.y + t.h).groupby(
        "frame"
    ):
        yield {f"c{k}": own[["x", "y", "x2", "y2"]].to_numpy() for k, own in rows.groupby("camera")}


def feed(associator, given):
    return [associator.instant(instant) for instant in given][-1]


def cameras_of(recording):
    rig = recording.rig
    kind = "projection" if rig.has_projection.all() else "homography"
    matrices = zip(rig.names, rig.size.tolist(), getattr(rig, kind).numpy(), strict=True)
    return [Camera(name, tuple(size), **{kind: matrix}) for name, size, matrix in matrices]


@pytest.mark.parametrize(
    ("change", "kind"),
    [
        (lambda r, t: (r, -r.T @ t), "position_as_t"),
        (lambda r, t: (r.T, -r.T @ t), "inverted_pose"),
        (lambda r, t: (r.T, t), "transposed_rotation"),
        (lambda r, t: (r * [[1], [-1], [-1]], t * [1, -1, -1]), "opengl_axes"),
    ],
)
def test_a_pose_convention_is_one_finding_in_any_world(calibrated, change, kind):
    tilted = np.eye(4)
    tilted[:3] = np.column_stack([cv2.Rodrigues(np.array([1.0, 0.4, 2]))[0], [1, 2, 3]])
    for recording in (calibrated, faults.in_another_world(calibrated, tilted)):
        findings = check(recalibrated(recording, change))
        assert [(p.camera, p.kind) for p in findings.problems] == [(None, kind)]
        assert all(camera["ok"] for camera in findings.to_json()["cameras"].values())


def test_centres_as_corners_are_not_taken_for_a_sunken_floor(calibrated):
    assert only(faults.centres(calibrated, 0).recording).kind == "centres_as_corners"


def test_a_lens_that_is_undone_twice():
    wide = simulate(6, 80, cameras=3, projection=True, calibration_error=0.0, setback=1.2, zoom=0.6)
    assert only(recalibrated(wide, distortion=[-0.35, 0.1, 0, 0])).kind == "lens_applied_twice"


@pytest.mark.parametrize(("unit", "height"), [(100, "1.7 cm"), (0.3048, "5.6 m")])
def test_a_wrong_unit(sound, unit, height):
    problem = only(fit_ground_frame(sound, unit))
    assert problem.details == {"units_per_metre": 1}
    assert float(problem.cause.split()[-3]) == pytest.approx(float(height.split()[0]), rel=0.07)


def test_a_ground_in_degrees(sound):
    to_degrees = np.array([[1 / 75_000, 0, 8.54], [0, 1 / 111_200, 47.37], [0, 0, 1]])
    cameras = [replace(c, homography=to_degrees @ c.homography) for c in cameras_of(sound)]
    assert only(fit_ground_frame(replace(sound, rig=Rig.from_cameras(cameras)))).kind == "degrees"


@pytest.mark.parametrize(
    ("fault", "details"),
    [
        (faults.slips(15), {"frames": 15, "from_frame": 120}),
        (faults.slips(-8, 0.3), {"frames": -8, "from_frame": 72}),
        (faults.drifts(1.2), {"ratio": 1.2}),
        (faults.drifts(1.03), {"ratio": 1.03}),
        (faults.knocked(0.08, 0.04, 0.6), {"from_frame": 144}),
        (faults.restarts(0.4), {"from_frame": 96}),
        (faults.doubled(0.3), {"share": 0.3}),
    ],
)
def test_says_when_a_fault_begins_and_how_large_it_is(sound, fault, details):
    planted = fault(sound, 1)
    problem = only(planted.recording)
    assert ({problem.camera}, problem.kind) == (planted.cameras, planted.kind)
    exact = {"ratio": 0.005, "frames": 0, "share": 0.03, "from_frame": 4}
    for name, value in details.items():
        assert problem.details[name] == pytest.approx(value, abs=exact[name])
    if details == {"ratio": 1.03}:  # too slight for other commands to look for
        return
    with pytest.warns(InputWarning) as caught:
        require_sound(planted.recording, ignore=True)
    assert [str(warning.message) for warning in caught] == [str(problem)]


def test_every_counter_restarts(sound):
    problem = only(with_table(sound, frame=sound.table["frame"] % 150))
    assert (problem.camera, problem.details) == (None, {"from_frame": 150})


def test_rows_in_the_order_of_tracks_are_no_restart(sound):
    few = simulate(1, 100, people=2, stay=1e6)
    assert check(few.take(np.lexsort([few.table["frame"], few.identity]))).problems == []


def test_two_exports_one_after_the_other_are_no_restart(sound):
    assert check(sound.take(np.argsort(sound.identity.numpy() % 2, kind="stable"))).problems == []


@pytest.mark.parametrize("lag", [-30, 12, 30])
def test_a_long_lag_in_a_short_recording_blames_its_own_camera(calibrated, lag):
    problem = only(faults.late(lag)(calibrated, 0).recording)
    assert (problem.camera, problem.details["frames"]) == ("c0", lag)


def test_a_frozen_picture(sound):
    frame, own = sound.table["frame"].to_numpy(), sound.table["camera"].to_numpy() == 1
    still, live = np.flatnonzero(own & (frame == 150)), np.flatnonzero(~own | (frame < 150))
    frames = np.append(frame[live], np.arange(150, 240).repeat(len(still)))
    problem = only(with_table(sound.take(np.append(live, np.tile(still, 90))), frame=frames))
    assert (problem.camera, problem.kind, problem.details["from_frame"]) == ("c1", "frozen", 150)


def test_two_cameras_that_are_late_together():
    sound = simulate(2, 200, cameras=5)
    planted = faults.late(20)(faults.late(20)(sound, 3).recording, 4).recording
    assert {p.camera: p.details.get("frames") for p in check(planted).problems} == {
        "c3": 20,
        "c4": 20,
    }


@pytest.mark.parametrize(
    ("times", "kind"),
    [
        (lambda frame: frame // 5, "coarse_stamps"),
        (lambda frame: frame / 5 + np.arange(len(frame)) % 30 * 1e-4, "stamps_per_box"),
        (lambda frame: frame * 200, "time_unit"),
        (lambda frame: frame, None),  # one picture a second
    ],
)
def test_time_stamps(sgccca, sound, tmp_path, times, kind):
    write_rig(replace(sound.at_frames(range(100)), fps=None, identity=None), tmp_path)
    table = pd.read_csv(tmp_path / "detections.csv")
    table.assign(time=times(table.pop("frame"))).to_csv(tmp_path / "detections.csv", index=False)
    status, out, _ = sgccca("check", tmp_path, "--json")
    assert [problem["kind"] for problem in json.loads(out)["problems"]] == [kind] * bool(kind)
    assert status == bool(kind)


def test_plenty_of_boxes_and_no_agreement_is_a_fault(sound):
    frame, camera = sound.table["frame"], sound.table["camera"]
    shuffled = np.array(
        [np.arange(240), np.arange(240)[::-1], np.random.default_rng(0).permutation(240)]
    )
    findings = check(with_table(sound, frame=shuffled[camera, frame]))
    assert [(p.camera, p.kind) for p in findings.problems] == [(None, "no_agreement")]


def test_too_little_evidence_is_neither_a_fault_nor_a_confirmation(sound):
    findings = check(sound.at_frames([0, 1]))
    assert (findings.problems, findings.confirmed) == ([], False)
    assert "No fault found" not in str(findings)


def test_cameras_that_seldom_agree_are_not_called_sound(sound):
    rng, frames = np.random.default_rng(0), np.tile(np.arange(240), (3, 1))
    for own in frames:
        mixed = np.flatnonzero(rng.random(240) < 0.6)
        own[mixed] = rng.permutation(mixed)
    findings = check(with_table(sound, frame=frames[sound.table["camera"], sound.table["frame"]]))
    assert findings.cameras["c1"].agreement == pytest.approx(0.16, abs=0.03)
    assert "No fault found" not in str(findings)


def test_a_rough_rig_is_told_to_refine_and_its_late_camera_is_found():
    rough = faults.spoil_homographies(simulate(3, 400, people=9), 0.9, 0)
    findings = check(faults.late(61)(rough, 2).recording)
    assert [(p.camera, p.kind) for p in findings.problems] == [("c2", "time_offset")]
    assert findings.problems[0].details["frames"] == pytest.approx(61, abs=2)
    with pytest.warns(InputWarning, match="calibrate RIG --refine"):
        require_sound(rough, ignore=True)


def test_boxes_that_are_no_people(sound):
    table = sound.table
    cars = with_table(sound, y=table.y + table.h - table.w * 0.7, h=table.w * 0.7)
    findings = check(cars)
    assert (findings.problems, [p.kind for p in findings.advice]) == ([], ["not_people"])
    assert "iterated_hungarian" in str(findings)


def test_raw_boxes_are_no_fault_but_associate_points_to_track(sgccca, tmp_path):
    write_rig(simulate(0, 100, "detector"), tmp_path / "raw")
    assert sgccca("check", tmp_path / "raw")[1].endswith("No fault found.\n")
    with pytest.warns(InputWarning, match="sgccca track"):
        sgccca("associate", tmp_path / "raw", "-o", tmp_path / "a.csv", "--method", "distance")


def test_scores_that_say_nothing_change_nothing(sound):
    assert check(with_table(sound, score=0.4)).to_json() == check(sound).to_json()
    with warnings.catch_warnings(action="error"):
        require_sound(
            with_table(sound, score=np.random.default_rng(0).random(len(sound))), ignore=True
        )


def test_rows_that_are_no_person_are_left_out(sound):
    both = sound.take(np.tile(np.arange(len(sound)), 2))
    score = np.repeat([1, -np.inf], len(sound))
    assert check(with_table(both, score=score)).to_json() == check(sound).to_json()


def test_a_live_instant_of_fractions_is_warned_of_at_once(sound):
    associator = Associator(cameras_of(sound), "distance", units_per_metre=1)
    size = np.tile(sound.rig.size[0].numpy(), 2)
    pixels = instants(sound.at_frames(range(40)))
    fractions = [{name: boxes / size for name, boxes in one.items()} for one in pixels]
    with pytest.warns(InputWarning, match="fractions of the picture") as caught:
        feed(associator, fractions)
    assert len(caught) == 1


def test_live_instants_find_the_floor_and_a_turned_camera(calibrated):
    y_down = np.array([[1, 0, 0, 0], [0, 0, -1, 0], [0, 1, 0, 0], [0, 0, 0, 1.0]])
    given = faults.in_another_world(faults.turned(calibrated, 1, 1), y_down)
    live, plain = (
        Associator(cameras_of(r), "distance", units_per_metre=1) for r in (given, calibrated)
    )
    found = feed(live, instants(given.at_frames(range(34))))
    expected = feed(plain, instants(calibrated.at_frames([33])))
    np.testing.assert_allclose(found["c1"].ground, expected["c1"].ground, atol=0.02)


def test_ten_real_frames_are_too_few_to_show_a_lag(real_data):
    whole = epfl.terrace(real_data)
    assert check(whole.at_frames(whole.frames[len(whole.frames) // 2 :][:10])).problems == []


def test_refining_is_tried_on_a_part_of_a_large_rig(monkeypatch):
    def fitted(views, **_):
        raise StopIteration(len(views))

    monkeypatch.setattr(symptoms, "calibrate_views", fitted)
    monkeypatch.setattr(symptoms, "_SOUND", 1.0)
    with pytest.raises(StopIteration) as stopped:
        check(hall(24, 40))
    assert 8 <= stopped.value.value <= 16
