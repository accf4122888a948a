"""Seconds and dates in what tracking gives."""

import numpy as np
import pandas as pd
import pytest
import yaml

from sgccca import InputWarning
from tests.tracking.made import PROJECTIONS, SIZE, tracker, walks


@pytest.fixture
def track(sgccca, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(table, *options, start=None, **settings):
        own = {"size": list(SIZE)} | ({"start": start} if start else {})
        cameras = {name: own | {"projection": p.tolist()} for name, p in PROJECTIONS.items()}
        (tmp_path / "rig.yaml").write_text(yaml.safe_dump({"cameras": cameras} | settings))
        table.to_csv("detections.csv", index=False)
        return sgccca("track", ".", "-o", "tracks.csv", "--trajectories", "paths.csv", *options)

    return run


def test_each_time_has_its_date_beside_it(track):
    start = "2026-06-01T23:59:59+02:00"
    assert track(walks(seconds=3), "--people", "people.csv", start=start, fps=10)[0] == 0
    paths, people = pd.read_csv("paths.csv"), pd.read_csv("people.csv")
    for table, column in ((paths, "time"), (people, "first_time"), (people, "last_time")):
        since = pd.to_datetime(table[f"{column}_at"]) - pd.Timestamp(start)
        np.testing.assert_allclose(since.dt.total_seconds(), table[column])
    tracks = pd.read_csv("tracks.csv")
    assert set(tracks["time_at"][tracks["frame"] == 10]) == {"2026-06-02T00:00:00.000+02:00"}
    assert set(people["last_time_at"]) == {"2026-06-02T00:00:01.900+02:00"}


def test_a_guessed_rate_gives_tracks_and_no_seconds(track, tmp_path):
    status, _, errors = track(walks(seconds=3), "--people", "people.csv")
    assert (status, "nothing states a frame rate" in errors) == (2, True)
    assert not (tmp_path / "tracks.csv").exists()
    with pytest.warns(InputWarning, match="no frame rate is given"):
        assert track(walks(seconds=3))[0] == 0
    paths = pd.read_csv("paths.csv")
    assert (paths["track"].nunique(), paths["time"].count()) == (3, 0)


@pytest.mark.parametrize(("later", "people"), [(lambda n: n == 15, 3), (lambda n: n >= 15, 6)])
def test_one_stamp_a_day_ahead_loses_nobody_and_a_days_pause_keeps_nobody(later, people):
    live, numbers = tracker(), {}
    for frame, rows in walks(seconds=3).groupby("frame"):
        views = dict(list(rows.groupby("camera")))
        boxes = {c: np.column_stack([v.x, v.y, v.x + v.w, v.y + v.h]) for c, v in views.items()}
        found = live.update(boxes, time=frame / 10 + 86400 * later(frame))
        numbers[frame] = {n for matches in found.values() for n in matches.track.tolist()} - {-1}
    assert (len(numbers[14]), numbers[15], len(numbers[29])) == (3, set(), 3)
    assert len(numbers[14] | numbers[29]) == people


def test_whole_seconds_are_refused_unless_frames_tell_the_pictures_apart(track):
    table = walks(seconds=6).assign(time=lambda rows: rows["frame"] // 10)
    status, _, errors = track(table.drop(columns="frame"))
    assert (status, "the time stamps are too coarse" in errors) == (2, True), errors
    with pytest.warns(InputWarning, match="counts frames between its ticks"):
        assert track(table, "--people", "people.csv", fps=10)[0] == 0
    assert pd.read_csv("people.csv")["seconds_present"].tolist() == [5.9] * 3
