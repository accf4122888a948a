"""`sgccca track` and `Tracker`: their files, their clocks and their messages."""

import json

import numpy as np
import pandas as pd
import pytest
import supervision
import yaml

from sgccca import InputError, InputWarning, Tracker, TrackingMethod, Tracks
from sgccca.site import Site, counted_people
from tests.tracking.made import CAMERAS, CROWD, PROJECTIONS, SIZE, idf1, looks, tracker, walks


@pytest.fixture
def write(tmp_path):
    def rig(table, cameras=None, **settings):
        listed = {
            name: {"size": list(SIZE), "projection": matrix.tolist()}
            | (cameras or {}).get(name, {})
            for name, matrix in PROJECTIONS.items()
        }
        (folder := tmp_path / "rig").mkdir(exist_ok=True)
        (folder / "rig.yaml").write_text(yaml.safe_dump({"cameras": listed} | settings))
        table.to_csv(folder / "detections.csv", index=False)
        return folder

    return rig


@pytest.fixture
def track(sgccca, tmp_path):
    def run(rig, *options):
        status, said, errors = sgccca("track", rig, "-o", tmp_path / "out.csv", "--json", *options)
        assert status == 0, errors
        return pd.read_csv(tmp_path / "out.csv"), json.loads(said)

    return run


def corners(view):
    return np.column_stack([view.x, view.y, view.x + view.w, view.y + view.h])


def test_trajectories_people_and_box_files(write, track, tmp_path):
    table = walks()
    table = table[~((table["who"] == 0) & table["frame"].between(20, 29)) & (table["frame"] != 50)]
    rig = write(table, {"b": {"frame_offset": 0}}, fps=10, units_per_metre=1)
    files = ["--trajectories", tmp_path / "t.csv", "--people", tmp_path / "p.csv"]
    rows, said = track(rig, *files, "--mot", tmp_path / "mot")
    assert list(rows) == [*table, "cluster", "confidence", "ground_x", "ground_y", "track"]
    assert (idf1(rows), said["people"], said["fps"]) == (1, 3, 10)

    paths, who = pd.read_csv(tmp_path / "t.csv"), rows.groupby("track")["who"].first()
    assert list(paths) == ["frame", "time", "track", "ground_x", "ground_y", "views"]
    assert (len(paths), (paths["views"] == 0).sum()) == (3 * 80, 10 + 3)
    np.testing.assert_allclose(paths["time"], paths["frame"] / 10)
    for number, path in paths.groupby("track"):
        true = CROWD[who[number]](path["time"].to_numpy())
        assert np.median(abs(path["ground_x"] + 1j * path["ground_y"] - true)) < 0.1

    people = pd.read_csv(tmp_path / "p.csv")
    assert (
        people[["first_time", "last_time", "seconds_present"]].to_numpy().tolist()
        == [[0, 7.9, 7.9]] * 3
    )
    np.testing.assert_allclose(people["metres_walked"], 7.9, rtol=0.1)
    assert (people["existence"] > 0.99).all()

    for camera, own in rows.groupby("camera"):
        own = own.sort_values(["frame", "track"]).assign(frame=lambda t: t["frame"] + 1)
        lines = np.loadtxt(tmp_path / "mot" / f"{camera}.txt", delimiter=",")
        assert lines.shape[1] == 10
        np.testing.assert_allclose(lines[:, :6], own[["frame", "track", *"xywh"]])


