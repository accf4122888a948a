"""MvMHAT's two losses: a cycle of soft matches must end where it began."""

import torch
from torch import Tensor

from sgccca.utils.precision import full_precision

_MARGIN = 0.5
_TRAINING_SOFTNESS = 0.1  # the paper's epsilon
_FAR = -1e4  # a logit that no softmax picks


@full_precision()
def cycle_losses(features: Tensor, present: Tensor) -> dict[str, Tensor]:
    """The symmetric and the transitive loss, as means over clips.

    Takes unit `features` [B, V, n, D], zero where `present` [B, V, n] is false.
    """
    similarity = torch.einsum("bipd,bjqd->bijpq", features, features)
    size, views = present.sum(2), torch.arange(present.shape[1], device=present.device)
    # Every two pictures once, with the fuller one's boxes as rows.
    rank = size * len(views) + views
    clip, first, second = ((rank[:, :, None] > rank[:, None]) & (size > 0)[:, None]).nonzero().T
    direct = _round_trip(
        similarity[clip, first, second], present[clip, first], present[clip, second]
    )

    third_is_other = (views != first[:, None]) & (views != second[:, None]) & (size[clip] > 0)
    pair, third = third_is_other.nonzero().T
    via, first, second = clip[pair], first[pair], second[pair]
    relayed = similarity[via, first, third] @ similarity[via, third, second]
    detour = _round_trip(relayed, present[via, first], present[via, second])
    return {"symmetric": _mean_of_means(direct, clip), "transitive": _mean_of_means(detour, via)}


def _round_trip(similarity: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """[M] by how much, there and back, a box fails to reach itself well before any other."""
    cycle = _soft_match(similarity, columns) @ _soft_match(similarity.mT, rows)
    itself = cycle.diagonal(dim1=1, dim2=2)
    others = rows[:, :, None] & rows[:, None] & ~torch.eye(rows.shape[1], device=rows.device).bool()
    rivals = cycle * others
    hinge = sum((rivals.max(side).values + _MARGIN - itself).relu() for side in (1, 2))
    return (hinge * rows).sum(1) / (2 * rows.sum(1))


def _soft_match(similarity: Tensor, columns: Tensor) -> Tensor:
    """A row softmax that sharpens with the number of columns; the paper's delta is 0.5."""
    sharpness = columns.sum(1).log() / _TRAINING_SOFTNESS
    return (similarity * sharpness[:, None, None]).where(columns[:, None], _FAR).softmax(2)


def _mean_of_means(values: Tensor, clip: Tensor) -> Tensor:
    counts = torch.bincount(clip)
    return (values / counts[clip]).sum() / counts.count_nonzero().clamp(min=1)
