import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import rand_score

from sgccca.geometry.projective import camera_centre, foot_points, transform
from sgccca.report.viewer.errors import KINDS, find_errors
from sgccca.report.viewer.ground_map import ground_map
from sgccca.report.viewer.people import choose_colours, link_groups
from sgccca.simulate import simulate, simulate_with_truth


def test_the_map_has_the_true_places_and_fields_of_view():
    truth = simulate_with_truth(0, 30)
    drawn = ground_map(truth.rig, truth.position.numpy())["cameras"]
    places = camera_centre(truth.rig.projection)[:, :2]
    np.testing.assert_allclose([camera["place"] for camera in drawn], places, atol=0.01)
    for camera, homography, size in zip(drawn, truth.rig.homography, truth.rig.size, strict=True):
        corners = transform(homography.inverse(), torch.tensor(camera["view"]))[0] / size
        assert (corners - 0.5).abs().max() == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("calibrated", [True, False])
def test_numbers_follow_people_although_clusters_are_renumbered(calibrated):
    recording = simulate(2, 100)  # a hard one: three people pass close by in a single view
    feet = recording.rig.to_ground(foot_points(recording.box), recording.camera).numpy()
    table = recording.table.assign(id=recording.identity.numpy())
    table[["ground_x", "ground_y"]] = feet if calibrated else np.nan
    table["group"] = np.random.default_rng(0).permuted(np.tile(np.arange(99), (100, 1)), axis=1)[
        table["frame"], table["id"]
    ]
    table = table.sort_values(["frame", "group"], ignore_index=True)
    table["number"] = link_groups(table, 1)
    people = table.drop_duplicates(["frame", "id", "number"])
    assert not people.duplicated(["frame", "id"]).any()
    assert not people.duplicated(["frame", "number"]).any()
    assert (people.groupby("id")["number"].diff().dropna() != 0).mean() < 0.03


def test_the_larger_part_of_a_split_group_keeps_its_number_also_after_a_gap():
    seen = [(frame, camera, 1) for frame in (0, 1, 2, 3, 4, 6, 9) for camera in range(3)]
    seen += [(5, 0, 0), (5, 1, 1), (5, 2, 1)]
    table = pd.DataFrame(seen, columns=["frame", "camera", "group"])
    table = table.assign(x=0, y=0, w=9, h=9, ground_x=0.0, ground_y=0.0)
    table = table.sort_values(["frame", "group"], ignore_index=True)
    assert link_groups(table, 1).tolist() == (table["group"] == 0).astype(int).tolist()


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
    table = pd.DataFrame({"frame": np.arange(800) // 8, "group": group, "label": label.astype(str)})
    table["error"] = find_errors(table)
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
    table = table.assign(track=table["group"]) if tracked else table
    assert [KINDS[kind] for kind in find_errors(table)] == table["expected"].tolist()
