import numpy as np
import pytest
import torch
from sklearn import metrics

from sgccca import Association
from sgccca.core.scenes import labelled_batches
from sgccca.metrics.clustering import CLUSTERING_KEYS, ClusteringMetrics, clustering_scores
from tests.scenes import random_recording

DEGENERATE = [
    ([], []),
    ([3], [7]),
    ([0, 0, 0], [5, 5, 5]),
    ([0, 1, 2, 3], [0, 1, 2, 3]),
    ([0, 0, 0, 0], [0, 1, 2, 3]),
    ([0, 1, 2, 3], [0, 0, 0, 0]),
    ([0, 0, 1, 1], [0, 1, 0, 1]),  # homogeneity and completeness are both 0
    ([0, 0, 1, 1], [0, 1, 2, 3]),
    ([10**15, 10**15, -7], [1, 1, 2]),
]


def scikit_learn(truth, cluster):
    return [
        metrics.adjusted_rand_score(truth, cluster),
        metrics.adjusted_mutual_info_score(truth, cluster),
        *metrics.homogeneity_completeness_v_measure(truth, cluster),
    ]


def ours(scenes):
    sizes = torch.tensor([len(truth) for truth, _ in scenes])
    truth, cluster = (
        torch.tensor([int(label) for labels in side for label in labels], dtype=torch.long)
        for side in zip(*scenes, strict=True)
    )
    return clustering_scores(torch.repeat_interleave(sizes), truth, cluster, len(scenes))


@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_every_scene_equals_scikit_learn():
    rng = np.random.default_rng(0)
    scenes = list(DEGENERATE)
    for size in [*rng.integers(6, 30, 100), 300]:
        truth = rng.integers(0, rng.integers(1, size), size)
        scenes.append(
            (truth, np.where(rng.random(size) < rng.random(), truth, rng.integers(0, 9, size)))
        )
    np.testing.assert_allclose(ours(scenes), [scikit_learn(*s) for s in scenes], rtol=0, atol=1e-6)


def test_a_batch_of_empty_scenes():
    assert ours([([], [])] * 2).eq(1).all()


def test_identical_singletons_score_one_at_every_size():
    """AMI is 0/0 there, and scikit-learn's answer depends on its rounding."""
    assert ours([(range(size), range(size)) for size in range(2, 40)]).eq(1).all()


def test_false_detections_are_different_people():
    expected = scikit_learn([0, 0, 8, 9], [0, 0, 1, 1])
    np.testing.assert_allclose(ours([([0, 0, -1, -1], [0, 0, 1, 1])])[0], expected)


def test_the_metric_is_the_unweighted_mean_over_scenes_however_they_are_batched():
    recording = random_recording(0, frames=20)
    recording.identity.clamp_(min=0)
    guess = torch.randint(4, (len(recording),), generator=torch.Generator().manual_seed(0))
    frame = recording.table["frame"].to_numpy()
    rows = [np.flatnonzero(frame == f) for f in recording.frames]
    expected = np.mean([scikit_learn(recording.identity[r], guess[r]) for r in rows], 0)

    metric = ClusteringMetrics()
    for batch, identity in labelled_batches([recording], pairs=500):
        metric.update(batch, Association(None, None, guess[batch.row]), identity)
    assert metric.update_count > 2
    np.testing.assert_allclose([metric.compute()[key] for key in CLUSTERING_KEYS], expected)
