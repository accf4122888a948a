"""Every family at once, for a method's pair scores or for its clusters alone."""

from dataclasses import dataclass
from functools import cached_property

from torch import Tensor

from sgccca.metrics.assignment import (
    assignment_ratios,
    best_threshold,
    match_ratios,
    require_threshold,
)
from sgccca.metrics.clustering import CLUSTERING_KEYS, clustering_scores
from sgccca.metrics.consistency import conflicts, global_ratios, group_ratios, paths_through
from sgccca.metrics.names import as_stored, warn_undefined
from sgccca.metrics.ranking import ranking_metrics
from sgccca.metrics.sanity_checks import check_scores
from sgccca.metrics.scores import PairScores
from sgccca.metrics.truth import Ratios, Truth, pooled


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The metrics of a split, with each scene's part in them."""

    truth: Truth
    ratios: Ratios
    scores: PairScores | None = None  # these two are absent if there are only clusters
    threshold: float | None = None

    @cached_property
    def values(self) -> dict[str, float | None]:
        if self.scores is None or self.threshold is None:
            return as_stored(pooled(self.ratios))
        ranking = ranking_metrics(self.scores)
        return as_stored({**ranking, **pooled(self.ratios), "threshold": self.threshold})

    @property
    def counts(self) -> dict[str, int]:
        """What the metrics rest on. Two cameras of which one sees nobody make no matrix."""
        truth, matrices = self.truth, self.truth.true_matrices
        camera_pairs = int((truth.cameras * (truth.cameras - 1) // 2).sum())
        return {
            "scenes": truth.num_scenes,
            "boxes": len(truth),
            "matrices": len(matrices),
            "empty_matrices": camera_pairs - len(matrices),
            "pairs": truth.num_pairs,
            "true_pairs": truth.true_pairs.shape[1],
        }


def score(scores: PairScores, threshold: float | None = None) -> dict[str, float | None]:
    """Every metric that applies, by name; None, with a warning, where one is undefined.

    Args:
        scores: From `pair_scores`.
        threshold: The least score of a match; by default the best for these scores (test-to-test).

    >>> import sgccca
    >>> metrics = score(sgccca.pair_scores([[[0.9, 0.2], [0.95, 0.8]]], [[1, 2]], [[1, 2]]))
    >>> metrics["acc"], round(metrics["ap"], 2)
    (1.0, 0.58)
    """
    values = evaluate_splits(scores, None, threshold)[0].values
    warn_undefined(values, scores.name)
    return values


def evaluate_splits(
    test: PairScores, val: PairScores | None, threshold: float | None
) -> tuple[Evaluation, str]:
    """Check and evaluate another project's scores. Also names what chose the threshold."""
    check_scores(test, val, fixed=threshold is not None)
    if val is not None:
        return evaluate(test, best_threshold(val)), "val_to_test"
    return evaluate(test, threshold), "test_to_test" if threshold is None else "given"


def evaluate(scores: PairScores, threshold: float | None = None) -> Evaluation:
    require_threshold(threshold)
    threshold = best_threshold(scores) if threshold is None else threshold
    ratios = assignment_ratios(scores, threshold)
    if scores.whole_scenes:
        across_cameras, groups = global_ratios(scores, threshold)
        ratios |= _clustering_ratios(scores.truth, groups) | across_cameras
    return Evaluation(scores.truth, ratios, scores, threshold)


def evaluate_clusters(truth: Truth, cluster: Tensor) -> Evaluation:
    """For groups [N] without scores. Any two boxes of one group and two cameras are a match."""
    groups = truth.groups(cluster)
    matches = truth.pairs_within(groups)
    ratios = match_ratios(truth, matches) | _clustering_ratios(truth, groups)
    paths = paths_through(truth, matches)
    ratios["cycle_consistency"] = truth.ratio(truth.scene, paths, paths)  # a group closes them all
    ratios["conflict_rate"] = conflicts(truth, groups)
    return Evaluation(truth, ratios | group_ratios(truth, groups))


def _clustering_ratios(truth: Truth, groups: Tensor) -> Ratios:
    columns = clustering_scores(truth.scene, truth.identity, groups, truth.num_scenes).T
    return dict(zip(CLUSTERING_KEYS, map(truth.scene_mean, columns), strict=True))
