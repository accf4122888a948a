"""What a user may expect of the tracks, on scripted walks whose answer is known."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from sgccca import Associator, InputWarning, Tracker
from sgccca.methods.raylink import RayLink
from sgccca.simulate import simulate
from sgccca.tracking import numbering, people
from tests.tracking.made import (
    CAMERAS,
    CROWD,
    circling,
    idf1,
    looks,
    simulated_idf1,
    tracker,
    tracks_of,
    walks,
)

pytestmark = pytest.mark.filterwarnings("ignore::sgccca.InputWarning")
both_ways = pytest.mark.parametrize("online", [False, True])


def away(path, start, stop):
    return lambda time: np.where((time >= start) & (time < stop), np.nan, path(time))


def bouncing(when):
    """Two people who vanish as they meet, and turn back on each other's line."""

    def path(side):
        def place(time):
            return side * (0.6 * abs(time - when) + 0.25j * np.sign(time - when))

        return away(place, when - 0.5, when + 0.5)

    return [path(1), path(-1)]


@both_ways
@pytest.mark.parametrize("fps", [1, 60])
def test_slow_and_fast_rates_with_dropped_frames_and_a_camera_that_stops(fps, online):
    table = walks(seconds=20 if fps == 1 else 4, fps=fps)
    table = table[
        (table["frame"] % 7 != 3) & ((table["camera"] != "b") | (table["frame"] < 2 * fps))
    ]
    assert idf1(tracker(fps=fps).track(table, online=online)) == 1


@pytest.mark.parametrize("method", ["distance", "iterated_hungarian"])
def test_any_method_that_scores_pairs_will_do(method):
    assert idf1(tracker(method=method, fps=10).track(walks())) == 1


def test_time_mends_groups_that_single_instants_get_wrong():
    side_by_side = [circling(2.5), circling(3.0, speed=1.2), circling(1)]
    table = walks(side_by_side, noise=0.04)
    rows = tracker(method="distance", fps=10).track(table)
    alone = Associator(CAMERAS, "distance", units_per_metre=1).associate(table)

    def mixed(table):
        return (table.groupby(["frame", "cluster"])["who"].nunique() > 1).sum()

    assert mixed(alone) >= 10
    assert mixed(rows) <= mixed(alone) / 2


@both_ways
def test_someone_whom_one_camera_sees_is_tracked(online):
    table = walks()
    rows = tracker(fps=10).track(
        table[(table["who"] != 2) | (table["camera"] == "a")], online=online
    )
    assert len(tracks_of(rows, 2)) == 1
    assert idf1(rows) > (0.98 if online else 0.9999)


@both_ways
@pytest.mark.parametrize(("absence", "numbers"), [(1.5, 1), (2.5, 2)])
def test_without_features_a_long_absence_makes_a_new_person(online, absence, numbers):
    table = walks([*CROWD[:2], away(CROWD[2], 3, 3 + absence)])
    assert len(tracks_of(tracker(fps=10).track(table, online=online), 2)) == numbers


@both_ways
def test_features_recognise_who_comes_back_and_no_stranger(online):
    stranger = away(circling(5, 1), 0, 14)
    table = walks([*CROWD[:2], away(CROWD[2], 9, 15), stranger], seconds=20, fps=5)
    rows = tracker(fps=5).track(table, looks(table), online=online)
    late = rows[rows["frame"] >= 17 * 5]
    assert tracks_of(late, 2) == tracks_of(rows[rows["frame"] < 45], 2)
    assert tracks_of(late, 3).isdisjoint(rows.loc[rows["who"] != 3, "track"].dropna())


@both_ways
def test_features_settle_who_is_who_after_a_close_encounter(online):
    """Two people meet, vanish for a second and turn back, so that their motion says they passed."""

    table = walks([*bouncing(12), lambda time: 4j + CROWD[0](time)], seconds=20, fps=5)
    assert idf1(tracker(fps=5).track(table, online=online)) < 0.8
    assert idf1(tracker(fps=5).track(table, looks(table), online=online)) > (
        0.95 if online else 0.99
    )


