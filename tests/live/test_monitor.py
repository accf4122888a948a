"""From boxes to events, on a made clock."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from sgccca.core import timeline
from sgccca.geometry.boxes import to_corners
from sgccca.io.own_rig import read_rig_config
from sgccca.live.monitor import Monitor
from sgccca.live.mqtt import Outbox
from sgccca.live.store import Store
from sgccca.pipeline.detector_outputs import PersonClasses
from sgccca.pipeline.instant import CameraBoxes
from sgccca.pipeline.loop import Loop
from sgccca.pipeline.runner import Runner
from sgccca.tracking import people, run
from sgccca.tracking.building import chosen_tracker
from sgccca.utils.state import read_state
from sgccca.video.streams import Change
from tests.live.made import CAMERAS, write_rig
from tests.tracking.made import circling, looks, walks

pytestmark = pytest.mark.filterwarnings("ignore::sgccca.InputWarning")
RATE, START = 5, 1_800_000_000
THREE = [circling(3, phase) for phase in (0.5, 2.6, 4.7)]


class Live:
    """Starts as the command does, from what its folder holds."""

    def __init__(self, folder, tracker=None, **keys):
        config = replace(read_rig_config(write_rig(folder, **keys)), fps=RATE)
        self.loop, self.store = Loop(config, Runner(), chosen_tracker(tracker)), Store(folder)
        self.monitor = Monitor(self.loop, self.store)

    def play(self, table, start, stop, down="", features=None):
        frames, camera = table["frame"].to_numpy(), table["camera"].to_numpy(str)
        box = to_corners(table[[*"xywh"]].to_numpy())
        for frame in range(start * RATE, stop * RATE):
            views = {n: (frames == frame) & (camera == n) for n in CAMERAS if n not in down}
            corners = {name: box[rows] for name, rows in views.items()}
            own = None if features is None else {n: features[rows] for n, rows in views.items()}
            boxes = CameraBoxes(tuple(CAMERAS), PersonClasses(()), corners, own)
            examined = np.array([name in views for name in CAMERAS])
            instant = boxes.instant(START * RATE + frame, START + frame / RATE, examined)
            self.monitor(self.loop.step(instant))
        return self

    def events(self, *kinds):
        events = map(json.loads, self.store.events.read_text().splitlines())
        return [event for event in events if not kinds or event["type"] in kinds]

    def visits(self):
        return sorted((event["track"], event["type"]) for event in self.events("appeared", "left"))


def test_events_say_who_did_what_and_when(tmp_path):
    table = walks([lambda time: time - 2.5], seconds=8, fps=RATE)
    events = Live(tmp_path).play(table, 0, 11).events()
    assert [event["type"] for event in events] == [
        "appeared",
        "crossed",
        "entered",
        "exited",
        "left",
    ]
    assert [event["time"] - START for event in events] == pytest.approx(
        [0, 2.5, 3.5, 6.5, 7.8], abs=0.25
    )
    assert (events[1]["line"], events[1]["direction"], events[2]["zone"]) == ("door", 1, "till")
    assert events[0]["time_at"].startswith("2027-01-1")


@pytest.mark.parametrize("tracker", ["default", "kalman"])
def test_a_restart_changes_no_event(tmp_path, tracker):
    features, unitless = looks(table := walks(THREE, 14, RATE)), {"units_per_metre": None}
    whole = Live(tmp_path / "whole", tracker, **unitless).play(table, 0, 17, features=features)
    for start, stop in ((0, 1), (1, 9), (9, 17)):
        parts = Live(tmp_path / "parts", tracker, **unitless)
        parts.play(table, start, stop, features=features).monitor.save()
    assert len(whole.events()) > 9
    assert parts.events() == whole.events()


@pytest.mark.parametrize("down", ["a", "abc"])
def test_nobody_leaves_because_their_cameras_are_down(tmp_path, down):
    table = walks(THREE, 14, RATE)
    table = table[(table["who"] > 0) | (table["camera"] == "a")]  # only `a` sees the first
    live = Live(tmp_path).play(table, 0, 6).play(table, 6, 9, down).play(table, 9, 14)
    assert live.visits() == [(track, "appeared") for track in (1, 2, 3)]


def test_people_leave_while_another_camera_is_down_and_at_last_when_all_are(tmp_path):
    table = walks(THREE, 10, RATE).query("frame < 25 or who > 0")
    live = Live(tmp_path).play(table, 0, 3).play(table, 3, 10, "a")
    assert len(live.events("left")) == 1
    assert len(live.play(table, 100, 101, "abc").events("left")) == 1
    assert len(live.play(table, 140, 141, "abc").events("left")) == 3


def test_another_calibration_ends_every_visit_and_uses_no_number_twice(tmp_path):
    Live(tmp_path).play(table := walks(THREE, 6, RATE), 0, 3)
    live = Live(tmp_path, units_per_metre=1.02).play(table, 3, 6)
    assert sorted(event["track"] for event in live.events("left")) == [1, 2, 3]
    assert [own["track"] for own in live.monitor.positions()["people"]] == [4, 5, 6]


def test_a_camera_is_lost_once_however_often_the_program_starts(tmp_path):
    for reason in ("it does not answer", "it does not answer", None, None):
        (live := Live(tmp_path)).monitor.cameras_changed([Change(START, "b", reason)])
        live.monitor.save()
    assert [event["type"] for event in live.events()] == ["camera_lost", "camera_back"]


def test_the_state_stops_growing(tmp_path, monkeypatch):
    monkeypatch.setattr(people, "_REMEMBERED", 3)
    monkeypatch.setattr(run, "_LABELS", 9)
    monkeypatch.setattr(timeline, "_TICKS", 9)
    visit, live, sizes = walks(THREE, 2, RATE), Live(tmp_path), []
    live.loop.warm_up.settle(live.loop.rig)
    for start in range(0, 16_000, 1000):
        live.play(visit.assign(frame=visit["frame"] + start * RATE), start, start + 5)
        sizes.append(values_in(read_state(tmp_path / "state.npz", 1)["state"]))
    assert len(live.events("left")) == 48
    assert max(sizes[11:]) <= max(sizes[6:11])


def values_in(state):
    if isinstance(state, dict):
        return values_in([*state.values()])
    if isinstance(state, list | tuple | set):
        return sum(map(values_in, state))
    return np.size(state)


def test_the_state_of_format_1_goes_on(tmp_path):
    """It holds the first nine seconds of this walk, and the last event is cut short."""
    shutil.copytree(Path(__file__).parents[1] / "formats" / "live_1", folder := tmp_path / "live")
    table = walks(THREE, 14, RATE)
    live = Live(folder).play(table, 12, 17, features=looks(table))
    assert live.visits() == [(track, kind) for track in (1, 2, 3) for kind in ("appeared", "left")]
    assert [event["id"] for event in live.events()] == [*range(1, live.store.count + 1)]
    assert json.loads(Outbox(live.store.events, live.store.name).first())["id"] == 5
