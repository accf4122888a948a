from itertools import combinations

import pytest
import torch

from sgccca.core.batch import Batch
from sgccca.core.scenes import to_batch
from sgccca.methods.raylink.context import _side_by_side, box_context, doubled
from sgccca.simulate import simulate

RIG = simulate(0, 1).rig


def picture(boxes, score=None):
    zeros, box = torch.zeros(len(boxes), dtype=torch.long), torch.tensor(boxes).float()
    return Batch(RIG, zeros[:1], zeros, zeros, zeros, box, score=score and torch.tensor(score))


def test_the_sweep_finds_the_boxes_that_share_a_column():
    batch = to_batch(simulate(0, 3, "detector", border="whole"))
    view, (left, _, right, _) = batch.view.tolist(), batch.box.T.tolist()
    expected = [
        [a, b]
        for a, b in combinations(range(len(batch)), 2)
        if view[a] == view[b] and left[b] < right[a]
    ]
    assert _side_by_side(batch).T.tolist() == expected


@pytest.mark.parametrize(("score", "loser"), [(None, 1), ([0.5, 0.9, 0.9], 0)])
def test_a_box_behind_another_is_covered_and_the_lesser_one_is_beaten(score, loser):
    batch = picture([[0, 0, 40, 120], [20, 0, 60, 100], [90, 0, 130, 100]], score)
    side, (covered, _, suppressed, suppresses, *_) = box_context(batch, -batch.box[:, 3] / 500)
    assert side.tolist() == (covered / 2).tolist() == [0, 0.5, 0]
    assert suppressed.nonzero().tolist() == [[loser]]
    assert suppressed[loser] == suppresses[1 - loser] == pytest.approx(2 * 2000 / 6800)


def test_one_of_two_equal_boxes_wins():
    batch = picture([[0, 0, 40, 100]] * 2)
    assert box_context(batch, -torch.ones(2))[1][2].tolist() == [0, 2]


def test_a_double_is_a_false_box_on_a_true_one():
    batch = picture([[0, 0, 40, 100], [2, 0, 42, 100], [35, 0, 75, 100], [36, 0, 76, 100]])
    assert doubled(batch, torch.tensor([False, True, True, True])).tolist() == [0, 1, 0, 0]
