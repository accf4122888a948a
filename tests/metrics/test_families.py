from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
import torch
from scipy.sparse.csgraph import connected_components
from sklearn.metrics import average_precision_score, roc_curve

from sgccca.core.scenes import labelled_batches
from sgccca.errors import InputError, InputWarning
from sgccca.io.scores.matrices import pair_scores
from sgccca.methods.distance import Distance
from sgccca.metrics.assignment import AssignmentMetrics, best_threshold
from sgccca.metrics.consistency import GlobalMetrics
from sgccca.metrics.evaluation import evaluate, evaluate_clusters, score
from sgccca.metrics.ranking import RankingMetrics
from sgccca.metrics.scores import PairScores
from sgccca.metrics.truth import Truth
from sgccca.simulate import simulate
from tests.metrics.made import matrices_of, plain_assignment, plain_matches, scenes


@pytest.fixture(params=[(None, 1.0), (1, 1.0), (0, 1.0), (None, 0.6), (1, 0.3)], ids=str)
def scores(request):
    decimals, listed = request.param
    return scenes(3, decimals=decimals, listed=listed)


def one_scene(cameras, identities):
    columns = [0], [len(set(cameras))], [0] * len(cameras), cameras, identities
    return Truth(*map(torch.tensor, columns))


@pytest.mark.parametrize("stretch", [lambda s: s, lambda s: 30 * s - 20], ids=["unit", "logits"])
def test_ranking_equals_scikit_learn(scores, stretch):
    scores = scores.rescored(stretch(scores.score))
    values, true = (np.concatenate([m[k].ravel() for m in matrices_of(scores)]) for k in (2, 4))
    false_rate, true_rate, _ = roc_curve(true, values, drop_intermediate=False)
    found = evaluate(scores).values
    assert found["ap"] == pytest.approx(average_precision_score(true, values), abs=1e-12)
    assert found["fpr95"] == pytest.approx(false_rate[true_rate >= 0.95].min(), abs=1e-12)


@pytest.mark.parametrize("threshold", [0, 0.6])
def test_matches_and_their_metrics_equal_scipy(scores, threshold):
    matches = scores.pairs[:, scores.matched(threshold)].T.tolist()
    assert set(map(tuple, matches)) == plain_matches(scores, threshold)
    expected, found = plain_assignment(scores, threshold), evaluate(scores, threshold).values
    assert {key: found[key] for key in expected} == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("decimals", [1, None])
def test_the_threshold_is_the_lowest_with_the_best_acc(decimals):
    scores = scenes(1, frames=3, cameras=3, decimals=decimals)
    accuracy = [plain_assignment(scores, step / 100)["acc"] for step in range(101)]
    assert 0 < best_threshold(scores) == np.argmax(accuracy) / 100


@pytest.mark.parametrize(
    "stretch",
    [lambda s: s + 1000, lambda s: s - 1000, lambda s: 20 * s - 15, lambda s: 1 / (1 - s)],
    ids=["far above", "far below", "logits", "inverse distance"],
)
def test_the_grid_reaches_scores_beyond_zero_and_one(stretch):
    scores = scenes(0, frames=6, cameras=3)
    scores = scores.rescored(stretch(scores.score))
    reachable = max(
        plain_assignment(scores, t)["acc"] for t in scores.score[scores.assigned].numpy()
    )
    assert evaluate(scores).values["acc"] == pytest.approx(reachable)


def test_global_metrics_equal_plain_loops(scores):
    truth, boxes = scores.truth, range(len(scores.truth))
    linked = np.zeros((len(truth), len(truth)), bool)
    for a, b in plain_matches(scores, 0.5):
        linked[a, b] = linked[b, a] = True
    closed = [linked[a, c] for b in boxes for a, c in combinations(np.flatnonzero(linked[b]), 2)]
    label = connected_components(linked)[1]
    groups = {frozenset(np.flatnonzero(label == k)) for k in set(label)}
    keys = zip(boxes, truth.scene.tolist(), truth.identity.tolist(), strict=True)
    names = [(scene, identity) if identity >= 0 else box for box, scene, identity in keys]
    people = {frozenset(box for box in boxes if names[box] == name) for name in names}
    clashes = [len(set(truth.camera[list(g)].tolist())) < len(g) for g in groups if len(g) > 1]

    found = evaluate(scores, 0.5).values
    assert found["cycle_consistency"] == pytest.approx(np.mean(closed))
    assert found["conflict_rate"] == pytest.approx(np.mean(clashes))
    assert found["group_f1"] == pytest.approx(
        2 * len(groups & people) / (len(groups) + len(people))
    )