@pytest.mark.filterwarnings("ignore::sgccca.InputWarning")
@pytest.mark.parametrize("stated", [{}, {"fps": 10, "units_per_metre": 1}])
def test_online_equals_update_and_ignores_the_future(write, track, stated):
    table = walks(seconds=9, noise=0.03).sample(frac=0.9, random_state=0)
    table = table[table["frame"] != 30].assign(score=lambda t: np.linspace(0.4, 1, len(t)).round(2))
    features, rig = looks(table).astype("f4"), write(table, embeddings="f.npy", **stated)
    np.save(rig / "f.npy", features)
    rows, _ = track(rig, "--online")

    live = Tracker(rig)
    live.update({"a": [[0, 0, 30, 90]]})
    live.reset()
    for frame in range(90):
        views = dict(list(rows[rows["frame"] == frame].groupby("camera")))
        boxes = {
            c: supervision.Detections(corners(v), confidence=v["score"].to_numpy())
            for c, v in views.items()
        }
        found = live.update(boxes, {c: features[v.index] for c, v in views.items()})
        for camera, view in views.items():
            assert found[camera].track.tolist() == view["track"].fillna(-1).tolist()
            assert found[camera].cluster.tolist() == view["cluster"].tolist()
            np.testing.assert_allclose(
                found[camera].ground, view[["ground_x", "ground_y"]], atol=2e-3
            )

    early = (table["frame"] < 40).to_numpy()
    np.save(write(table[early], embeddings="f.npy", **stated) / "f.npy", features[early])
    pd.testing.assert_frame_equal(track(rig, "--online")[0], rows[early].reset_index(drop=True))
    assert idf1(rows) > 0.97


@pytest.mark.parametrize("by", ["fps", "time"])
def test_cameras_with_different_rates(write, track, tmp_path, by):
    table = walks(fps=20, seconds=4).assign(time=lambda t: 100 + t["frame"] / 20)
    slow = table["camera"].isin(["c", "d"])
    table = table[~slow | (table["frame"] % 4 == 0)].assign(
        frame=table["frame"].where(~slow, table["frame"] // 4)
    )
    rates = {"c": {"fps": 5}, "d": {"fps": 5}}
    rig = (
        write(table.drop(columns="time"), rates, fps=20)
        if by == "fps"
        else write(table.drop(columns="frame"))
    )
    rows, said = track(rig, "--mot", tmp_path)
    assert idf1(rows.assign(frame=rows["instant"])) == 1
    assert said["fps"] == pytest.approx(20)
    assert np.loadtxt(tmp_path / "c.txt", delimiter=",")[-1, 0] == (20 if by == "fps" else 77)


def test_without_a_rate_one_is_estimated_and_that_is_said(write, track):
    with pytest.warns(InputWarning, match="estimated from how people move"):
        rows, said = track(write(walks(fps=25)))
    assert (idf1(rows), said["fps_from"]) == (1, "the motion")
    assert 12 < said["fps"] < 50


@pytest.mark.parametrize("command", ["associate", "track"])
def test_boxes_below_the_least_score_keep_their_rows(write, sgccca, tmp_path, command):
    table = walks(seconds=1).assign(score=lambda t: np.where(t["who"] == 0, 0.89, 0.9))
    assert (
        sgccca(command, write(table, fps=10), "-o", tmp_path / "o.csv", "--min-score", 0.9)[0] == 0
    )
    rows = pd.read_csv(tmp_path / "o.csv")
    pd.testing.assert_frame_equal(rows[list(table)], table)
    assert ((table["who"] == 0) == rows.drop(columns=list(table)).isna().T).all(axis=None)

    status, _, said = sgccca(
        command, write(walks(seconds=1)), "-o", tmp_path / "o.csv", "--min-score", 1
    )
    assert (status, "have no scores" in said) == (2, True)


@pytest.mark.filterwarnings("ignore::sgccca.InputWarning")
@pytest.mark.parametrize("online", [[], ["--online"]])
@pytest.mark.parametrize("rows", [0, 1, 12])
def test_hardly_any_boxes(write, track, tmp_path, online, rows):
    files = ["--trajectories", tmp_path / "t.csv", "--people", tmp_path / "p.parquet"]
    found, said = track(write(walks()[:rows], fps=10), *online, *files, "--mot", tmp_path / "mot")
    assert (len(found), said["people"]) == (rows, rows // 4)
    assert (
        len(pd.read_csv(tmp_path / "t.csv"))
        == len(pd.read_parquet(tmp_path / "p.parquet"))
        == rows // 4
    )


def test_times_that_run_backwards_are_named_and_nothing_is_written(write, sgccca, tmp_path):
    rig = write(walks().assign(time=lambda t: t["frame"] % 50 / 10))
    status, _, said = sgccca("track", rig, "-o", tmp_path / "out.csv")
    assert status == 2
    assert "detections.csv: time runs backwards, from 4.9 s at frame 49 to 0 s at frame 50" in said
    assert not (tmp_path / "out.csv").exists()


def test_no_output_replaces_an_input_or_another_output(write, sgccca, tmp_path):
    rig, out = write(walks(seconds=1), fps=10), tmp_path / "a.txt"
    for options in (["--people", out], ["--mot", tmp_path], ["--people", rig / "detections.csv"]):
        assert sgccca("track", rig, "-o", out, *options)[0] == 2
    assert not out.exists()


def test_a_users_own_track_column_is_kept():
    with pytest.warns(InputWarning, match="track comes out as input_track"):
        rows = tracker(fps=10).track(walks(seconds=1).assign(track="x"))
    assert (set(rows["input_track"]), set(rows["track"])) == ({"x"}, {1, 2, 3})


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"time": 0.5}, "time runs backwards"),
        ({"time": float("nan")}, "time is nan"),
        ({"time": "noon"}, "time is 'noon'"),
        ({"scores": {"a": [1, 1]}}, "scores of shape"),
        ({"ids": [1]}, "not listed by camera"),
    ],
)
def test_a_refused_update_leaves_the_tracker_as_it_was(given, cause):
    live = tracker()
    boxes = {camera: corners(view) for camera, view in walks(CROWD[:1])[:4].groupby("camera")}
    live.update(boxes, time=1)
    with pytest.raises(InputError, match=cause):
        live.update(boxes, **given)
    assert live.update({}, time=1.1) == {}
    assert live.update(boxes, time=1.2)["a"].track.tolist() == [1]


