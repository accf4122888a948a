"""The stress test's two protocols, and the data behind the paper's figures."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from sgccca.errors import warn
from sgccca.metrics.assignment import best_threshold
from sgccca.metrics.bootstrap import Blocks, paired_difference
from sgccca.metrics.evaluation import Evaluation, evaluate
from sgccca.metrics.names import PAPER_COLUMNS, warn_undefined
from sgccca.metrics.ranking import true_scores
from sgccca.metrics.sanity_checks import check_scores
from sgccca.metrics.scores import PairScores
from sgccca.stress.fit import fit
from sgccca.stress.settings import ABLATIONS, TAUS, Settings
from sgccca.stress.transforms import Transform, prepare

_BINS = 40


def stress_test(
    test: PairScores,
    val: PairScores | None = None,
    *,
    sweep: bool = False,
    ablations: bool = False,
    **settings: Any,
) -> dict[str, Any]:
    """Every metric on `test`, `raw` and `transformed`, with the fitted `tau` and `gamma`.

    `change` has each metric's `difference`, paired 95% `interval` and `verdict`. Only pair scores
    are seen, so the clustering and global families judge the components of the matches.

    The transform is the paper's Algorithm 1. An n × m matrix gets a dustbin row and column of score
    γ, is divided by τ, and goes through Sinkhorn iterations towards the marginals (1, ..., 1, m)
    and (1, ..., 1, n). It is solved in float64 and in log space. The fit is full-batch Adam on a
    rank loss, which pushes true pairs above false ones, and a drift loss, which keeps the result
    near the raw matching. These choices fill gaps in the paper:

    - log τ is learned, since one step could make τ negative.
    - The rank loss is pooled over the split, with a seeded sample beyond a million comparisons.
    - The drift loss's logits are the transformed scores, standardised over the split. Its target is
      the raw matching at its best threshold.
    - Unlisted pairs take no part, so they still score 0 and never match.
    - `camera_a` gives the rows. If a file's cameras fit no single order, they go by name.
    - The grid's winner has the best AP on the split that is fitted.
    - The τ of the softmax baselines is fitted with the same losses.

    The paper's first theorem, that Sinkhorn makes AP perfect if the best matching is right, needs
    Appendix B's augmentation and convergence. It need not hold for Algorithm 1's 20 iterations.

    Args:
        test: From `pair_scores`.
        val: Chooses τ, γ and both thresholds (val-to-test); without it, `test` itself does.
        sweep: Also give the metrics at 15 temperatures ("Ranking vs. Assignment", Fig. 5).
        ablations: Also fit every variant of that paper's tables.
        settings: Fields of `Settings`.

    >>> import sgccca
    >>> result = stress_test(sgccca.pair_scores([[[0.7, 0.2], [0.8, 0.6]]], [[1, 2]], [[1, 2]]))
    >>> [round(result[stage]["ap"], 2) for stage in ("raw", "transformed")]
    [0.58, 1.0]
    """
    chosen = Settings(**settings)
    check_scores(test, val)
    for scores in [test] if val is None else [val, test]:
        _warn_if_out_of_range(scores)
    trial = Trial.fitted(test, val, chosen)
    result = trial.summary()
    warn_undefined(result["raw"], test.name)
    only_after = {k: v for k, v in result["transformed"].items() if result["raw"][k] is not None}
    warn_undefined(only_after, f"{test.name}, transformed")
    if sweep:
        result["sweep"] = trial.sweep()
    if ablations:
        result["ablations"] = trial.ablations(chosen)
    return result


@dataclass(frozen=True, eq=False)
class Trial:
    """One transform of a test split. The method's own clusters play no part in it."""

    test: PairScores
    val: PairScores | None  # where thresholds are chosen; None is test-to-test
    settings: Settings

    @classmethod
    def fitted(cls, test: PairScores, val: PairScores | None, settings: Settings) -> Self:
        return cls(replace(test, cluster=None), val, fit(test if val is None else val, settings))

    @cached_property
    def raw(self) -> Evaluation:
        return evaluate(self.test, None if self.val is None else best_threshold(self.val))

    @cached_property
    def transformed(self) -> Evaluation:
        return self._at(self.settings.tau)

    def summary(self, blocks: int | None = None) -> dict[str, Any]:
        before, after = Blocks.of(self.raw, blocks), Blocks.of(self.transformed, blocks)
        return {
            "protocol": "test_to_test" if self.val is None else "val_to_test",
            "transform": self.settings.transform,
            **self._parameters(),
            "raw": self.raw.values,
            "transformed": self.transformed.values,
            "change": paired_difference(before, after),
        }

    def sweep(self, pairs: int | None = None) -> dict[str, Any]:
        """Fig. 5: metrics against τ at the fitted γ, on scenes that list about so many `pairs`."""
        test = replace(self.test.subsampled(pairs), whole_scenes=False)  # spares the other families
        sample = replace(self, test=test, val=self.val and self.val.subsampled(pairs))
        points = [sample._at(tau).values for tau in TAUS]
        return {
            "scenes": test.truth.num_scenes,
            "tau": list(TAUS),
            "raw": {key: sample.raw.values[key] for key in PAPER_COLUMNS},
            "transformed": {key: [point[key] for point in points] for key in PAPER_COLUMNS},
        }

    def ablations(self, start: Settings) -> dict[str, dict[str, Any]]:
        """Tables 2 to 4, 6 and 7: each variant is fitted afresh from the `start` settings."""
        trials = {
            name: self.fitted(self.test, self.val, replace(start, **changes))
            for name, changes in ABLATIONS.items()
        }
        return {name: t._parameters() | t.transformed.values for name, t in trials.items()}

    def histograms(self) -> dict[str, dict[str, list[float]]]:
        """Fig. 4: the shares of the true and of the false pairs by score, before and after."""
        stages = {"raw": self.raw.scores, "transformed": self.transformed.scores}
        return {stage: _histogram(scores) for stage, scores in stages.items() if scores}

    def _parameters(self) -> dict[str, float | None]:
        values = {"tau": self.settings.tau, "gamma": self.settings.gamma}
        return {k: value if k in self.settings.parameters else None for k, value in values.items()}

    def _at(self, tau: float) -> Evaluation:
        test, *val = (
            split.rescored(transform(tau, self.settings.gamma))
            for split, transform in self._transforms
        )
        return evaluate(test, best_threshold(val[0]) if val else None)

    @cached_property
    def _transforms(self) -> list[tuple[PairScores, Transform]]:
        splits = [self.test] if self.val is None else [self.test, self.val]
        return [(split, prepare(split.matrices, split.score, self.settings)) for split in splits]


def _warn_if_out_of_range(scores: PairScores) -> None:
    if (scores.score.abs() > 1.001).any():
        warn(
            f"{scores.name}: the scores run from {scores.score.min():.3g} to "
            f"{scores.score.max():.3g}, but the fit starts from a temperature and a dustbin "
            "score that suit scores from 0 to 1; rescale them, or set tau and gamma"
        )


def _histogram(scores: PairScores) -> dict[str, list[float]]:
    listed, false = scores.score.numpy(), scores.score[~scores.positive].numpy()
    span = listed.min(initial=0), listed.max(initial=1)
    true_counts, edges = np.histogram(true_scores(scores).numpy(), _BINS, span)
    unlisted = scores.truth.num_pairs - true_counts.sum() - len(false)  # false, and scoring 0
    false_counts = np.histogram(false, _BINS, span)[0] + unlisted * np.histogram(0, _BINS, span)[0]
    return {
        "edges": edges.tolist(),
        "true": (true_counts / max(true_counts.sum(), 1)).tolist(),
        "false": (false_counts / max(false_counts.sum(), 1)).tolist(),
    }
