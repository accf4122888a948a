"""`score` on tracks: as labelled boxes, and on the ground."""

import json

import pandas as pd
import pytest

PERFECT = {"idf1": 1, "hota": 1, "mota": 1, "id_switches": 0}
TRACKS = "frame,track,ground_x,ground_y\n0,1,0,0\n"
TRUTH = TRACKS.replace("track", "id")


def boxes():
    """At 2 frames a second, Ann is there throughout. Bo is away for 2.5 s, and gets a new track."""
    people = [(frame, "Ann", 0, 0.0) for frame in range(10)]
    people += [(frame, "Bo", 1 + (frame > 2), 5.0) for frame in (0, 1, 2, 7, 8, 9)]
    rows = pd.DataFrame(people, columns=["frame", "id", "track", "ground_x"])
    rows = rows.merge(pd.DataFrame({"camera": ["door", "desk"]}), how="cross")
    rows = rows.assign(time=rows["frame"] / 2, ground_y=rows["frame"], cluster=rows["track"])
    return rows.sample(frac=1, random_state=0)


def truth():
    return boxes().drop_duplicates(["frame", "id"])[["frame", "id", "ground_x", "ground_y"]]


@pytest.fixture
def run(sgccca, tmp_path):
    def run(table, *words, truth=None):
        for name, content in (("tracks.csv", table), ("truth.csv", truth)):
            if content is not None:
                text = content if isinstance(content, str) else content.to_csv(index=False)
                (tmp_path / name).write_text(text)
        against = [] if truth is None else ["--truth", tmp_path / "truth.csv"]
        return sgccca("score", tmp_path / "tracks.csv", *against, *words)

    return run


@pytest.fixture
def result(run):
    def result(*words, **files):
        status, output, errors = run(*words, "--json", **files)
        assert status == 0, errors
        return json.loads(output)

    return result


def tracking(found):
    return pytest.approx({key: found[key] for key in PERFECT})


def test_someone_who_comes_back_keeps_their_identity_unless_asked(run, result):
    found = result(boxes())
    assert tracking(found) == {
        "idf1": 26 / 32,
        "hota": (26 / 32) ** 0.5,
        "mota": 31 / 32,
        "id_switches": 1,
    }
    assert (found["ari"], found["new_after"], found["counts"]["tracks"]) == (1, None, 3)
    assert "must get the same track again" in run(boxes())[1]
    assert tracking(result(boxes(), "--new-after", 2)) == PERFECT
    assert result(boxes(), "--new-after", 2.5)["id_switches"] == 1
    assert tracking(result(boxes(), "--new-after", 2, "--fps", 25)) == PERFECT  # times outrank it
    assert "over 2 s counts as a new person" in run(boxes(), "--new-after", 2)[1]


def test_tracks_stand_in_for_clusters_and_the_instant_for_the_frame(result):
    table = boxes().drop(columns="cluster").assign(instant=boxes()["frame"], frame=0)
    assert result(table) == result(boxes())


def test_a_box_with_empty_cells_is_alone_and_has_no_track(result):
    more = "0,,,,door,0,,\n0,,,,desk,0,,\n1,,9,,door,0.5,,9\n4,Cy,,,door,2,,\n"
    found = result(boxes().to_csv(index=False) + more)
    assert (found["ari"], found["counts"]["misses"], found["counts"]["false_positives"]) == (
        1,
        1,
        1,
    )


def test_a_track_twice_in_a_picture_costs_only_the_tracking_family(run, result):
    with pytest.warns(match='track "7" is twice in one view.*not scored'):
        found = result(boxes().assign(track=7))
    assert found["ari"] == 1
    assert "idf1" not in found
    status, _, errors = run("frame,camera,id,track\n0,a,1,7\n0,a,2,7\n")
    assert status == 2
    assert 'tracks.csv:3: track "7" is twice in one view' in errors


def test_on_the_ground_boxes_count_as_one_point_for_each_track_and_instant(result):
    table = boxes().drop(columns="id")
    trajectories = table.drop_duplicates(["frame", "track"]).drop(columns=["camera", "cluster"])
    expected = result(trajectories, truth=truth())
    assert (expected["idf1"], expected["mota"]) == (13 / 16, 15 / 16)
    table["ground_x"] += (table["camera"] == "door") * 4 - 2
    table = table.assign(instant=table["frame"], frame=table["frame"] + 100)
    rejected = table[:3].assign(track=None, ground_x=50)
    assert result(pd.concat([table, rejected]), truth=truth()) == expected
    assert tracking(result(trajectories, "--new-after", 2, truth=truth())) == PERFECT


def test_the_gate(result):
    aside = truth().assign(ground_x=truth()["ground_x"] + 1.5)
    assert result(boxes(), "--gate", 1.5, truth=aside)["counts"]["matches"] == 16
    with pytest.warns(match="only 0 points .* the same unit"):
        assert result(boxes(), truth=aside)["mota"] == -1


def test_what_would_mislead_on_the_ground_gets_a_warning(result):
    with pytest.warns(match="8 of the 16 points .* in frames that"):
        result(boxes(), truth=truth().query("frame < 5"))
    with pytest.warns(match="1 of its 2 points are empty"):
        assert tracking(result(TRACKS + "0,2,,\n", truth=TRUTH)) == PERFECT
    with pytest.warns(match="undefined: there is no true identity"):
        assert result(boxes().assign(id=None, labelled=1))["idf1"] is None
    with pytest.warns(match="--gate is for --truth"):
        result(boxes(), "--gate", 2)
    assert result("frame,track,ground_x,ground_y\n", truth=TRUTH)["idf1"] == 0


@pytest.mark.parametrize(
    ("table", "true", "words", "message"),
    [
        (TRACKS, None, [], "add --truth"),
        (TRUTH, TRUTH, [], "tracks.csv: has no column track"),
        (TRACKS, TRACKS, [], "truth.csv: has no column id"),
        (TRACKS + "0,1,3,3\n", TRUTH, [], "tracks.csv:3: this track already has another position"),
        (TRACKS, TRUTH + "0,,1,1\n0,1,3,3\n", [], "truth.csv:4: this id already has another"),
        (TRACKS + "1,1,east,3\n", TRUTH, [], 'tracks.csv:3: ground_x is "east"'),
        (TRACKS + "1,1,1e300,3\n", TRUTH, [], "tracks.csv:3: the position is too large"),
        (TRACKS, TRUTH, ["--gate", 0], "--gate is 0"),
        (TRACKS, TRUTH, ["--new-after", 2], "has no times, which --new-after needs"),
        (TRACKS, TRUTH, ["--new-after", "nan"], "--new-after is nan"),
    ],
)
def test_bad_input_is_named(run, table, true, words, message):
    status, _, errors = run(table, *words, truth=true)
    assert status == 2
    assert message in errors