@both_ways
@pytest.mark.parametrize("features", ["noise", "constant", "place"])
def test_poor_features_change_nothing(online, features):
    table = walks(
        [*CROWD, away(circling(5), 6, 99), away(circling(5, 3), 0, 10)], seconds=16, fps=5
    )
    poor = {
        "noise": np.random.default_rng(0).normal(size=(len(table), 32)),
        "constant": np.ones((len(table), 32)),
        "place": pd.get_dummies(table["camera"]).to_numpy(float),
    }[features]
    made = tracker(method=RayLink(appearance=False), fps=5)
    assert made.track(table, poor, online=online)["track"].equals(
        made.track(table, online=online)["track"]
    )


def test_long_recordings_are_relinked_block_by_block(monkeypatch):
    paths = [away(path, 6 + 5 * k, 10 + 5 * k) for k, path in enumerate(CROWD)]
    table = walks(paths, seconds=26, fps=5)
    monkeypatch.setattr(numbering, "_BLOCK", 6.0)
    monkeypatch.setattr(numbering, "_LAG", 4.0)
    assert idf1(tracker(fps=5).track(table, looks(table))) == 1


@both_ways
def test_a_faint_box_continues_a_track_and_starts_none(online):
    table = walks([*CROWD, lambda time: 5.5 + 0j * time]).assign(score=0.95)
    table = table[(table["who"] != 3) | (table["camera"] == "c")].copy()
    table.loc[(table["who"] == 3) | ((table["who"] == 1) & (table["frame"] > 30)), "score"] = 0.25
    rows = tracker(fps=10).track(table, online=online)
    assert not tracks_of(rows, 3)
    assert idf1(rows[rows["who"] != 3]) > (0.99 if online else 0.9999)


@both_ways
@pytest.mark.parametrize("score", [0.0, 0.1, 1.0, -1.0, np.nan])
def test_a_constant_score_is_no_evidence(online, score):
    table, made = walks(seconds=2, noise=0.03), tracker(fps=10)
    with_score = made.track(table.assign(score=score), online=online)
    pd.testing.assert_frame_equal(
        with_score.drop(columns="score"), made.track(table, online=online)
    )


@both_ways
def test_doubled_and_stray_boxes_get_no_track(online):
    table = walks()
    doubles = table.sample(frac=0.3, random_state=0).assign(x=lambda t: t["x"] + 1.5)
    strays = table.iloc[::40].assign(x=np.linspace(20, 200, 24), y=500.0, who=-1)
    rows = tracker(fps=10, ignore_faults=True).track(
        pd.concat([table, doubles, strays]), online=online
    )
    tracked = rows.dropna(subset="track")
    assert tracked["track"].nunique() == 3
    assert (tracked.groupby(["frame", "camera", "who"]).size() == 1).all()
    assert len(tracked) == len(table)


@pytest.mark.parametrize("online", [False, True])
def test_someone_who_is_hidden_in_half_of_the_views_is_no_double(online):
    towards_camera = np.exp(0.4j)
    in_file = [lambda time, gap=gap: (0.5 * time - 2 + gap) * towards_camera for gap in (0, 0.35)]
    made = tracker(fps=5, ignore_faults=True)  # to the check, one camera's boxes look doubled
    rows = made.track(walks(in_file, fps=5, noise=0), online=online)
    assert (rows["track"].nunique(), idf1(rows) > (0.95 if online else 0.9999)) == (2, True)


