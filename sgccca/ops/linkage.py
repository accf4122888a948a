"""Average or sum linkage (greedy additive edge contraction) with one box per camera."""

import torch
from torch import Tensor

from sgccca.core.batch import Batch
from sgccca.ops.graphs import (
    camera_sets,
    connected_components,
    distinct_pairs,
    overlap,
    roots,
    strongest_pairs,
)
from sgccca.utils.segments import gather, segment_sum

_SUREST = 20.0  # a logit; float64 still tells 1 from its odds


def agglomerate(
    batch: Batch,
    pairs: Tensor,
    gain: Tensor,
    *,
    average: bool,
    unlisted: float = 0.0,
    cameras: Tensor | None = None,
) -> Tensor:
    """[N] clusters, merged while the mean (or summed) `gain` between two of them is positive.

    A pair that is not listed gains `unlisted`. Each round merges all clusters that are each
    other's best choice, so a batch needs a few rounds and not one per merge. For the mean this
    gives exactly the clusters of merging one pair at a time. Where nodes are already clusters,
    `cameras` gives their `camera_sets`.
    """
    nodes = len(batch)
    parent = torch.arange(nodes, device=pairs.device)
    if unlisted <= 0:
        attractive = pairs[:, gain > 0]
        parent, undecided = _merge_cliques(attractive, parent)
        if not undecided.any():
            return parent
        # No cluster reaches beyond what positive pairs connect, so other pairs are irrelevant.
        first, second = gather(connected_components(attractive, nodes), pairs)
        open_pairs = (undecided[pairs[0]] & (first == second)).nonzero().squeeze(1)
        pairs, gain = gather(pairs, open_pairs), gather(gain, open_pairs)
    size = torch.ones_like(parent)
    cameras = camera_sets(batch) if cameras is None else cameras.clone()
    surplus = gain - unlisted  # [E] summed over the listed pairs between two clusters
    while True:
        links = torch.mul(*gather(size, pairs))
        total = surplus + unlisted * links
        positive = (total > 0).nonzero().squeeze(1)
        value = gather(total / links if average else total, positive)
        kept, absorbed = _mutual_best(gather(pairs, positive), value, nodes)
        if len(kept) == 0:
            return roots(parent)
        parent[absorbed] = kept
        size[kept] += size[absorbed]
        cameras[kept] |= cameras[absorbed]

        ends = gather(parent, pairs)
        allowed = ~overlap(cameras, ends)
        if unlisted <= 0:  # a cluster that gains from no other never will, so its pairs can go
            mergeable = torch.zeros_like(parent, dtype=torch.bool)
            mergeable.index_fill_(0, gather(ends, positive).flatten(), True)
            allowed &= torch.logical_and(*gather(mergeable, ends))
        allowed = allowed.nonzero().squeeze(1)
        pairs, pair = distinct_pairs(gather(ends, allowed), nodes)
        surplus = segment_sum(gather(surplus, allowed), pair, pairs.shape[1])


def one_to_one_logits(batch: Batch, pairs: Tensor, logit: Tensor, rounds: int = 10) -> Tensor:
    """[E] each pair's logit, given that a box has at most one partner in each other camera.

    This is belief propagation over matchings (Williams and Lau 2014): each end of a pair divides
    its odds by 1 + the odds of its rivals there, as their own other ends leave them.
    """
    choice = gather(batch.slot, pairs.flip(0)).add_(pairs, alpha=batch.num_slots)
    odds = logit.double().clamp(-_SUREST, _SUREST).exp()
    left = [torch.ones_like(odds)] * 2  # the share that each end leaves to the pair
    for end in [0, 1] * rounds:
        offer = odds * left[1 - end]
        total = segment_sum(offer, choice[end], len(batch) * batch.num_slots)
        left[end] = (gather(total, choice[end]) - offer + 1).reciprocal()
    return (odds * left[0] * left[1]).log().to(logit.dtype)


def _merge_cliques(positive: Tensor, node: Tensor) -> tuple[Tensor, Tensor]:
    """Join each component of positive pairs that is a clique, as any order of merging would.

    Returns [N] each box's parent, and [N] whether its cluster is still to be decided.
    """
    ends, partners = positive.flatten(), positive.flip(0).flatten()
    lowest = node.scatter_reduce(0, ends, partners, "amin")
    size = torch.bincount(lowest, minlength=len(node))[lowest]
    own, other = lowest[ends], lowest[partners]
    faults = (torch.bincount(ends, minlength=len(node)) + 1 != size).long()
    faults = segment_sum(faults, lowest, len(node)).index_add_(0, own, (own != other).long())
    undecided = faults[lowest] > 0
    return torch.where(undecided, node, lowest), undecided


def _mutual_best(pairs: Tensor, value: Tensor, nodes: int) -> Tensor:
    """[2, K] the pairs that both ends prefer. Ties go to the earlier pair at either end."""
    choice = strongest_pairs(pairs, value, nodes)
    choices = torch.bincount(choice[choice >= 0], minlength=pairs.shape[1])
    return gather(pairs, (choices == 2).nonzero().squeeze(1))
