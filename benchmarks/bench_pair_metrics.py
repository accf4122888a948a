"""The pair metrics on all of WILDTRACK, and how their cost grows with the frames."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import average_precision_score, roc_curve

from benchmarks.recordings import like_wildtrack
from benchmarks.scored import Answers, answers, updated
from benchmarks.timing import Timing, seconds
from sgccca.methods.distance import Distance
from sgccca.metrics.assignment import AssignmentMetrics
from sgccca.metrics.evaluation import evaluate
from sgccca.metrics.ranking import RankingMetrics
from sgccca.metrics.scores import PairScores
from sgccca.simulate import simulate


def measure() -> Iterator[Timing]:
    recording = like_wildtrack()
    steps = answers(Distance(), recording)
    scores = updated(RankingMetrics(), steps).scores()
    ours, baseline = partial(_both_families, steps), partial(_plainly, _unpacked(scores))
    np.testing.assert_allclose(ours(), baseline())
    yield Timing(
        f"Ranking and assignment metrics with the threshold grid, {len(scores.matrices):,} "
        f"matrices of {recording.name}",
        "run",
        seconds(ours),
        "AP, FPR-95 and ACC alone, with scikit-learn and SciPy",
        seconds(baseline, 1),
    )

    short = answers(Distance(), simulate(0, frames=1000))
    yield Timing(
        "All four metric families, 10,000 simulated frames",
        "run",
        seconds(partial(_all_families, short * 10)),
        "ten times the time for 1,000",
        10 * seconds(partial(_all_families, short)),
    )


def _both_families(steps: Answers) -> list[float]:
    found = (
        updated(RankingMetrics(), steps).compute() | updated(AssignmentMetrics(), steps).compute()
    )
    return [float(found[key]) for key in ("ap", "fpr95", "acc")]


def _all_families(steps: Answers) -> object:
    return evaluate(updated(RankingMetrics(), steps).scores()).values


def _unpacked(scores: PairScores) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each matrix with its truth; the method lists every pair."""
    layout = scores.matrices
    order, ends = layout.matrix.argsort(stable=True), (layout.height * layout.width).cumsum(0)[:-1]
    values, true = (np.split(x[order].numpy(), ends) for x in (scores.score, scores.positive))
    heights = layout.height.tolist()
    return [
        (v.reshape(n, -1), t.reshape(n, -1)) for v, t, n in zip(values, true, heights, strict=True)
    ]


def _plainly(matrices: list[tuple[np.ndarray, np.ndarray]]) -> list[float]:
    values, true = (np.concatenate([pair[side].ravel() for pair in matrices]) for side in (0, 1))
    false_rate, true_rate, _ = roc_curve(true, values, drop_intermediate=False)
    grid, right, people = np.arange(101) / 100, np.zeros(101), 0
    for matrix, same in matrices:
        row, column = linear_sum_assignment(matrix, maximize=True)
        gain = same[row, column].astype(int) - ~same[row].any(1) - ~same[:, column].any(0)
        right += sum(same.shape) - 2 * same.sum() + (matrix[row, column] >= grid[:, None]) @ gain
        people += sum(same.shape) - same.sum()
    fpr95 = false_rate[true_rate >= 0.95].min()
    return [average_precision_score(true, values), fpr95, right.max() / people]
