"""Precision, recall, ACC and IPAA of one-to-one matches ("Ranking vs. Assignment", Eq. 6 to 11).

    precision = ΣC / ΣP      recall = ΣC / ΣR      ACC = Σ(C + T) / ΣA
    IPAA-x = the share of matrices with (C + T) / A ≥ x%

A matrix has P matches, of which C are correct; R people in both views and A in either; and T
people who are rightly left unmatched. The sums run over all matrices, and 0 / 0 is NaN.
"""

import math
from typing import Any

import torch
from torch import Tensor

from sgccca.errors import InputError
from sgccca.metrics.scores import PairMetric, PairScores
from sgccca.metrics.truth import Ratios, Truth, pooled
from sgccca.utils.segments import segment_sum

_STEPS = 100


class MatchMetric(PairMetric):
    """A family of the matches at `threshold`; if that is None, at the best one for its own data."""

    def __init__(self, threshold: float | None = None, **options: Any) -> None:
        super().__init__(**options)
        require_threshold(threshold)
        self.threshold = threshold

    def scores_and_threshold(self) -> tuple[PairScores, float]:
        scores = self.scores()
        return scores, best_threshold(scores) if self.threshold is None else self.threshold


class AssignmentMetrics(MatchMetric):
    """Precision, recall, ACC and IPAA of the Hungarian matches that reach `threshold`.

    The keys that begin with `cluster_` judge the method's own clusters, with no threshold.

    There, two boxes of one cluster and two cameras are a match. If a box thus has two matches in
    one matrix, both count as wrong, so nothing is gained by lumping people together.

    The best threshold is the lowest of 0, 0.01, ..., 1 that gives the best ACC. Where matches score
    outside that range, their percentiles join the grid. Where scores tie, the order of a matrix's
    rows decides the matching, as in SciPy. The matrices of a camera that sees nobody are skipped,
    and counted in `counts.empty_matrices`.
    """

    def compute(self) -> dict[str, Tensor]:
        scores, threshold = self.scores_and_threshold()
        chosen = {"threshold": torch.tensor(threshold, dtype=torch.float64)}
        return pooled(assignment_ratios(scores, threshold)) | chosen


def require_threshold(threshold: float | None) -> None:
    if threshold is not None and (isinstance(threshold, str) or not math.isfinite(threshold)):
        raise InputError(f"the threshold is {threshold!r}", "give a finite number")


def assignment_ratios(scores: PairScores, threshold: float) -> Ratios:
    truth = scores.truth
    ratios = match_ratios(truth, scores.pairs[:, scores.matched(threshold)])
    if scores.cluster is not None:
        of_clusters = match_ratios(truth, truth.pairs_within(scores.cluster))
        ratios |= {f"cluster_{key}": parts for key, parts in of_clusters.items()}
    return ratios


def best_threshold(scores: PairScores) -> float:
    """The threshold with the highest ACC, the lowest on ties.

    The grid runs from 0 to 1 by 0.01. Where scores lie beyond, their percentiles extend it.
    """
    score = scores.score[scores.assigned]
    steps = torch.arange(_STEPS + 1, dtype=torch.float64) / _STEPS
    grid = torch.cat([_percentiles(score[score < 0]), steps, _percentiles(score[score > 1])])
    return float(grid[threshold_gains(scores, grid).argmax()])


def threshold_gains(scores: PairScores, grid: Tensor) -> Tensor:
    """[K] how much higher Σ(C + T) is at each rising threshold than with no match at all."""
    truth, assigned = scores.truth, scores.assigned
    # A match adds 1 if it is correct, and takes 1 for each end that should stay alone.
    alone = ~truth.has_partner(truth.rows_and_columns(scores.pairs[:, assigned]))
    gain = scores.positive[assigned].long() - alone.sum(0)
    thresholds_reached = torch.bucketize(scores.score[assigned], grid, right=True)
    return segment_sum(gain, thresholds_reached, len(grid) + 1)[1:].flip(0).cumsum(0).flip(0)


def _percentiles(values: Tensor) -> Tensor:
    count = min(len(values), _STEPS)
    return values.sort().values[torch.arange(count) * len(values) // max(count, 1)]


def match_ratios(truth: Truth, matches: Tensor) -> Ratios:
    """The family for `matches` [2, K]. If a box has two in one matrix, neither is correct."""
    ends, matrices = truth.rows_and_columns(matches), truth.matrices(matches)
    times_matched = torch.bincount(ends.flatten())[ends]
    same = truth.person[matches[0]] == truth.person[matches[1]]

    def per_matrix(values: Tensor) -> Tensor:
        return torch.bincount(matrices.matrix, values.double(), len(matrices)).round()

    predicted = per_matrix(torch.ones_like(same))
    correct = per_matrix(same & (times_matched == 1).all(0))
    people = matrices.height + matrices.width - truth.num_shared
    wrongly_taken = per_matrix((~truth.has_partner(ends) / times_matched.double()).sum(0))
    right = correct + (people - truth.num_shared) - wrongly_taken

    scene, one = truth.matrix_scene, torch.ones_like(people)
    return {
        "precision": truth.ratio(scene, correct, predicted),
        "recall": truth.ratio(scene, correct, truth.num_shared),
        "acc": truth.ratio(scene, right, people),
        **{f"ipaa{x}": truth.ratio(scene, 100 * right >= x * people, one) for x in (80, 90, 100)},
    }
