"""`sgccca live` as a user runs it, on real streams and a real broker."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack
from functools import partial

import pytest

from tests.live import made
from tests.live.servers import (
    SECRET,
    HttpCamera,
    MediaMTX,
    Mosquitto,
    RtspCamera,
    Subscriber,
    eventually,
    free_port,
)

DETECTOR = "--detector", "py:tests.live.made:detect"


def events_in(folder, *kinds):
    file = folder / "events.jsonl"
    lines = file.read_text().split("\n")[:-1] if file.exists() else []
    return [event for event in map(json.loads, lines) if not kinds or event["type"] in kinds]


def test_people_keep_their_numbers_through_a_stall_and_a_kill(tmp_path, repository):
    places, out, log = {0: (2.5, 0), 1: (-2, 2)}, tmp_path / "out", tmp_path / "log"
    films = {name: partial(made.film, name, places) for name in made.CAMERAS}
    with ExitStack() as stack:
        enter = stack.enter_context
        server, broker = enter(MediaMTX(tmp_path)), enter(Mosquitto(tmp_path))
        heard, said = enter(Subscriber(broker)), enter(log.open("w"))
        cameras = [enter(RtspCamera(films[name], server, name)) for name in "ab"]
        cameras.append(enter(HttpCamera(films["c"])))
        streams = {"a": "${A_URL}", "b": cameras[1].address, "c": cameras[2].address}
        rig = made.write_rig(tmp_path / "rig", streams)
        command = [sys.executable, "-m", "sgccca", "live", rig, "-o", out, *DETECTOR]
        command += ["--mqtt", broker.address]

        def start():
            variables = os.environ | {"A_URL": cameras[0].address}
            own = subprocess.Popen(command, cwd=repository, env=variables, stdout=said, stderr=said)
            stack.callback(own.kill)
            return own

        def wait_for(condition):
            eventually(lambda: process.poll() is not None or condition())
            assert process.poll() is None, log.read_text()

        def lost(kind):
            return {event["camera"] for event in events_in(out)[before:] if event["type"] == kind}

        process = start()
        wait_for(lambda: len(events_in(out, "appeared", "entered")) >= 3)
        before = len(events_in(out))
        for stalled, kind in ((True, "camera_lost"), (False, "camera_back")):
            for camera in cameras:
                camera.stalled = stalled
            wait_for(lambda kind=kind: len(lost(kind)) == 3)
        process.kill()
        process.wait()
        broker.stop()
        del places[1]  # who goes while nobody looks
        process = start()
        wait_for(lambda: events_in(out, "left"))
        broker.start()
        wait_for(lambda: [len(own["people"]) for own in heard["positions"][-1:]] == [1])
        process.terminate()
        assert process.wait() == 143
        eventually(lambda: len(heard["events"]) >= len(events_in(out)))

    events = events_in(out)
    assert heard["events"] == events
    assert [event["id"] for event in events] == [*range(1, len(events) + 1)]
    (stayed,) = heard["positions"][-1]["people"]
    assert (stayed["ground_x"], stayed["ground_y"]) == pytest.approx(places[0], abs=0.3)
    assert stayed["zones"] == ["till"]
    by_track = {1: [], 2: []}
    for event in (own for own in events if "track" in own):
        by_track[event["track"]].append(event["type"])
    assert by_track[stayed["track"]] == ["appeared", "entered"]
    assert by_track[3 - stayed["track"]] == ["appeared", "left"]
    assert "nothing reaches the MQTT broker" in log.read_text()
    assert not any(SECRET.encode() in file.read_bytes() for file in (log, *out.iterdir()))


def test_it_ends_by_itself_and_says_how_it_kept_up(sgccca, tmp_path):
    with HttpCamera(partial(made.film, "a", {})) as camera:
        nowhere = f"http://viewer:{SECRET}@127.0.0.1:{free_port()}/"
        streams = {"a": camera.address, "b": camera.address, "c": nowhere}
        words = "live", made.write_rig(tmp_path, streams), "-o", tmp_path / "out", *DETECTOR
        for seconds in (2, 8, 60):  # as long as this machine needs to connect
            status, printed, said = sgccca(*words, "--seconds", seconds, "--json")
            if status == 0:
                break
    result = json.loads(printed)
    assert 0 < result["rate"] <= 5.5
    assert 0 < result["delay"] <= result["longest_delay"]
    assert result["cameras"]["c"] == {"pictures": 0, "lost": True}
    assert 'camera "c" is lost (Connection refused)' in said
    assert [e["type"] for e in events_in(tmp_path / "out") if e["camera"] == "c"] == ["camera_lost"]
    assert SECRET not in printed + said


@pytest.mark.parametrize(
    ("stream", "words", "expected"),
    [
        (None, [], 'camera "a" has no stream'),
        ("${NOT_SET}", [], "needs the variable NOT_SET"),
        ("a.mp4", [], "is not an address"),
        (
            "rtsp://127.0.0.1:{port}",
            ["--mqtt", f"u:{SECRET}@127.0.0.1"],
            "--mqtt is not an address",
        ),
        ("rtsp://127.0.0.1:{port}", ["--seconds", "0"], "--seconds is 0"),
        ("rtsp://127.0.0.1:{port}", ["--seconds", "0.2"], "no camera has given a picture"),
    ],
)
def test_what_cannot_work_is_named(sgccca, tmp_path, stream, words, expected):
    streams = dict.fromkeys(made.CAMERAS, stream and stream.replace("{port}", str(free_port())))
    rig = made.write_rig(tmp_path, streams)
    status, _, said = sgccca("live", rig, "-o", tmp_path / "out", *DETECTOR, *words)
    assert (status, expected in said, SECRET in said) == (2, True, False)
