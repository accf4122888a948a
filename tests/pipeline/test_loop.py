"""The loop itself: its sources and sinks, its refusals, and its check of a live rig."""

import time
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sgccca import Associator, Camera, InputError, InputWarning, Tracker
from sgccca.check import live
from sgccca.io.own_rig import RigConfig, write_rig_config
from sgccca.pipeline.detector_outputs import PersonClasses
from sgccca.pipeline.instant import CameraBoxes
from sgccca.pipeline.loop import Loop
from sgccca.pipeline.runner import Runner
from sgccca.tracking.building import chosen_tracker
from tests.tracking.made import CAMERAS, PROJECTIONS, SIZE, walks


def instants(table):
    corners = table.assign(x2=table["x"] + table["w"], y2=table["y"] + table["h"])
    return [
        {name: own[["x", "y", "x2", "y2"]].to_numpy() for name, own in rows.groupby("camera")}
        for _, rows in corners.groupby("frame")
    ]


def written(folder, cameras, table, **settings):
    folder.mkdir()
    table.to_csv(folder / "detections.csv", index=False)
    config = RigConfig(Path("rig"), tuple(cameras), folder / "detections.csv", fps=10, **settings)
    return write_rig_config(config, folder)


def shifted(east, north):
    shift = np.eye(4)
    shift[:2, 3] = -east, -north
    return [Camera(name, SIZE, projection=matrix @ shift) for name, matrix in PROJECTIONS.items()]


@pytest.fixture
def broken():
    """The homography of camera "c" is given the wrong way round."""
    return [
        Camera(name, SIZE, p[:, [0, 1, 3]] if name == "c" else np.linalg.inv(p[:, [0, 1, 3]]))
        for name, p in PROJECTIONS.items()
    ]


def test_sinks_get_each_live_instant_before_the_next_is_drawn():
    given, events = instants(walks(seconds=1))[:3], []
    given.insert(2, {})

    def source():
        for frame, boxes in enumerate(given):
            events.append("drawn")
            yield CameraBoxes(tuple(PROJECTIONS), PersonClasses(), boxes).instant(frame, frame / 10)

    config = RigConfig(Path("cameras"), tuple(CAMERAS), units_per_metre=1)
    loop = Loop(config, Runner(), chosen_tracker())
    loop.run(source(), [lambda answers: events.append(set(answers.rows["track"].tolist()))])
    people = {1, 2, 3}
    assert events == ["drawn", people, "drawn", people, "drawn", set(), "drawn", people]


@pytest.mark.parametrize("command", [["associate"], ["track"], ["track", "--online"]])
def test_commands_refuse_a_broken_rig(sgccca, tmp_path, broken, command):
    rig, out = written(tmp_path / "rig", broken, walks(seconds=4)), tmp_path / "out.csv"
    status, _, errors = sgccca(*command, rig, "-o", out)
    assert (status, '"c"' in errors, "--ignore-faults" in errors) == (2, True, True)
    assert not out.exists()
    with pytest.warns(InputWarning, match='"c"'):
        assert sgccca(*command, rig, "-o", out, "--ignore-faults")[0] == 0


def test_python_refuses_a_broken_rig(broken):
    table = walks(seconds=4)
    for call in (
        lambda **options: Associator(broken, **options).associate(table),
        lambda **options: Associator(broken, **options).warm_up(instants(table)),
        lambda **options: Tracker(broken, fps=10, **options).track(table),
    ):
        with pytest.raises(InputError, match=r'"c".*ignore_faults=True'):
            call()
        with pytest.warns(InputWarning, match='"c"'):
            call(ignore_faults=True)


def test_a_live_fault_is_found_by_another_process_and_said_once(broken, monkeypatch):
    monkeypatch.setattr(live, "quick_check", None)  # in this process
    associator = Associator(broken, "distance", units_per_metre=1)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for boxes in instants(walks(seconds=4)):
            associator.instant(boxes)
        for _ in range(6_000):
            if associator.instant({}) == {} and caught:
                break
            time.sleep(0.1)
        del associator
    assert ['"c"' in str(warning.message) for warning in caught] == [True]


def test_a_program_that_ends_before_the_live_check_still_hears_of_the_fault(broken):
    def program():
        tracker = Tracker(broken, "distance", fps=10, units_per_metre=1)
        for boxes in instants(walks(seconds=4)):
            tracker.update(boxes)

    with pytest.warns(InputWarning, match='"c"'):
        program()


@pytest.mark.parametrize("origin", [(300, 0), (500_000, 5_000_000)])
def test_a_new_estimate_of_the_unit_makes_nobody_walk(sgccca, tmp_path, origin):
    table, metres = walks(seconds=4, noise=0.02), []
    for name, cameras in (("near", CAMERAS), ("far", shifted(*origin))):
        rig, files = (
            written(tmp_path / name, cameras, table),
            (tmp_path / "t.csv", tmp_path / "p.csv"),
        )
        assert sgccca("track", rig, "--online", "-o", files[0], "--people", files[1])[0] == 0
        metres.append(pd.read_csv(files[1])["metres_walked"])
    np.testing.assert_allclose(*metres, atol=0.02)
    np.testing.assert_allclose(metres[1], 3.9, rtol=0.15)


def test_live_positions_far_from_the_origin_do_not_jump():
    tracker, table = Tracker(shifted(500_000, 5_000_000), fps=10), walks(seconds=4, noise=0.02)
    path = np.array([tracker.update(boxes)["a"].ground[0] for boxes in instants(table)])
    assert np.linalg.norm(np.diff(path, axis=0), axis=1).max() < 0.5


def test_separate_places_are_named(sgccca, tmp_path):
    yard = [replace(c, name=c.name.upper(), place="yard") for c in shifted(100, 0)]
    hall, table = [replace(c, place="hall") for c in CAMERAS], walks(seconds=2)
    table = pd.concat([table, table.assign(camera=table["camera"].str.upper())])
    rig = written(tmp_path / "rig", hall + yard, table, units_per_metre=1)
    rows, paths, people = (tmp_path / f"{name}.csv" for name in ("rows", "paths", "people"))
    assert sgccca("track", rig, "-o", rows, "--trajectories", paths, "--people", people)[0] == 0
    for found in map(pd.read_csv, (rows, paths)):
        assert (found["place"] == np.where(found["ground_x"] > 50, "yard", "hall")).all()
    assert sorted(pd.read_csv(people)["place"]) == ["hall"] * 3 + ["yard"] * 3
