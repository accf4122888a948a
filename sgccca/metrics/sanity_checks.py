"""Warnings about scores whose metrics are computed rightly, and would still mislead."""

from dataclasses import replace

import torch

from sgccca.errors import warn
from sgccca.metrics.assignment import best_threshold, threshold_gains
from sgccca.metrics.scores import PairScores
from sgccca.ops.matching import hungarian
from sgccca.utils.segments import segment_sum


def check_scores(test: PairScores, val: PairScores | None = None, fixed: bool = False) -> None:
    """Every warning. The threshold is chosen on `val`, else on `test`, unless it is `fixed`."""
    for scores in [test] if val is None else [val, test]:
        warn_if_distances(scores)
        _warn_if_absent_pairs_lead(scores)
        _warn_if_ties_follow_identities(scores)
    if not fixed:
        _warn_if_grid_is_coarse(test if val is None else val)
    if val is not None:
        _warn_if_scenes_are_shared(test, val)
        if not val.positive.any():
            warn(f"{val.name}: no true pair has a score, so it cannot choose a useful threshold")


def warn_if_distances(scores: PairScores) -> None:
    """Warn if true pairs score lower than false ones, by more than chance would have them."""
    true, false = scores.score[scores.positive], scores.score[~scores.positive]
    if len(true) == 0 or len(false) == 0:
        return
    variance = sum(side.var(correction=0) / len(side) for side in (true, false))
    if false.mean() - true.mean() > 2 * variance**0.5 + 1e-12:
        warn(
            f"{scores.name}: the scores look like distances, as true pairs average "
            f"{true.mean():.3g} and false pairs {false.mean():.3g}; a higher score must mean "
            "more alike, as in 1 - distance / largest distance"
        )


def _warn_if_absent_pairs_lead(scores: PairScores) -> None:
    absent = scores.truth.num_pairs - len(scores.score)
    if absent and (negative := int((scores.score < 0).sum())):
        warn(
            f"{scores.name}: {absent:,} absent pairs score 0, and so rank above the {negative:,} "
            "scores that are negative; shift or squash the scores so that none is below 0"
        )


def _warn_if_ties_follow_identities(scores: PairScores) -> None:
    """SciPy settles ties along the diagonal, which is the answer if boxes are sorted by id."""
    layout, correct = scores.matrices, scores.positive & (scores.score >= best_threshold(scores))
    mirrored = replace(layout, column=layout.width[layout.matrix] - 1 - layout.column)
    before = torch.zeros_like(correct).index_fill_(0, scores.assigned, True)
    after = hungarian(mirrored, scores.score)
    lost, won = (int((correct & a & ~b).sum()) for a, b in ((before, after), (after, before)))
    if lost - won > 4 * (lost + won) ** 0.5:  # a sign test
        warn(
            f"{scores.name}: {lost - won:,} of its {int((correct & before).sum()):,} correct "
            "matches are ties that the order of the boxes decides, as if they were sorted by "
            "identity; shuffle each view's boxes"
        )


def _warn_if_grid_is_coarse(scores: PairScores) -> None:
    """A lead of 20 people, and of one in 20 matches, is more than a finer choice finds by luck."""
    every = scores.score[scores.assigned].unique()
    if len(every) == 0:
        return
    chosen = torch.tensor([best_threshold(scores)], dtype=torch.float64)
    gains = threshold_gains(scores, every)
    if gains.max() - threshold_gains(scores, chosen)[0] > max(20, len(scores.assigned) / 20):
        warn(
            f"{scores.name}: the scores lie too close together for thresholds in steps of 0.01, "
            f"and {every[gains.argmax()]:.6g} would give a far better ACC; spread them from 0 to "
            "1, or give that threshold"
        )


def _warn_if_scenes_are_shared(test: PairScores, val: PairScores) -> None:
    """Two recordings may share frame numbers, but then their scores differ."""
    first, second = _sums_by_frame(test), _sums_by_frame(val)
    common = first.keys() & second.keys()
    if common and all(abs(first[k] - second[k]) <= 1e-9 * abs(first[k]) for k in common):
        warn(
            f"{val.name} repeats {len(common):,} of the {len(first):,} scenes of {test.name}, so "
            "test labels take part in the choice; validate on other frames"
        )


def _sums_by_frame(scores: PairScores) -> dict[int, float]:
    truth = scores.truth
    sums = segment_sum(scores.score, truth.scene[scores.pairs[0]], truth.num_scenes)
    pairs = zip(truth.frame.tolist(), sums.tolist(), strict=True)
    return {frame: total for frame, total in pairs if total}