def test_local_ids_help_where_they_are_right_and_do_no_harm_where_not():
    table, made = walks(bouncing(4), fps=5), tracker(fps=5)
    own = table["who"] + 10 * table["camera"].map("abcd".index)

    def live(table, ids):
        made.reset()
        rows = []
        for frame, seen in table.assign(id=ids).groupby("frame"):
            views = dict(list(seen.groupby("camera")))
            boxes = {c: np.column_stack([v.x, v.y, v.x + v.w, v.y + v.h]) for c, v in views.items()}
            found = made.update(boxes, time=frame / 5, ids={c: v["id"] for c, v in views.items()})
            rows += [view.assign(track=found[c].track) for c, view in views.items()]
        return idf1(pd.concat(rows))

    assert live(table, -1) < 0.7
    assert live(table, own) == 1
    table = walks(fps=5)
    assert live(table, np.random.default_rng(0).integers(3, size=len(table))) == 1


def test_the_order_of_rows_and_the_size_of_batches_change_nothing(monkeypatch):
    table, made = walks(seconds=12, noise=0.03), tracker(fps=10)
    whole = made.track(table)
    monkeypatch.setattr(RayLink, "pairs_per_batch", 1000)
    shuffled = made.track(table.sample(frac=1, random_state=0)).sort_index()
    assert shuffled["track"].equals(whole["track"])


def test_a_live_tracker_keeps_only_the_last_seconds(monkeypatch):
    held, tracklets_of = [], people.tracklets_of

    def counting(sightings, gaits):
        held.append(np.ptp(sightings["time"]))
        return tracklets_of(sightings, gaits)

    monkeypatch.setattr(people, "tracklets_of", counting)
    tracker(fps=2).track(walks(seconds=60, fps=2), online=True)
    assert len(held) > 3
    assert max(held) <= 16


@pytest.mark.parametrize(("fps", "stated"), [(10, 1), (2, 30)])
def test_a_rate_that_the_motion_contradicts_is_named(fps, stated):
    with pytest.warns(InputWarning, match="how fast people move"):
        tracker(fps=stated).track(walks(seconds=15, fps=fps))


@both_ways
@pytest.mark.parametrize("seen", ["by a slow camera", "now and then"])
def test_someone_whom_one_camera_sees_in_some_instants_is_tracked(online, seen):
    table = walks(fps=20, seconds=12)
    table = table[(table["who"] != 2) | (table["camera"] == "c")]
    if seen == "by a slow camera":
        table = table[(table["camera"] != "c") | (table["frame"] % 10 == 0)]
    else:
        table = table[(table["who"] != 2) | (np.random.default_rng(0).random(len(table)) > 0.3)]
    assert len(tracks_of(tracker(fps=20).track(table, online=online), 2)) == 1


def standing(place):
    return lambda time: place + 0 * time


@both_ways
@pytest.mark.parametrize("hidden", [3.5, 20])
def test_someone_who_stood_still_and_was_hidden_is_the_same_person(online, hidden):
    still = away(standing(-3 + 4j), 4, 4 + hidden)
    table = walks([*CROWD[:2], still], seconds=10 + hidden, fps=5)
    late = (
        tracker(fps=5).track(table, online=online).query("frame < 20 or frame > frame.max() - 15")
    )
    assert len(tracks_of(late, 2)) == 1


@both_ways
def test_someone_on_another_spot_is_somebody_else(online):
    paths = [*CROWD[:2], away(standing(-3 + 4j), 4, 99), away(standing(-1.5 + 4.5j), 0, 9)]
    rows = tracker(fps=5).track(walks(paths, seconds=14, fps=5), online=online)
    assert len(tracks_of(rows, 2) | tracks_of(rows, 3)) == 2


@both_ways
def test_a_poster_that_other_cameras_contradict_is_nobody(online):
    table = walks([*CROWD, standing(5.5 + 0j)], seconds=30, fps=5).assign(score=0.99)
    table = table[(table["who"] != 3) | (table["camera"] == "c")]
    rows = tracker(fps=5).track(table, online=online)
    assert not tracks_of(rows, 3)
    assert idf1(rows[rows["who"] != 3]) == 1


