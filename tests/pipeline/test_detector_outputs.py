"""Live instants in the forms that detectors' libraries give, with things that are no people."""

from dataclasses import astuple
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from sgccca import Associator, Tracker
from sgccca.errors import InputError, InputWarning
from sgccca.io.own_rig import read_rig_config
from sgccca.io.own_rig.writer import write_rig
from sgccca.pipeline.detector_outputs import PersonClasses
from sgccca.pipeline.instant import CameraBoxes
from sgccca.simulate import simulate

COCO = {0: "person", 1: "bicycle", 2: "car"}
TALL, WIDE = [100, 100, 140, 200], [10, 150, 150, 200]
RECORDING = simulate(0, 6, "detector", appearance=0.5)


def boxes(rows):
    """With the attributes of `ultralytics.engine.results.Boxes`, whose ids precede the scores."""
    data = torch.tensor(rows)
    ids = data[:, -3] if data.shape[1] == 7 else None
    return SimpleNamespace(data=data, xyxy=data[:, :4], conf=data[:, -2], cls=data[:, -1], id=ids)


def results(rows, names=COCO):
    return SimpleNamespace(boxes=boxes(rows), names=names)


def detections(rows, named=True):
    rows = np.array(rows, float)
    data = {"class_name": np.array([COCO[k] for k in rows[:, 5]])} if named else {}
    return pytest.importorskip("supervision").Detections(
        rows[:, :4], confidence=rows[:, 4], class_id=rows[:, 5].astype(int), data=data
    )


def instants():
    """By camera, the rows of corners and score, and their features."""
    rows = np.column_stack([RECORDING.box, RECORDING.table["score"]])
    for _, frame in RECORDING.table.groupby("frame"):
        own = {f"c{camera}": part.index.tolist() for camera, part in frame.groupby("camera")}
        yield [{c: v[at] for c, at in own.items()} for v in (rows, RECORDING.embedding.numpy())]


@pytest.fixture(scope="module")
def cameras(tmp_path_factory):
    write_rig(RECORDING, folder := tmp_path_factory.mktemp("rig"))
    return read_rig_config(folder).cameras


def live(kind, cameras, **options):
    options |= {"units_per_metre": 1, "compiled": False}
    if kind is Tracker:
        return Tracker(cameras, fps=5, **options).update
    return Associator(cameras, **options).instant


@pytest.mark.parametrize("kind", [Associator, Tracker])
@pytest.mark.parametrize("form", [np.array, boxes, lambda rows: [results(rows)], detections])
def test_scores_are_used_and_cars_keep_their_place_but_get_no_answer(cameras, kind, form):
    plain, given = live(kind, cameras), live(kind, cameras)
    for rows, features in instants():
        scores = {c: own[:, 4] for c, own in rows.items()}
        expected = plain({c: own[:, :4] for c, own in rows.items()}, features, scores=scores)
        people = {c: np.pad(own, ((0, 0), (0, 1))) for c, own in rows.items()}
        found = given(
            {c: form(np.insert(own, 1, [*WIDE, 1, 2], 0)) for c, own in people.items()},
            {c: np.insert(own, 1, 1, 0) for c, own in features.items()},
        )
        for camera, matches in found.items():
            fields = zip(
                astuple(matches), astuple(expected[camera]), (-1, np.nan, np.nan, -1), strict=True
            )
            for ours, theirs, nothing in fields:
                if theirs is not None:
                    np.testing.assert_array_equal(ours, np.insert(theirs, 1, nothing, 0))


def test_a_fifth_column_is_the_score(cameras):
    (rows, _), instant = next(instants()), live(Associator, cameras)
    corners, scores = ({c: own[:, at] for c, own in rows.items()} for at in (slice(4), 4))
    answers = instant(rows), instant(corners, scores=scores), instant(corners)
    ours, scored, unscored = (answer["c0"].confidence.tolist() for answer in answers)
    assert ours == scored != unscored


def test_ultralytics_ids_are_the_cameras_own_tracks():
    tracked = results([[*WIDE, 4, 0.5, 2], [*TALL, 7, 0.75, 0]])
    fields = CameraBoxes(("c0",), PersonClasses(), {"c0": tracked}).fields
    assert (fields["local_id"].tolist(), fields["score"].tolist()) == ([7], [0.75])


unnamed = partial(detections, named=False)
FOOTBALL = partial(results, names={0: "ball", 1: "goalkeeper", 2: "player"})
FRENCH = partial(results, names={0: "ballon", 1: "gardien", 2: "joueur"})
BALL_AND_PLAYERS = [[*WIDE, 0.9, 0], [*TALL, 0.9, 1], [*TALL, 0.8, 2]]


@pytest.mark.parametrize(
    ("form", "classes", "expected"),
    [
        (FOOTBALL, None, [False, True, True]),
        (FOOTBALL, 2, [False, False, True]),
        (FOOTBALL, [0, "Player"], [True, False, True]),
        (FRENCH, "joueur", [False, False, True]),
        (boxes, np.array([1, 2]), [False, True, True]),
        (unnamed, [1], [False, True, False]),
        (np.array, "all", [True, True, True]),
    ],
)
def test_people_are_named_or_chosen(cameras, form, classes, expected):
    found = live(Tracker, cameras, classes=classes)({"c0": form(BALL_AND_PLAYERS)})
    assert (found["c0"].cluster >= 0).tolist() == expected


@pytest.mark.parametrize("form", [FRENCH, boxes, np.array, unnamed])
def test_unknown_classes_are_refused_with_how_to_choose(cameras, form):
    with pytest.raises(InputError, match=r"classes=\[0\]"):
        live(Associator, cameras)({"c0": form(BALL_AND_PLAYERS)})


def test_a_street_may_have_only_cars_at_first_and_more_bottles_than_people_later(cameras):
    car, person, bottle = [*WIDE, 0.9, 2], [*TALL, 0.9, 0], [*TALL, 0.9, 39]
    update = live(Tracker, cameras)
    found = [update({"c0": rows}) for rows in ([car], [car, person], [bottle, bottle, person])]
    assert [one["c0"].cluster.tolist() for one in found] == [[-1], [-1, 0], [-1, -1, 0]]
    update = live(Tracker, cameras)
    with pytest.warns(InputWarning, match="none of the classes car"):
        assert update({"c0": detections([car])})["c0"].track.tolist() == [-1]
    assert update({"c0": detections([car, person])})["c0"].cluster.tolist() == [-1, 0]


@pytest.mark.parametrize("rest", [[17], [0, 0.9]], ids=["an id", "class before score"])
def test_other_columns_are_not_taken_for_score_and_class(cameras, rest):
    with pytest.raises(InputError, match="no score and class"):
        live(Associator, cameras)({"c0": [[*TALL, *rest]]})