def test_a_real_detectors_boxes_need_no_threshold(track, real_data):
    from benchmarks.tracking_study import against_true_boxes

    rows, _ = track(real_data / "Terrace-detr")
    assert against_true_boxes(rows).values["idf1"] > 0.83


def test_a_real_crowd_is_followed_and_counted(sgccca, track, real_data, tmp_path):
    rig, paths = real_data / "CMC2-frcnn", tmp_path / "paths.csv"
    track(rig, "--trajectories", paths)
    area = "--area", 2.03, 0, 6.3, 3.41
    _, said, _ = sgccca("score", paths, "--truth", rig / "truth.csv", *area, "--json")
    found = json.loads(said)
    assert (found["idf1"] > 0.92, found["mota"] > 0.96) == (True, True)


@pytest.mark.parametrize("step", [100, 1e-4])
def test_times_in_another_unit_are_refused(step):
    with pytest.raises(InputError, match="check that times are in seconds"):
        tracker().track(walks(seconds=2).assign(time=lambda t: 45800 + t["frame"] * step))


@pytest.mark.filterwarnings("error::sgccca.InputWarning")
def test_a_pause_and_clocks_that_differ_a_little_are_no_fault():
    table = walks().query("camera in ['a', 'b']")
    table = table.assign(
        time=table["frame"] / 10 + 60 * (table["frame"] >= 40) + 0.12 * (table["camera"] == "a")
    )
    table = table.query("not (frame == 30 and camera == 'b' or frame == 31 and camera == 'a')")
    pair = Tracker(CAMERAS[:2], units_per_metre=1)
    rows = pair.track(table.assign(time=pd.to_timedelta(table["time"], "s")))
    assert rows.groupby(rows["frame"] >= 40)["track"].unique().map(set).tolist() == [
        {1, 2, 3},
        {4, 5, 6},
    ]


def test_features_that_change_their_length_are_refused():
    live, box = tracker(fps=10), {"a": [[600, 300, 650, 450]]}
    live.update(box, {"a": np.ones((1, 8))})
    with pytest.raises(InputError, match="16 values, and earlier ones had 8"):
        live.update(box, {"a": np.ones((1, 16))})