def test_a_third_of_a_second_is_nobody():
    glimpse = away(away(circling(5.5), 0, 4), 4.3, 99)
    table = walks([*CROWD, glimpse])
    table = table[(table["who"] != 3) | table["camera"].isin(["a", "c"])]
    assert not tracks_of(tracker(fps=10).track(table), 3)


@both_ways
@pytest.mark.parametrize("scores", [(0.66, 0.76), (0.2, 0.3)])
def test_a_lone_walker_is_tracked_whatever_their_cameras_scale_of_scores(online, scores):
    table, rng = walks(seconds=15, fps=5), np.random.default_rng(0)
    table["score"] = rng.uniform(0.8, 0.93, len(table))
    own = table["camera"] == "a"
    table.loc[own, "score"] *= scores[1] / 0.76
    table.loc[table["who"] == 2, "score"] = rng.uniform(*scores, (table["who"] == 2).sum())
    rows = tracker(fps=5).track(table[(table["who"] != 2) | own], online=online)
    assert len(tracks_of(rows, 2)) == 1
    assert rows.loc[rows["who"] == 2, "track"].notna().mean() > (0.5 if online else 0.95)


@both_ways
def test_people_who_run_and_turn_are_followed(online):
    paths = [circling(4, speed=6), circling(2.5, 2, -4), lambda time: 1.5 * np.sin(2 * time) + 0j]
    assert idf1(tracker(fps=10).track(walks(paths), online=online)) > 0.99


def test_someone_who_sits_down_and_a_child_keep_their_numbers():
    table = walks([standing(1 + 1j), circling(3), circling(4.5, 2)], seconds=12, fps=5)
    sitting = (table["who"] == 0) & table["frame"].between(20, 44)
    shrink = np.where(sitting, 0.3, np.where(table["who"] == 1, 0.35, 0.0))
    table = table.assign(y=table["y"] + shrink * table["h"], h=(1 - shrink) * table["h"])
    assert idf1(tracker(fps=5).track(table)) == 1


@pytest.mark.parametrize(
    "conditions",
    [
        {"overhead": 1.0, "projection": True},
        {"rolled": 0.5, "roll": 40.0, "projection": True},
        {"hidden_feet": 0.4},
        {"calibration_error": 0.3},
    ],
    ids=str,
)
def test_awkward_rigs(conditions):
    recording = simulate(1, 80, steering=True, people=5, **conditions)
    assert simulated_idf1(recording) > 0.9


@pytest.mark.parametrize("teams", [0, 1, 2])
def test_a_crowded_room_is_followed_and_colour_does_no_harm(teams):
    dressed = simulate(21, 120, "room", teams=teams, label_noise=0.0)
    plain = simulated_idf1(replace(dressed, embedding=None))
    assert plain > 0.85
    assert simulated_idf1(dressed) > plain - 0.005


def test_a_poster_in_an_empty_room_does_not_blind_its_camera():
    table = walks([standing(1 + 1j), away(CROWD[1], 0, 40)], seconds=60, fps=5)
    rows = tracker(fps=5).track(table[table["camera"] == "c"])
    poster, walker = rows["track"].notna().groupby(rows["who"]).mean()
    assert (poster < 0.02, walker > 0.9) == (True, True)


@pytest.mark.parametrize("fps", [1, 3, 10])
def test_people_are_tracked_while_only_one_camera_has_any_boxes(fps):
    table = walks(seconds=20, fps=fps).query("camera == 'a'")
    rows = tracker(fps=fps).track(table.assign(score=np.linspace(0.9, 0.99, len(table))))
    assert idf1(rows) > 0.9


def test_someone_who_stands_still_before_a_rigs_only_camera_is_tracked():
    table = walks([standing(1 + 1j)], seconds=30, fps=5).query("camera == 'a'")
    assert idf1(Tracker(CAMERAS[:1], fps=5, units_per_metre=1).track(table)) == 1
