import numpy as np
import pandas as pd
import pytest
import torch

from sgccca.errors import InputError
from sgccca.io.own_rig import read_rig_config
from sgccca.methods.raylink import RayLink
from sgccca.pipeline import Associator

BOX = [[100, 100, 140, 300]]


def instants(table):
    corners = table.assign(x2=table["x"] + table["w"], y2=table["y"] + table["h"])
    return [
        {name: own[["x", "y", "x2", "y2"]].to_numpy() for name, own in rows.groupby("camera")}
        for _, rows in corners.groupby("frame")
    ]


def as_detections(corners):
    return pytest.importorskip("supervision").Detections(xyxy=corners.copy())


@pytest.fixture
def table(rig):
    return pd.read_csv(rig / "detections.csv")


def test_a_table_gets_the_commands_answers_and_keeps_its_index(sgccca, rig, table, tmp_path):
    assert sgccca("associate", rig, "-o", tmp_path / "out.csv")[0] == 0
    expected = pd.read_csv(tmp_path / "out.csv").iloc[::-1]
    pd.testing.assert_frame_equal(
        Associator(rig).associate(table.iloc[::-1]), expected, check_dtype=False
    )
    assert "cluster" not in table


@pytest.mark.parametrize(
    "form", [np.ndarray.tolist, lambda a: torch.tensor(a, requires_grad=True), as_detections]
)
def test_instants_agree_with_the_table(rig, table, form):
    associator = Associator(rig)
    frames = associator.associate(table).groupby("frame")
    for boxes, (_, expected) in list(zip(instants(table), frames, strict=True))[:5]:
        matches = associator.instant({k: form(v[::-1].copy()) for k, v in reversed(boxes.items())})
        for name, own in expected[::-1].groupby("camera"):
            assert matches[name].cluster.tolist() == own["cluster"].tolist()
            np.testing.assert_allclose(matches[name].confidence, own["confidence"], atol=2e-3)
            np.testing.assert_allclose(matches[name].ground, own.iloc[:, -2:], atol=2e-3)


def test_an_unknown_unit_takes_a_warm_up(rig, table):
    cameras, sample = read_rig_config(rig).cameras, instants(table)
    associator = Associator(cameras)
    with pytest.raises(InputError, match="warm_up"):
        associator.instant(sample[0])
    associator.warm_up(sample)
    known = Associator(cameras, units_per_metre=1).instant(sample[0])
    np.testing.assert_allclose(associator.instant(sample[0])["c0"].ground, known["c0"].ground, 0.1)


def test_empty_cameras_and_instants(rig):
    associator = Associator(rig)
    assert associator.instant({}) == {}
    matches = associator.instant({"c0": [], "c1": BOX, "c2": np.empty((0, 4))})
    assert [own.ground.shape for own in matches.values()] == [(0, 2), (1, 2), (0, 2)]


def test_features_follow_their_boxes(rig):
    associator = Associator(rig, "appearance")
    boxes = {"c1": [[300, 0, 340, 99], *BOX], "c0": [*BOX, [300, 0, 340, 99]]}
    matches = associator.instant(boxes, {"c0": np.eye(2), "c1": torch.eye(2)})
    assert matches["c0"].cluster.tolist() == matches["c1"].cluster.tolist() == [0, 1]
    with pytest.raises(InputError, match="appearance features"):
        associator.instant(boxes)
    with pytest.raises(InputError, match='"c1" has 2 boxes'):
        associator.instant(boxes, {"c0": np.eye(2)})


@pytest.mark.parametrize(
    ("boxes", "message"),
    [
        ({"c9": BOX}, 'camera "c9" is unknown'),
        ({"c0": [[100, 100, 40, 200]]}, "not a width and a height"),
        ({"c0": [[np.nan, 1, 2, 3]]}, "finite"),
        ({"c0": np.ones((2, 7))}, "shape"),
        ({"c0": "boxes"}, "not numbers"),
        ({"c0": BOX * 15_001}, "limit"),
    ],
)
def test_faulty_boxes_are_explained(rig, boxes, message):
    with pytest.raises(InputError, match=message):
        Associator(rig).instant(boxes)


def test_a_method_that_changes_later_changes_no_answer(rig, table):
    model = RayLink().train()
    associator = Associator(rig, model)
    before = associator.associate(table)
    torch.nn.init.zeros_(model.network.confidence[-1].weight)
    pd.testing.assert_frame_equal(associator.associate(table), before)
    assert model.training


@pytest.mark.parametrize("device", ["meta", "abacus"])
def test_a_device_that_cannot_compute_is_refused(rig, device):
    with pytest.raises(InputError, match="is not available"):
        Associator(rig, device=device)


@pytest.mark.parametrize(
    ("boxes", "features"),
    [(None, None), *[({"c0": BOX}, bad) for bad in ([[1.0]], {"c0": [[]]}, {"c0": [[1e60]]})]],
)
def test_an_instant_in_another_form_is_refused(rig, boxes, features):
    with pytest.raises(InputError):
        Associator(rig, compiled=False).instant(boxes, features)
