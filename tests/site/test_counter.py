import json

import numpy as np
import pandas as pd
import pytest
import shapely

from sgccca.site import Counter, Site, counted_people, tables

WEST, EAST = shapely.box(0, 0, 3, 4), shapely.box(3, 0, 6, 4)
DOOR = np.array([[3.0, 0], [3, 4]])  # seen along it, the east is on the right
SHOP = Site(shapely.box(0, 0, 6, 4), {"west": WEST, "east": EAST}, {"door": DOOR})


def walk(*waypoints, site=SHOP, jitter=0.0, rate=25):
    """One person's events on a way through (time, x, y)."""
    known = np.array(waypoints, float)
    time = np.arange(known[0, 0] * rate, known[-1, 0] * rate + 1) / rate
    ground = np.column_stack([np.interp(time, known[:, 0], known[:, k]) for k in (1, 2)])
    ground += np.random.default_rng(0).normal(0, jitter, ground.shape)
    counter = Counter(site)
    return counter.update(time, np.ones(len(time), int), ground) + counter.finish()


def told(events):
    return [(e.type, e.zone or e.direction, round(e.time, 2)) for e in events]


def wanderers(seed, people=6, seconds=90, rate=5):
    """Paths in and around the shop, with pauses, jitter and absences, by time."""
    rng, time, parts = np.random.default_rng(seed), np.arange(seconds * rate) / rate, []
    for track in range(1, people + 1):
        turns = np.sort(rng.uniform(0, seconds, 14))
        places = rng.uniform([-3, -2], [9, 6], (7, 2)).repeat(2, 0)
        x, y = (np.interp(time, turns, own) + rng.normal(0, 0.04, len(time)) for own in places.T)
        seen = (rng.random(seconds // 3) < rng.uniform(0.1, 1)).repeat(3 * rate)
        seen &= rng.random(len(time)) < 0.9
        own = {"time": time, "track": track, "ground_x": x, "ground_y": y}
        parts.append(pd.DataFrame(own)[seen])
    return pd.concat(parts).sort_values("time", kind="stable", ignore_index=True)


def fed(counter, rows):
    return counter.update(rows["time"], rows["track"], rows[["ground_x", "ground_y"]])


def test_events_are_dated_when_the_person_was_on_the_border():
    assert told(walk((0, -1, 2), (8, 7, 2), rate=3)) == [
        ("appeared", None, 1),
        ("entered", "west", 1),
        ("crossed", 1, 4),
        ("entered", "east", 4),
        ("exited", "west", 4),
        ("exited", "east", 7),
        ("left", None, 7),
    ]


def test_someone_who_stands_on_a_border_does_not_flicker():
    events = walk(
        (0, 1, 2), (2, 3, 2), (300, 3, 2), (302, 5, 2), (304, 6, 2), (600, 6, 2), jitter=0.04
    )
    assert tables.crossings(events)["direction"].tolist() == [1]
    assert sorted(tables.stays(events)["zone"]) == ["", "east", "west"]


@pytest.mark.parametrize(("x", "directions"), [(3.19, []), (3.21, [1, -1])])
def test_a_crossing_needs_the_margin(x, directions):
    events = walk((0, 2, 2), (2, x, 2), (30, x, 2), (32, 2, 2))
    assert tables.crossings(events)["direction"].tolist() == directions


def test_lingering_just_inside_a_zone_is_a_stay():
    found = tables.stays(walk((0, 2, 2), (1.1, 3.1, 2), (30, 3.1, 2), (31.1, 2, 2)))
    assert found.query("zone == 'east'")[["start", "end"]].to_numpy().tolist() == [[1, 30.1]]


def test_a_zone_narrower_than_the_margins_is_entered():
    site = Site(zones={"sill": shapely.box(1, 0, 1.3, 4)})
    assert tables.stays(walk((0, 0, 2), (3, 3, 2), site=site))["seconds"].tolist() == [3, 0.3]


def test_walking_around_a_line_crosses_nothing_and_direction_is_as_seen_from_above():
    way = (0, 2, 5), (2, 4, 5), (4, 4, 2), (6, 2, 2)
    for handedness in (1, -1):
        site = Site(lines={"door": DOOR}, handedness=handedness)
        assert told(walk(*way, site=site))[1:-1] == [("crossed", -handedness, 5)]


def test_a_passer_by_has_no_events_and_a_zone_ends_with_the_area():
    site = Site(WEST, {"long": shapely.box(2, 0, 9, 4)}, {"street": DOOR + np.array([2, 0])})
    assert walk((0, 9, 2), (5, 4, 2), site=site) == []
    events = walk((0, 9, 2), (8, 1, 2), site=site)
    assert told(events)[:3] == [("crossed", -1, 4), ("appeared", None, 6), ("entered", "long", 6)]


def test_an_absence_ends_a_visit_unless_the_cameras_were_down():
    for down, later in (([], ["appeared", "entered"]), ([1], ["crossed", "entered", "exited"])):
        counter = Counter(SHOP)
        counter.update([0, 1], [1, 1], [[1, 2], [1, 2]])
        assert counter.present() == {1: ["west"]}
        meanwhile = counter.update(20, [], [], unobserved=down)
        assert told(meanwhile) == ([] if down else [("exited", "west", 1), ("left", None, 1)])
        assert sorted(event.type for event in counter.update(21, [1], [[5, 2]])) == later
        counter.update(100, [], [])
        assert counter.state()["people"] == []


@pytest.mark.parametrize("seed", range(4))
def test_an_instant_at_a_time_through_json_equals_all_at_once(seed):
    paths, counter, events = wanderers(seed), Counter(SHOP), []
    whole = fed(counter, paths) + counter.finish()
    counter = Counter(SHOP)
    for _, rows in paths.groupby(paths["time"] // [0.1, 0.7, 3, 13][seed]):
        counter = Counter(SHOP, json.loads(json.dumps(counter.state())))
        events += fed(counter, rows)
    assert len(whole) > 30
    assert sorted(map(str, events + counter.finish())) == sorted(map(str, whole))


def test_shapes_that_change_end_their_stays_and_make_no_crossing():
    line = np.array([[0, 0], [0, 4]])
    counter = Counter(Site(zones={"west": SHOP.zones["west"]}, lines={"door": line}))
    counter.update([0, 1, 2], [7] * 3, [[1, 2]] * 3)
    assert counter.present() == {7: ["west"]}
    moved = Site(zones={"till": SHOP.zones["west"]}, lines={"door": line + np.array([2, 0])})
    counter = Counter(moved, counter.state())
    events = counter.update([3], [7], [[1.001, 2]])
    assert {(event.type, event.zone) for event in events} == {
        ("exited", "west"),
        ("entered", "till"),
    }
    assert counter.present() == {7: ["till"]}


def test_the_tables_agree_with_the_count_and_with_counting_every_instant():
    paths, counter = wanderers(9, people=40), Counter(SHOP)
    stays = tables.stays(fed(counter, paths) + counter.finish())
    people = counted_people(paths.sort_values(["track", "time"]), SHOP)["track"]
    assert 10 < len(people) < 40
    assert set(stays["track"]) == set(people)
    west = stays.query("zone == 'west'")
    both = paths[paths["track"].isin(people)].reset_index().merge(west, "left", on="track")
    in_stay = both["time"].between(both["start"], both["end"]).groupby(both["index"]).any()
    x, y = paths.loc[in_stay.index, ["ground_x", "ground_y"]].to_numpy().T
    depth = np.min([x, 3 - x, y, 4 - y], 0)
    assert in_stay[depth > 0.2].mean() > 0.999  # but for glimpses long before someone counts
    assert not in_stay[depth < -0.2].any()
    found = tables.occupancy(stays, ["west"], np.arange(90.0)).query("zone == 'west'")
    expected = [((west["start"] <= t) & (t <= west["end"])).sum() for t in range(90)]
    assert found["people"].tolist() == expected
