from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import rand_score

from sgccca.geometry.projective import camera_centre, transform
from sgccca.metrics.box_errors import KINDS, BoxErrors
from sgccca.report.colours import choose_colours
from sgccca.report.ground_map import ground_maps
from sgccca.report.viewer.packing import packed
from sgccca.simulate import simulate_with_truth
from sgccca.site import Site
from tests.report.viewer import unpacked


def standing(places, camera=0):
    return pd.DataFrame(places, columns=["ground_x", "ground_y"]).assign(camera=camera)


def test_the_map_has_the_true_places_and_fields_of_view():
    truth = simulate_with_truth(0, 30)
    drawn = ground_maps(truth.rig, Site(), standing(2 * truth.position.numpy()))[0]["cameras"]
    places = camera_centre(truth.rig.projection)[:, :2]
    np.testing.assert_allclose([camera["place"] for camera in drawn], places, atol=0.01)
    for camera, homography, size in zip(drawn, truth.rig.homography, truth.rig.size, strict=True):
        corners = transform(homography.inverse(), torch.tensor(camera["view"]))[0] / size
        assert (corners - 0.5).abs().max() == pytest.approx(0.5, abs=0.01)


def test_a_few_far_boxes_do_not_shrink_the_people():
    rig, places = simulate_with_truth(0, 2).rig, np.random.default_rng(0).uniform(-4, 4, (400, 2))
    (near,) = ground_maps(rig, Site(), standing(places))
    places[:20] *= 100
    (far,) = ground_maps(rig, Site(), standing(places))
    assert 8 <= max(far["size"]) < 1.2 * max(near["size"])


def test_cameras_that_share_no_ground_get_a_map_each():
    rig = replace(simulate_with_truth(0, 2, cameras=3).rig, places=("hall", "hall", "yard"))
    hall, yard = ground_maps(rig, Site(), standing([[0, 0], [100, 0]], [1, 2]))
    assert (hall["name"], yard["name"], yard["middle"], yard["size"]) == (
        "hall",
        "yard",
        [100, 0],
        [3, 3],
    )
    assert [bool(camera) for camera in hall["cameras"]] == [True, True, False]


def test_packing_keeps_numbers_of_any_size_and_gaps():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({str(bits): rng.integers(-(2**bits), 2**bits, 99) for bits in (1, 9, 45)})
    table = table.mask(rng.random(table.shape) < 0.2).assign(none=np.nan, same=7.0)
    pd.testing.assert_frame_equal(unpacked(packed(table)), table)


def test_people_who_meet_never_share_a_colour():
    rng = np.random.default_rng(0)
    first = rng.integers(0, 300, 200)
    last = first + rng.integers(0, 60, 200)
    colours = choose_colours(first, last)
    present = [colours[(first <= frame) & (frame <= last)] for frame in range(360)]
    assert all(len(set(own)) == len(own) for own in present)
    assert colours.max() + 1 == max(map(len, present))


def test_a_frame_has_errors_exactly_if_its_groups_differ_from_the_labels():
    rng = np.random.default_rng(0)
    label = rng.integers(0, 4, 800)
    group = np.where(rng.random(800) < 0.1, rng.integers(0, 6, 800), 5 - label)
    table = pd.DataFrame({"frame": np.arange(800) // 8, "group": group, "label": label})
    table["error"] = BoxErrors(tracked=False).of(table)[0]
    verdicts = [
        (own["error"].any(), rand_score(own["label"], own["group"]) < 1)
        for _, own in table.groupby("frame")
    ]
    assert set(verdicts) == {(True, True), (False, False)}


@pytest.mark.parametrize("tracked", [False, True])
def test_each_kind_of_error_marks_only_the_boxes_at_fault(tracked):
    switch, ghost = ("switch", "false") if tracked else ("", "")
    rows = [
        *[(0, 0, "a", "")] * 3,
        *[(0, 0, "b", "joined")] * 2,
        (0, 1, "b", ""),
        (0, 2, "a", "split"),
        (0, 1, "", "false"),
        (0, 3, "", ghost),
        (0, -1, "", ""),
        (0, -1, "a", "missed"),
        (1, 0, "a", ""),
        (2, 7, "b", switch),
        (3, 7, "b", ""),
    ]
    table = pd.DataFrame(rows, columns=["frame", "group", "label", "expected"])
    table["label"] = table["label"].map({"a": 0, "b": 1, "": -1})
    judge = BoxErrors(tracked)
    kinds, owners = np.hstack([judge.of(frame) for _, frame in table.groupby("frame")])
    assert [KINDS[kind] for kind in kinds] == table["expected"].tolist()
    assert owners[[3, 6, 10, -2]].tolist() == [1, 0, 0, 1 if tracked else 7]
