"""Scores whose figures would mislead get a warning, and sound ones get none."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from sgccca.errors import InputWarning
from sgccca.io.scores.matrices import pair_scores
from sgccca.metrics.evaluation import score
from sgccca.metrics.sanity_checks import check_scores
from sgccca.stress.trial import stress_test
from tests.metrics.made import scenes


@pytest.mark.parametrize(
    "options", [{}, {"decimals": 0}, {"listed": 0.5}, {"signal": 0.9}], ids=str
)
def test_sound_scores_raise_no_doubt(options, recwarn):
    for seed in range(5):
        check_scores(scenes(seed, frames=30, **options), scenes(seed + 1, **options))
    assert not recwarn


@pytest.mark.filterwarnings("ignore:.*undefined")
@pytest.mark.parametrize(
    ("listed", "spoil", "message"),
    [
        (1.0, lambda s: 1 - s, "look like distances"),
        (0.5, lambda s: s - 1, "absent pairs score 0, and so rank above"),
        (1.0, lambda s: s / 1000, "too close together"),
        (1.0, lambda s: 0.995 + s / 200, "too close together"),
    ],
)
def test_misleading_scales_are_named(listed, spoil, message):
    scores = scenes(0, frames=30, listed=listed)
    with pytest.warns(InputWarning, match=message):
        score(scores.rescored(spoil(scores.score)))


def test_a_given_threshold_needs_no_grid(recwarn):
    scores = scenes(0, frames=30)
    score(scores.rescored(scores.score / 1000), threshold=0.0007)
    assert not recwarn


def test_ties_give_the_answer_away_only_if_boxes_are_sorted_by_identity(recwarn):
    constant, ids = [np.ones((4, 4))] * 20, [np.arange(4)] * 20
    check_scores(pair_scores(constant, ids, np.random.default_rng(0).permuted(ids, axis=1)))
    assert not recwarn
    with pytest.warns(InputWarning, match="80 of its 80 correct matches are ties"):
        assert score(pair_scores(constant, ids, ids))["acc"] == 1


def test_validation_that_holds_test_scenes_is_named():
    test = scenes(0)
    with pytest.warns(InputWarning, match="repeats 6 of the 12 scenes"):
        stress_test(test, test.subsampled(len(test.score) // 2), steps=0)


def test_validation_without_true_pairs_is_named():
    val = scenes(1)
    strangers = replace(val.truth, identity=torch.arange(len(val.truth)))
    with pytest.warns(InputWarning, match="cannot choose a useful threshold"):
        check_scores(scenes(0), replace(val, truth=strangers))
