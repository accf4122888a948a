"""A camera that gives no pictures is no evidence that anybody has left."""

import numpy as np
import pytest

from sgccca.tracking.outages import OUTAGE, Outages, camera_sets, unwatched
from tests.tracking.made import circling, idf1, tracker, walks

pytestmark = pytest.mark.filterwarnings("ignore::sgccca.InputWarning")


@pytest.mark.parametrize("online", [False, True])
def test_a_stall_of_all_cameras_in_a_table_adds_nobody(online):
    table = walks([circling(4, phase) for phase in (0, 2, 4)], seconds=12, fps=5)
    rows = tracker(fps=5).track(table[~table["frame"].between(25, 39)], online=online)
    assert rows["track"].nunique() == 3
    assert idf1(rows) > 0.97


def test_one_who_leaves_an_empty_room_is_not_the_next_to_enter():
    table = walks([circling(2)], seconds=12, fps=5)
    assert tracker(fps=5).track(table[~table["frame"].between(25, 39)])["track"].nunique() == 2


@pytest.mark.parametrize(("missing", "numbers"), [([], {1, 2}), ([*"abcd"], {1})])
def test_a_live_system_can_say_that_its_cameras_were_down(missing, numbers):
    live, tracks = tracker(fps=5), set()
    for frame, rows in walks([circling(2)], seconds=10, fps=5).groupby("frame"):
        boxes = {v.camera: [[v.x, v.y, v.x + v.w, v.y + v.h]] for v in rows.itertuples()}
        if 20 <= frame < 35:
            live.update({}, time=frame / 5, missing=missing)
        else:
            tracks.update(live.update(boxes, time=frame / 5, missing=[])["a"].track)
    assert tracks - {-1} == numbers


def test_unwatched_seconds_equal_a_count_on_a_fine_grid():
    rng, grid = np.random.default_rng(0), np.arange(0, 100, 0.01)
    edges = np.sort(rng.uniform(0, 100, (3, 10)), 1).reshape(3, 5, 2)
    outages = np.array([(c, *span) for c in range(3) for span in edges[c]], OUTAGE)
    out = ((edges[..., :1] < grid) & (grid <= edges[..., 1:])).any(1)  # [cameras, grid]
    sees, (start, end) = rng.random((40, 3)) < 0.5, np.sort(rng.uniform(0, 100, (2, 40)), 0)
    between = (start[:, None] < grid) & (grid <= end[:, None])
    expected = (0.01 * (between[:, None] & out).sum(2) * sees).max(1)
    found = unwatched(outages, camera_sets(*np.nonzero(sees)[::-1], 40), start, end)
    assert found == pytest.approx(expected, abs=0.06)


def test_old_outages_are_forgotten():
    outages = Outages()
    for time in range(0, 10_000, 5):
        outages.watch(float(time), np.ones(2, bool))
    assert 0 < len(outages.recent()) < 200
