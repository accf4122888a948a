"""Pictures from real servers. Each picture shows the time at which it was taken."""

import logging
import time
from contextlib import ExitStack

import av.logging
import numpy as np
import pytest

from sgccca.video.streams import Clock, StreamClock, Streams
from tests.live.servers import SECRET, HttpCamera, MediaMTX, RtspCamera

BITS = 20


def film():
    hundredths = round(time.time() * 100)
    bits = (hundredths >> np.arange(BITS)) & 1
    return np.tile((255 * bits).repeat(8).astype(np.uint8)[None, :, None], (32, 1, 3))


def age(frame, now):
    bits = frame.to_ndarray(format="gray")[16, 4::8] > 128
    half = 2 ** (BITS - 1)
    return ((round(now * 100) - bits @ 2 ** np.arange(BITS) + half) % 2**BITS - half) / 100


def until(instants, condition):
    """The changes on the way, and the first instant at which the condition holds."""
    changes, deadline = [], time.monotonic() + 300
    for instant in instants:
        changes += instant.changes
        if condition(instant, changes):
            return changes, instant
        assert time.monotonic() < deadline, changes
    raise AssertionError


def has_picture(instant, _):
    return "door" in instant.frames


def is_lost(_, changes):
    return changes and changes[-1].reason


@pytest.fixture(params=["http", "rtsp"])
def camera(request, tmp_path):
    with ExitStack() as stack:
        if request.param == "http":
            yield stack.enter_context(HttpCamera(film))
        else:
            server = stack.enter_context(MediaMTX(tmp_path))
            yield stack.enter_context(RtspCamera(film, server, "door"))


def test_a_slow_reader_gets_new_pictures_and_a_stall_is_noticed_and_survived(camera):
    with Streams({"door": camera.address}, 5) as streams:
        _, first = until(instants := iter(streams), has_picture)
        time.sleep(3)
        woken = time.time()
        _, later = until(instants, has_picture)
        assert streams.dropped >= 10
        assert later.frame - first.frame > 10
        assert later.time > woken - 1
        assert age(later.frames["door"], later.time) > -0.2  # none is dated before it was taken
        assert age(later.frames["door"], first.time) < -1  # nor is it the next in a queue

        camera.stalled = True
        until(instants, is_lost)
        camera.stalled = False
        changes, _ = until(instants, lambda i, changes: changes and has_picture(i, changes))
        assert changes[0].reason is None


def test_a_server_that_restarts_is_found_again(tmp_path):
    with (
        MediaMTX(tmp_path) as server,
        RtspCamera(film, server, "door") as camera,
        Streams({"door": camera.address}, 5) as streams,
    ):
        until(instants := iter(streams), has_picture)
        server.stop()
        until(instants, is_lost)
        server.start()
        until(instants, lambda i, changes: changes and has_picture(i, changes))


def test_a_wrong_password_is_named_and_never_shown_even_by_ffmpeg(camera, capfd, caplog):
    caplog.set_level(logging.DEBUG)
    level, address = av.logging.get_level(), camera.address.replace(SECRET, "Wrong88")
    av.logging.set_level(av.logging.DEBUG)
    try:
        with Streams({"door": address}, 5) as streams:
            changes, _ = until(streams, is_lost)
    finally:
        av.logging.set_level(level)
    assert "401" in changes[0].reason
    assert "Wrong88" not in f"{changes} {caplog.text} {capfd.readouterr()}"


def dated(stamps, arrivals):
    """As a reader who is half a second behind would date them."""
    clock, own, lags = StreamClock(), [], []
    for stamp, arrival in zip(stamps, arrivals, strict=True):
        own.append(clock.time_of(stamp, arrival))
        lags.append(clock.lag)
    return np.add(own, np.take(lags, arrivals.searchsorted(arrivals + 0.5, "right") - 1))


@pytest.mark.parametrize("fault", ["none", "set back", "leap", "drift", "burst", "paused"])
def test_pictures_are_dated_through_jitter_and_faults_of_the_cameras_clock(fault):
    taken = np.arange(0, 60, 0.04)
    stamps, later = taken + 1234, taken > 30
    stamps += {"set back": -500 * later, "leap": 500 * later, "drift": 0.002 * taken}.get(fault, 0)
    taken = taken + 1e9 + 3 * later * (fault == "paused")
    arrivals = taken + np.random.default_rng(0).exponential(0.05, len(taken))
    arrivals[750] += 3 * (fault == "burst")
    error = abs(dated(stamps, np.maximum.accumulate(arrivals)) - taken)
    assert error.max() < 0.25
    assert np.quantile(error, 0.95) < 0.02


def test_the_clock_does_not_go_back():
    clock = Clock(earliest=time.time() + 3600)
    assert time.time() + 3599 < clock() < clock()
