import json

import numpy as np
import pytest
import torch
from scipy import stats
from sklearn.metrics import average_precision_score

from sgccca.errors import InputError
from sgccca.metrics.bootstrap import Blocks, paired_difference
from sgccca.metrics.evaluation import evaluate
from tests.metrics.made import scenes


def blocks_of_means(means):
    sums = torch.stack([torch.as_tensor(means), torch.ones(len(means))], 1).double()
    return Blocks("data", {"acc": float(np.mean(means))}, {"acc": sums}, None)


@pytest.mark.parametrize("count", [6, 20])
def test_the_interval_of_a_mean_is_close_to_student_s(count):
    means = np.random.default_rng(0).normal(0.5, 0.1, count)
    expected = stats.t.interval(0.95, count - 1, means.mean(), stats.sem(means))
    found = blocks_of_means(means).intervals()["acc"]
    assert np.diff(found) == pytest.approx(np.diff(expected), rel=0.15)


def test_blocks_cover_the_truth_where_single_frames_do_not():
    random, covered = np.random.default_rng(0), {20: 0, 200: 0}
    for _ in range(60):
        frames = np.convolve(random.normal(size=204), np.ones(5), "valid")  # neighbours are alike
        for count in covered:
            low, high = blocks_of_means(frames.reshape(count, -1).mean(1)).intervals()["acc"]
            covered[count] += low < 0 < high
    assert covered[20] >= 52
    assert covered[200] <= 45


def test_resampled_ap_is_scikit_learn_s_on_the_same_blocks():
    scores = scenes(0, frames=100)
    blocks = Blocks.of(evaluate(scores))
    drawn = torch.randint(10, (2000, 10), generator=torch.Generator().manual_seed(0))
    block = scores.truth.scene[scores.pairs[0]] // 10
    for draw in range(3):
        weight = torch.bincount(drawn[draw], minlength=10)[block]
        expected = average_precision_score(scores.positive, scores.score, sample_weight=weight)
        assert blocks.resampled["ap"][draw] == pytest.approx(expected, abs=5e-4)


def test_pairing_finds_a_gain_that_the_separate_intervals_hide():
    scores = scenes(0, frames=100)
    better = scores.rescored(scores.score + 0.004 * scores.positive)
    first, second = Blocks.of(evaluate(scores)), Blocks.of(evaluate(better))
    assert first.intervals()["ap"][1] > second.intervals()["ap"][0]
    change = paired_difference(first, second)
    assert change["ap"]["verdict"] == change["fpr95"]["verdict"] == "better"
    assert paired_difference(second, first)["ap"]["verdict"] == "worse"
    assert {found["verdict"] for found in paired_difference(first, first).values()} == {"unclear"}


def test_rounding_is_no_gain():
    first, second = (blocks_of_means(np.full(5, mean)) for mean in (0.3, 0.3 + 1e-15))
    assert paired_difference(first, second)["acc"]["verdict"] == "unclear"


def test_runs_on_other_data_are_not_paired():
    with pytest.raises(InputError, match="same scenes"):
        paired_difference(*(Blocks.of(evaluate(scenes(seed))) for seed in (0, 1)))


def test_too_few_scenes_give_no_interval():
    assert set(Blocks.of(evaluate(scenes(0, frames=4))).intervals().values()) == {None}


def test_blocks_survive_a_file():
    blocks = Blocks.of(evaluate(scenes(0, frames=30, listed=0.7)))
    stored = Blocks.from_json(json.loads(json.dumps(blocks.to_json())))
    assert stored.intervals() == blocks.intervals()
