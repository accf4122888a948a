"""What a user may expect of the tracks, on scripted walks whose answer is known."""

import numpy as np
import pandas as pd
import pytest

from sgccca import Associator, InputWarning
from sgccca.methods.raylink import RayLink
from tests.tracking.made import CAMERAS, CROWD, circling, idf1, looks, tracker, tracks_of, walks

pytestmark = pytest.mark.filterwarnings("ignore::sgccca.InputWarning")
both_ways = pytest.mark.parametrize("online", [False, True])


def away(path, start, stop):
    return lambda time: np.where((time >= start) & (time < stop), np.nan, path(time))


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

    def bouncing(side):
        return away(lambda time: side * 0.4 * abs(time - 12) + 0.1j * side, 11.5, 12.5)

    table = walks([bouncing(1), bouncing(-1), lambda time: 4j + CROWD[0](time)], seconds=20, fps=5)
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
    monkeypatch.setattr(relinking, "_BLOCK", 2)
    assert idf1(tracker(fps=5).track(table, looks(table))) == 1


@both_ways
def test_a_faint_box_continues_a_track_and_starts_none(online):
    table = walks([*CROWD, lambda time: 5.5 + 0j * time]).assign(score=0.95)
    table = table[(table["who"] != 3) | (table["camera"] == "c")].copy()
    table.loc[(table["who"] == 3) | ((table["who"] == 1) & (table["frame"] > 30)), "score"] = 0.25
    rows = tracker(fps=10).track(table, online=online)
    assert not tracks_of(rows, 3)
    assert idf1(rows[rows["who"] != 3]) == 1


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
    rows = tracker(fps=10).track(pd.concat([table, doubles, strays]), online=online)
    tracked = rows.dropna(subset="track")
    assert tracked["track"].nunique() == 3
    assert (tracked.groupby(["frame", "camera", "who"]).size() == 1).all()
    assert len(tracked) == len(table)


@pytest.mark.parametrize("online", [False, True])
def test_someone_who_is_hidden_in_half_of_the_views_is_no_double(online):
    towards_camera = np.exp(0.4j)
    in_file = [lambda time, gap=gap: (0.5 * time - 2 + gap) * towards_camera for gap in (0, 0.35)]
    rows = tracker(fps=5).track(walks(in_file, fps=5, noise=0), online=online)
    assert idf1(rows) == 1


def test_local_ids_help_where_they_are_right_and_do_no_harm_where_not():
    def bouncing(side):
        return away(lambda time: side * 0.5 * abs(time - 4) + 0.1j * side, 3.6, 4.6)

    table, made = walks([bouncing(1), bouncing(-1)], fps=5), tracker(fps=5)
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


def test_the_follower_keeps_only_the_last_seconds(monkeypatch):
    held, push = [], follower.Follower.push

    def counting(self, *answer):
        held.append(len(self._boxes))
        return push(self, *answer)

    monkeypatch.setattr(follower.Follower, "push", counting)
    tracker(fps=10).track(walks(seconds=10), online=True)
    assert max(held) == 21 * 12


@pytest.mark.parametrize(("fps", "stated"), [(10, 1), (2, 30)])
def test_a_rate_that_the_motion_contradicts_is_named(fps, stated):
    with pytest.warns(InputWarning, match="how fast people move"):
        tracker(fps=stated).track(walks(seconds=15, fps=fps))


@both_ways
@pytest.mark.parametrize("seen", ["by a slow camera", "now and then"])
def test_someone_whom_one_camera_sees_in_some_instants_is_tracked(online, seen):
    table = walks(fps=20, seconds=6)
    table = table[(table["who"] != 2) | (table["camera"] == "c")]
    if seen == "by a slow camera":
        table = table[(table["camera"] != "c") | (table["frame"] % 10 == 0)]
    else:
        table = table[(table["who"] != 2) | (np.random.default_rng(0).random(len(table)) > 0.3)]
    assert len(tracks_of(tracker(fps=20).track(table, online=online), 2)) == 1
