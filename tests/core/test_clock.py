"""Stamps, instants and the timeline, without any file."""

from datetime import datetime
from pathlib import PurePath

import numpy as np
import pytest

from sgccca import InputError, InputWarning, to_batch
from sgccca.core.clock import Clock, Stamps, WallClock
from sgccca.core.moments import moment_of, picture_times
from sgccca.core.scenes import split_batch
from sgccca.core.timeline import Examined, Timeline
from sgccca.simulate import simulate


@pytest.mark.parametrize("rate", [5, 12.5, 30000 / 1001, 60])
@pytest.mark.parametrize("lost", [0, 1, 90])
def test_stamps_keep_each_pictures_time_through_rounding_and_loss(rate, lost):
    gone = np.random.default_rng(0).choice(np.arange(1, 299), lost, replace=False)
    kept = np.delete(np.arange(300), gone)
    stamps = Stamps.of((7 + kept / rate).round(3), header=25.0)
    assert stamps.rate == pytest.approx(rate, rel=1e-3)
    assert (stamps.ticks is None) == (lost == 0)
    np.testing.assert_allclose(stamps.ticks_of(np.arange(len(kept))), kept, atol=0.1)


def test_jitter_is_no_loss_and_a_stated_rate_corrects_only_a_wrong_header():
    jittery = np.arange(200) / 25 + np.random.default_rng(0).uniform(0, 0.03, 200)
    assert Stamps.of(jittery).ticks is None
    lossy = Stamps.of(np.delete(np.arange(200), range(50, 100)) / 25)
    assert [lossy.at_rate(stated).rate for stated in (25, 18.8, 10, None)] == [25, 25, 10, 25]


@pytest.mark.parametrize("rate", [10, 30, 30000 / 1001, 50])
def test_a_camera_that_is_half_a_step_late_meets_the_other_at_every_instant(rate):
    step = round(rate / 5)
    times = (np.arange(0, 6000, step) / rate).round(6)
    first, late = Clock([times, times + step / 2 / rate], 0.11, rate).frames
    assert late.tolist() == first.tolist()


def test_cameras_that_slow_down_together_still_meet():
    times = np.append(np.arange(100) / 25, 4 + np.arange(20) / 4)
    first, second = Clock([times, times + 0.11 * (times > 4)], rate=25).frames
    assert first.tolist() == second.tolist()
    assert abs(first / 25 - times).max() < 0.021


@pytest.mark.parametrize(
    ("path", "moment"),
    [
        ("door_20250601_100030.mp4", "2025-06-01T10:00:30"),
        ("2025-06-01 10-00-30.mkv", "2025-06-01T10:00:30"),
        ("cam 2-2025-06-01T10.00.30.250Z.ts", "2025-06-01T10:00:30.250+00:00"),
        ("door_20251026_020000+0100.mp4", "2025-10-26T02:00:00+01:00"),
        ("ch01_20250601100030_20250601100100.mp4", "2025-06-01T10:00:30"),
        ("RecM01_20250601_100030_100100_6D28808.mp4", "2025-06-01T10:00:30"),
        ("door-1748772030.mp4", "2025-06-01T10:00:30+00:00"),
        ("2025-06-01/10/door/00.30.mp4", "2025-06-01T10:00:30"),
        ("door/2025-06-01/10.00.30-10.01.00[R].dav", "2025-06-01T10:00:30"),
        ("2025-06-01/cam_000017.mp4", None),
        ("door_20251301_100030.mp4", None),
        ("terrace1-c0.avi", None),
    ],
)
def test_the_start_in_a_files_name(path, moment):
    found = moment_of(PurePath(path))
    assert (found and found.isoformat()) == (moment and datetime.fromisoformat(moment).isoformat())


@pytest.mark.parametrize("number", ["{}", "{:03}", "{:06}"])
def test_a_frames_number_is_no_fraction_of_its_videos_time(number):
    assert picture_times(f"door_20250601_100000_{number.format(n)}" for n in range(1, 200)) is None


def test_the_wall_clock_agrees_with_the_standard_library():
    origin = datetime.fromisoformat("2025-12-31T23:59:59.750-03:30")
    first, unknown = WallClock(origin).iso([0.5, np.nan])
    assert (datetime.fromisoformat(first) - origin).total_seconds() == 0.5
    assert (first[:4], first[-6:], unknown) == ("2026", "-03:30", None)


def run(timeline, stamps):
    return [timeline.of_boxes(*np.array([[n], [0]]), np.array([s]))[0] for n, s in stamps]


def test_online_a_leap_is_believed_once_the_next_stamp_confirms_it():
    steady = [(n, 50 + n / 10) for n in range(9)]
    stray = [*steady[:4], (4, 86450.4), *steady[5:]]
    assert run(Timeline(online=True), stray) == pytest.approx(np.arange(9) / 10)
    paused = [(n, stamp + 3600 * (n > 3)) for n, stamp in steady]
    assert run(Timeline(online=True), paused)[4:6] == pytest.approx([0.4, 3600.5])
    assert run(Timeline(), paused)[4] == pytest.approx(3600.4)


def test_online_a_clock_that_was_set_back_is_refused_once():
    timeline = Timeline(online=True)
    run(timeline, [(n, 5000 + n / 10) for n in range(5)])
    with pytest.raises(InputError, match="time runs backwards"):
        run(timeline, [(5, 1400.5)])
    with pytest.warns(InputWarning, match="set back by 3600 s"):
        assert run(timeline, [(6, 1400.6), (7, 1400.7)]) == pytest.approx([0.6, 0.7])


def test_skipped_and_stopped_cameras_are_not_examined_and_an_empty_picture_is():
    recording = simulate(0, 80, cameras=3, fps=10.0)
    frame, camera = recording.table["frame"], recording.table["camera"]
    skipped = (camera == 0) & ((frame % 4 > 0) | (frame == 20))
    batch = to_batch(recording.take(~(skipped | ((camera == 1) & (frame >= 30)))))
    seconds = np.arange(80) / 10
    examined = Examined().of(batch, seconds)
    assert np.flatnonzero(examined[:, 0]).tolist() == list(range(0, 80, 4))
    assert (examined[:30, 1].all(), examined[50:, 1].any()) == (True, False)

    live = Examined()
    parts = [live.of(part, part.frame.numpy() / 10) for part in split_batch(batch, 1)]
    np.testing.assert_array_equal(np.concatenate(parts), examined)
    next_file = np.array([[29, 200], [29, 30]])
    assert not Examined([None, next_file]).of(batch, seconds)[30:, 1].any()