def test_the_manual_s_worked_example():
    # A1 A2 A3 B1 B2 B3 C1 C2 C3, and the matches A1-B1, B1-C1, A1-C1, A2-B2, B2-C2, C2-A3.
    truth = one_scene([0, 0, 0, 1, 1, 1, 2, 2, 2], [1, 2, 3] * 3)
    pairs = torch.tensor([[0, 3], [3, 6], [0, 6], [1, 4], [4, 7], [2, 7]]).T
    found = evaluate(PairScores(truth, pairs, torch.ones(6).double()), 0.5).values
    assert found["cycle_consistency"] == 3 / 5
    assert found["conflict_rate"] == 1 / 2
    assert found["group_f1"] == 2 / 7
    assert found["scene_accuracy"] == 0


def test_the_manual_s_python_example_runs(repository):
    manual = (repository / "docs" / "metrics.md").read_text(encoding="utf-8")
    names = {}
    exec(manual.partition("```python\n")[2].partition("```")[0], names)
    assert names["metrics"]["ap"] == pytest.approx(7 / 12)


def test_scene_accuracy_counts_the_scenes_without_a_fault():
    truth = scenes(0).truth
    cluster = truth.person.clone()
    cluster[truth.scene < 3] = 0
    assert evaluate_clusters(truth, cluster).values["scene_accuracy"] == 9 / 12
    perfect = evaluate_clusters(truth, truth.person).values
    assert perfect == dict.fromkeys(perfect, 1) | {"conflict_rate": 0}


def test_a_cluster_gains_nothing_by_holding_two_boxes_of_one_camera():
    truth = one_scene([0, 0, 0, 1, 1, 1], [1, 2, 3, 1, 2, 4])
    assert evaluate_clusters(truth, torch.zeros(6).long()).values["acc"] == 0
    found = evaluate_clusters(truth, torch.tensor([0, 1, 1, 0, 1, 2])).values
    assert (found["precision"], found["recall"], found["acc"]) == (1 / 3, 1 / 2, 2 / 4)
    assert found["conflict_rate"] == 1 / 2


def test_a_method_s_clusters_have_keys_of_their_own():
    scores = scenes(0)
    found = evaluate(replace(scores, cluster=scores.truth.person)).values
    assert found["cluster_acc"] == found["group_f1"] == found["ari"] == 1
    assert found["acc"] == evaluate(scores).values["acc"] < 1


@pytest.mark.parametrize("family", [RankingMetrics, AssignmentMetrics, GlobalMetrics])
def test_batching_changes_nothing_even_where_recordings_share_frames(family):
    recordings, method, results = [simulate(seed, frames=6) for seed in (0, 1)], Distance(), []
    for pairs in (10**9, 1):
        metric = family()
        for batch, identity in labelled_batches(recordings, pairs):
            metric.update(batch, method(method.connect(batch)), identity)
        assert metric.scores().truth.num_scenes == 12
        results.append({key: float(value) for key, value in metric.compute().items()})
    assert results[0] == pytest.approx(results[1], abs=1e-12)


def test_a_method_that_gives_nan_is_told_so():
    method, metric = Distance(), RankingMetrics()
    batch, identity = next(labelled_batches([simulate(0, frames=2)]))
    answer = method(method.connect(batch))
    metric.update(batch, replace(answer, affinity=answer.affinity * torch.nan), identity)
    with pytest.raises(InputError, match="NaN"):
        metric.compute()


def test_a_split_without_true_pairs_says_why_metrics_are_undefined():
    with pytest.warns(InputWarning) as caught:
        found = score(pair_scores([[[0.3, 0.4]]], [[1]], [[2, 3]]))
    assert found["ap"] is found["fpr95"] is found["recall"] is None
    assert found["acc"] == 1
    assert any("ap, recall are undefined: no person is seen" in str(w.message) for w in caught)


def test_scenes_of_one_camera_make_no_matrix():
    nothing = PairScores(one_scene([0, 0], [1, 2]), torch.zeros(2, 0).long(), torch.zeros(0))
    found = evaluate(nothing).values
    assert found["acc"] is found["cycle_consistency"] is None
    assert found["scene_accuracy"] == 1


def test_empty_views_are_counted():
    scores = scenes(0)
    counts, matrices = evaluate(scores).counts, len(list(matrices_of(scores)))
    assert (counts["matrices"], counts["empty_matrices"]) == (matrices, 12 * 6 - matrices)
    assert matrices < 12 * 6


def test_an_identity_twice_in_one_view_is_refused():
    with pytest.raises(InputError, match="identity 4 is twice in one view"):
        evaluate_clusters(one_scene([0, 0, 1], [4, 4, 4]), torch.arange(3))
