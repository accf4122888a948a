"""AP and FPR-95 over all pairs of a split ("Ranking vs. Assignment", Eq. 3 to 5).

AP = Σₖ (recallₖ − recallₖ₋₁) · precisionₖ over falling thresholds, and FPR-95 is the lowest false
positive rate with a recall of 95%. Tied scores share one threshold, as in scikit-learn. Both are
NaN without a true pair, and FPR-95 without a false one.
"""

import numpy as np
import torch
from torch import Tensor

from sgccca.metrics.scores import PairMetric, PairScores


class RankingMetrics(PairMetric):
    """`ap` and `fpr95` of all the pairs that `update` has seen."""

    def compute(self) -> dict[str, Tensor]:
        return ranking_metrics(self.scores())


def ranking_metrics(scores: PairScores) -> dict[str, Tensor]:
    return ranking_from_counts(counts_above(scores, true_scores(scores).unique_consecutive())[0])


def ranking_from_counts(above: Tensor) -> dict[str, Tensor]:
    """Both metrics from `counts_above` [..., K + 1, 2], which are exact if K has every level."""
    true, false = above.double().unbind(-1)
    positives, negatives = true[..., :1], false[..., :1]
    gained = true - torch.nn.functional.pad(true[..., 1:], (0, 1))
    precision = true / (true + false).clamp(min=1)
    rate = (false / negatives).where(100 * true >= 95 * positives, 1)
    return {
        "ap": (gained * precision).sum(-1) / positives[..., 0],
        "fpr95": rate.amin(-1).where(positives[..., 0] > 0, torch.nan),
    }


def true_scores(scores: PairScores) -> Tensor:
    """The scores of all true pairs, listed or not, rising."""
    listed = scores.score[scores.positive].numpy()
    unlisted = np.zeros(scores.truth.true_pairs.shape[1] - len(listed))
    return torch.from_numpy(np.sort(np.concatenate([listed, unlisted])))


def counts_above(scores: PairScores, levels: Tensor, block: Tensor | None = None) -> Tensor:
    """[blocks, K + 1, 2] true and false pairs: all, then those at or above each rising level.

    `block` [B] groups the scenes; by default they are one block.
    """
    truth, matrices = scores.truth, scores.matrices
    block = torch.zeros(truth.num_scenes, dtype=torch.long) if block is None else block
    blocks = int(block.max()) + 1 if len(block) else 1
    of_matrix = block[truth.matrix_scene]
    kinds = torch.stack([truth.num_shared, matrices.height * matrices.width - truth.num_shared], 1)
    totals = kinds.new_zeros(blocks, 2).index_add_(0, of_matrix, kinds).flatten().tolist()

    # A stable sort of small integers is a radix sort, and NumPy sorts plain values fastest.
    group = (2 * of_matrix.index_select(0, matrices.matrix) + ~scores.positive).short().numpy()
    ends = np.bincount(group, minlength=2 * blocks).cumsum()
    grouped = np.split(scores.score.numpy()[group.argsort(kind="stable")], ends[:-1])
    bounds = np.concatenate([[-np.inf], levels.numpy()])
    counts = [
        len(listed) - np.sort(listed).searchsorted(bounds) + (total - len(listed)) * (bounds <= 0)
        for listed, total in zip(grouped, totals, strict=True)
    ]
    return torch.from_numpy(np.stack(counts)).view(blocks, 2, -1).mT
