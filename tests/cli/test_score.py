"""`score` and `stress` on files, and the same from Python."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import adjusted_rand_score

from sgccca.errors import InputError, InputWarning
from sgccca.io.scores.matrices import pair_scores
from sgccca.metrics.assignment import best_threshold
from sgccca.metrics.evaluation import evaluate, score
from sgccca.stress.trial import stress_test
from tests.metrics.made import matrices_of, scenes

HEADER = "frame,camera_a,id_a,camera_b,id_b,score\n"
WHOLE = HEADER + "0,a,1,b,1,0.9\n0,a,1,b,2,0.2\n0,a,2,b,1,0.3\n0,a,2,b,2,0.8\n"
BOXES = "frame,camera,id\n0,a,1\n0,a,2\n0,b,1\n0,b,2\n"
WITH_ROWS = HEADER.replace("\n", ",row_a,row_b\n")


def tables(scores):
    """Camera names fall as their numbers rise, so that sorting them would transpose matrices."""
    truth = scores.truth
    boxes = pd.DataFrame({"frame": truth.scene, "camera": 9 - truth.camera, "id": truth.identity})
    a, b = (boxes.iloc[end].rename_axis("row").reset_index() for end in scores.pairs.numpy())
    sides = [a[["frame"]], a.add_suffix("_a"), b.add_suffix("_b")]
    pairs = pd.concat(sides, axis=1).drop(columns=["frame_a", "frame_b"])
    return pairs.assign(score=scores.score.numpy()), boxes


@pytest.fixture
def saved(tmp_path):
    def save(content, name="pairs.csv"):
        text = content if isinstance(content, str) else content.to_csv(index=False)
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return save


@pytest.fixture
def result(sgccca):
    def run(*words):
        status, output, errors = sgccca(*words, "--json")
        assert status == 0, errors
        return json.loads(output)

    return run


def assert_holds(found, expected):
    assert {key: found[key] for key in expected} == pytest.approx(expected, abs=1e-9)


def test_a_file_scores_as_its_matrices_do_in_any_order_ties_included(saved, result):
    scores = scenes(0, decimals=1)
    found = result("score", saved(tables(scores)[0].sample(frac=1, random_state=0)))
    assert_holds(found, evaluate(scores).values)
    assert found["pair_protocol"] == "test_to_test"
    assert found["intervals"]["acc"][0] < found["acc"] < found["intervals"]["acc"][1]


@pytest.mark.parametrize("by", ["rows", "ids"])
def test_absent_pairs_score_zero_beside_a_list_of_boxes(saved, result, by):
    scores = scenes(0, listed=0.5)
    pairs, boxes = tables(scores)
    if by == "rows":
        pairs = pairs.assign(id_a="", id_b="")
    else:
        boxes["id"] = boxes["id"].where(boxes["id"] >= 0, 100 + boxes.index)
        ids = {f"id_{side}": boxes["id"].to_numpy()[pairs[f"row_{side}"]] for side in "ab"}
        pairs, boxes = pairs.assign(**ids).drop(columns=["row_a", "row_b"]), boxes[::-1]
    found = result("score", saved(pairs), "--detections", saved(boxes, "boxes.csv"))
    assert_holds(found, evaluate(scores).values)


def test_the_threshold_can_be_given_or_come_from_validation(saved, result, sgccca):
    test, val = scenes(0), scenes(1, signal=0.1)
    file, val_file = saved(tables(test)[0]), saved(tables(val)[0], "val.csv")
    given, chosen = (
        result("score", file, "--threshold", 0.8),
        result("score", file, "--val", val_file),
    )
    assert_holds(given, evaluate(test, 0.8).values | {"pair_protocol": "given"})
    assert_holds(chosen, {"threshold": best_threshold(val), "pair_protocol": "val_to_test"})
    assert "(test-to-test)" in sgccca("score", file)[1]
    assert sgccca("score", file, "--threshold", "nan")[0] == 2


def test_two_splits_can_share_one_list_of_boxes(saved, result):
    scores = scenes(0, listed=0.5)
    pairs, boxes = tables(scores)
    late, early = saved(pairs[pairs["frame"] >= 8]), saved(pairs[pairs["frame"] < 8], "val.csv")
    found = result("score", late, "--val", early, "--detections", saved(boxes, "boxes.csv"))
    assert found["counts"]["boxes"] == (boxes["frame"] >= 8).sum()


def test_no_frame_of_a_shared_list_is_dropped_silently(saved, result, sgccca):
    pairs, boxes = tables(scenes(0))
    late, early = saved(pairs[pairs["frame"] >= 8]), saved(pairs[pairs["frame"] < 6], "val.csv")
    listing = "--detections", saved(boxes, "boxes.csv")
    with pytest.warns(InputWarning, match="2 of its frames have no pair in either split"):
        result("score", late, "--val", early, *listing)
    status, _, errors = sgccca("score", late, "--val", saved(HEADER, "val.csv"), *listing)
    assert status == 2
    assert "val.csv: has no rows" in errors


def test_validating_on_the_test_file_is_named(saved, result):
    file = saved(tables(scenes(0))[0])
    with pytest.warns(InputWarning, match="repeats 12 of the 12 scenes"):
        result("score", file, "--val", file)


def test_a_table_of_clusters(saved, result):
    boxes = tables(scenes(0))[1].query("id >= 0").sample(frac=1, random_state=0)
    boxes["cluster"] = np.where(np.random.default_rng(0).random(len(boxes)) < 0.2, 0, boxes["id"])
    expected = np.mean(
        [adjusted_rand_score(g["id"], g["cluster"]) for _, g in boxes.groupby("frame")]
    )
    assert result("score", saved(boxes))["ari"] == pytest.approx(expected)
    offset = boxes.assign(instant=boxes["frame"], frame=boxes["frame"] + boxes["camera"])
    assert result("score", saved(offset))["ari"] == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore::sgccca.errors.InputWarning")
def test_false_detections_and_boxes_without_a_cluster_stand_alone(saved, result):
    rows = "0,a,ann,x\n0,b,ann,x\n0,a,,\n0,b,,\n0,a,-1,-1\n0,b,-1,-1\n"
    found = result("score", saved("frame,camera,id,cluster\n" + rows))
    assert found["ari"] == found["acc"] == found["scene_accuracy"] == 1


@pytest.mark.filterwarnings("ignore:.*undefined")
def test_camera_names_as_a_spreadsheet_leaves_them(saved, result):
    pairs, boxes = saved(WHOLE.replace(",b,", ",01,")), saved(BOXES.replace(",b,", ",1,"), "b.csv")
    assert result("score", pairs, "--detections", boxes)["acc"] == 1
    with pytest.warns(InputWarning, match='"DOOR" and "door" are counted as two cameras'):
        result("score", saved("frame,camera,id,cluster\n0,door,1,0\n0,DOOR,1,0\n"))


def test_camera_pairs_that_were_not_evaluated_are_left_out(saved, result):
    scores = scenes(0, cameras=3)
    pairs = tables(scores)[0].query("camera_a == 9")
    with pytest.warns(InputWarning, match="lacks .* matrices"):
        found = result("score", saved(pairs))
    assert found["counts"]["pairs"] == len(pairs)
    assert "ari" not in found


@pytest.mark.parametrize(
    ("text", "boxes", "message"),
    [
        (WHOLE.replace("0.2", "NaN"), None, "pairs.csv:3: the score is NaN"),
        (WHOLE.replace("0.2", "-1e308"), None, "pairs.csv:3: the score is too large"),
        (WHOLE.replace("0.2", "inf"), None, "pairs.csv:3: score is"),
        (WHOLE.replace("0,a,2", "0,a,1"), None, "pairs.csv:4: this pair already has a score"),
        (WHOLE + "0,b,2,a,2,0.8\n", None, "pairs.csv:6: this pair already has a score"),
        (WHOLE.replace("0,a,1,b,2,0.2\n", ""), None, "incomplete: it has 3 of its 2×2 entries"),
        (WHOLE + "1,a,1,a,2,0.5\n", None, "pairs.csv:6: both boxes are of one camera"),
        (WITH_ROWS + "0,a,1,b,1,.9,0,2\n0,a,1,b,1,.9,1,2\n", None, ':3: identity "1" is twice'),
        (WITH_ROWS + "0,a,1,b,1,.9,0,2\n0,a,2,b,2,.9,0,3\n", None, "another before"),
        (WITH_ROWS + "0,a,,b,,.9,0,2\n", None, "no identities"),
        (WITH_ROWS + "0,a,,b,,.9,2,0\n", BOXES, "pairs.csv:2: row 2 of"),
        (HEADER + "0,a,,b,1,.9\n", BOXES, "has no id to find it by"),
        (WHOLE.replace("b,2,0.8", "b,7,0.8"), BOXES, 'pairs.csv:5: id "7" of camera "b"'),
        (WHOLE.replace(",b,", ",bb,"), BOXES, 'did you mean "b"'),
        (WHOLE, BOXES + "0,b,2\n", 'boxes.csv:6: identity "2" is twice in one view'),
        ("frame,camera,id,cluster\n0,a,1,0\n0,a,1,1\n", None, ':3: identity "1" is twice'),
        (HEADER, None, "has no rows"),
        (BOXES, None, "neither a column cluster nor a column camera_a"),
    ],
    ids=lambda value: "" if value is None or "\n" in value else value,
)
def test_a_fault_is_named(saved, sgccca, text, boxes, message):
    more = ["--detections", saved(boxes, "boxes.csv")] if boxes else []
    status, _, errors = sgccca("score", saved(text), *more)
    assert status == 2
    assert message in errors


def test_stress_keeps_the_matrices_orientation_and_takes_options(saved, result, sgccca):
    test, val = scenes(0, frames=4), scenes(1, frames=4)
    files = "--test", saved(tables(test)[0]), "--val", saved(tables(val)[0], "val.csv")
    found = result("stress", *files, "--steps", 5, "--learn", "gamma", "--losses", "rank")
    expected = stress_test(test, val, steps=5, learn="gamma", losses="rank")
    assert (found["tau"], found["gamma"]) == pytest.approx((0.015, expected["gamma"]))
    assert_holds(found["raw"], expected["raw"])
    assert_holds(found["transformed"], expected["transformed"])
    text = sgccca("stress", *files, "--steps", 1, "--sweep", "--ablations")[1]
    assert all(word in text for word in ("val-to-test", "0.0001", "row_column_softmax"))


def test_stress_needs_true_pairs(saved, sgccca):
    status, _, errors = sgccca("stress", "--test", saved(HEADER + "0,a,1,b,2,0.5\n"))
    assert status == 2
    assert "pairs.csv: the stress test has no true pair" in errors


@pytest.mark.parametrize("convert", [np.asarray, torch.as_tensor, np.ndarray.tolist])
def test_lists_of_matrices(convert):
    scores = scenes(0, decimals=1)
    scene, camera, identity = (
        getattr(scores.truth, k).numpy() for k in ("scene", "camera", "identity")
    )
    parts = [(m, identity[r], identity[c]) for r, c, m, _, _ in matrices_of(scores)]
    lists = [list(map(convert, column)) for column in zip(*parts, strict=True)]
    views = [(scene[r[0]], camera[r[0]], camera[c[0]]) for r, c, *_ in matrices_of(scores)]
    expected = evaluate(scores).values
    assert score(pair_scores(*lists, views)) == pytest.approx(expected)
    apart = score(pair_scores(*lists))
    assert_holds(expected, apart)
    assert "acc" in apart
    assert "ari" not in apart


@pytest.mark.parametrize(
    ("lists", "message"),
    [
        (([[[1]], [[np.nan]]], [[1], [1]], [[1], [1]]), "matrices:1: the score is NaN"),
        (([[[1, 0]]], [[1]], [[2, 2]]), 'matrices:0: identity "2" is twice in one view'),
        (([[[1, 0]]], [[1, 2]], [[1]]), r"has shape \(1, 2\), but 2 row ids"),
        (([[["x"]]], [[1]], [[1]]), "not all numbers"),
        (([[[1]]], [[1], [2]], [[1]]), "differ in length"),
        (([[[1]]], [[1]], [[1]], [("a", "b")]), "matrices:0: its view is"),
        (([], [], []), "no score"),
    ],
)
def test_faults_in_lists_of_matrices(lists, message):
    with pytest.raises(InputError, match=message):
        pair_scores(*lists)


def test_an_empty_matrix_is_skipped_and_counted():
    with pytest.warns(InputWarning, match="1 of 2 matrices"):
        scores = pair_scores(
            [np.zeros((0, 2)), np.eye(2)], [[], ["a", None]], [[1, 2], ["a", None]]
        )
    assert evaluate(scores).values["precision"] == 1 / 2