def test_faint_boxes_do_not_set_the_unit_online(write, track):
    people = walks(seconds=4).assign(score=0.9)
    parts = people[people["who"] != 0].assign(score=0.1, h=lambda rows: rows["h"] / 2)
    units = [
        track(write(table, fps=10), "--online")[1]["units_per_metre"]
        for table in (people, pd.concat([people, parts.sample(frac=0.9, random_state=0)]))
    ]
    assert units[1] == pytest.approx(units[0], rel=1e-3)


@pytest.mark.parametrize("online", [(), ("--online",)])
def test_only_those_who_stay_in_the_area_are_counted(write, track, tmp_path, online):
    """The inner circle lies within it, and the middle one clips its far corner for a moment."""
    area = [[-1.5, -1.5], [1.5, -1.5], [1.5, 1.5], [-1.5, 1.5], [-1.5, 0.1], [-3, 0], [-1.5, -0.1]]
    rig = write(walks(), fps=10, units_per_metre=1, area=area)
    rows, said = track(rig, "--people", tmp_path / "p.csv", *online)
    (counted,) = pd.read_csv(tmp_path / "p.csv")["track"]
    assert (said["people"], rows["track"].nunique()) == (1, 3)
    assert set(rows.loc[rows["track"] == counted, "who"]) == {0}


@pytest.mark.parametrize("online", [(), ("--online",)])
def test_a_maps_coordinates_only_shift_the_paths(write, track, tmp_path, online):
    paths = []
    for east, north in ((0, 0), (500_000, 5_000_000)):
        shift = np.eye(4)
        shift[:2, 3] = -east, -north
        cameras = {name: {"projection": (p @ shift).tolist()} for name, p in PROJECTIONS.items()}
        rig = write(walks(seconds=2), cameras, fps=10, units_per_metre=1)
        track(rig, "--trajectories", tmp_path / "t.csv", *online)
        paths.append(pd.read_csv(tmp_path / "t.csv")[["ground_x", "ground_y"]] - [east, north])
    np.testing.assert_allclose(*paths, atol=0.005)


class Ranks(TrackingMethod):
    """A box's track is its place in its picture."""

    name = "ranks"

    def __init__(self, last_word=None):
        self.last_word = last_word

    def start(self, online):
        pass

    def update(self, instants):
        view = instants.batch.view.numpy()
        return Tracks(np.arange(len(view)) - view.searchsorted(view))

    def finish(self):
        return self.last_word


def test_an_outside_trackers_last_word_may_be_lists():
    rows = tracker(fps=10, tracker=Ranks(([4, -1, 2], [1, 0, 1]))).track(walks(seconds=1))
    assert rows["track"].fillna(-1).tolist() == [1, -1, 2] * 40


@pytest.mark.parametrize(
    ("last_word", "fix"),
    [
        (np.arange(3), "two arrays"),
        ((np.arange(2), np.ones(2)), "tracks 0 to 2"),
        ((np.array([0, np.nan, 1]), np.ones(3)), "whole numbers"),
        (([1, 0, 1], np.ones(3)), "tracks 0 and 2 apart"),
        ((np.array([0, -2, 1]), np.ones(3)), "whole numbers"),
    ],
)
def test_an_outside_tracker_is_told_what_its_last_word_lacks(last_word, fix):
    with pytest.raises(InputError, match=f"Ranks.finish.*{fix}"):
        tracker(fps=10, tracker=Ranks(last_word)).track(walks(seconds=1))


def test_glimpses_in_the_area_do_not_add_up_to_a_person():
    time = np.array([0, 0.3, 0.6, 10, 10.3, 10.6, 0, 0.5, 1])
    paths = pd.DataFrame({"track": [1] * 6 + [2] * 3, "time": time, "ground_x": 0.0, "ground_y": 0})
    assert counted_people(paths, Site())["track"].tolist() == [2]
