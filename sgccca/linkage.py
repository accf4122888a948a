"""Agglomerative clustering that never joins two boxes of one camera."""

import torch
from torch import Tensor

from sgccca.data import Batch
from sgccca.graphs import camera_sets, connected_components, overlap, roots
from sgccca.segments import segment_argmax, segment_sum


def agglomerate(
    batch: Batch, pairs: Tensor, gain: Tensor, *, average: bool, unlisted: float = 0.0
) -> Tensor:
    """[N] clusters, merged while the mean (or summed) `gain` between two of them is positive.

    A pair that is not listed gains `unlisted`. Each round merges all clusters that are each
    other's best choice, so a batch needs a few rounds and not one per merge. For the mean this
    gives exactly the clusters of merging one pair at a time.
    """
    nodes = len(batch)
    parent = torch.arange(nodes, device=pairs.device)
    if unlisted <= 0:
        positive = pairs[:, gain > 0]
        parent, disputed = _settle_cliques(positive, parent)
        if not disputed.any():
            return parent
        # No cluster reaches beyond what positive pairs connect, so other pairs are irrelevant.
        first, second = connected_components(positive, nodes)[pairs]
        open_pairs = (disputed[pairs[0]] & (first == second)).nonzero().squeeze(1)
        pairs, gain = pairs[:, open_pairs], gain[open_pairs]
    size, cameras = torch.ones_like(parent), camera_sets(batch)
    surplus = gain - unlisted  # [E] summed over the listed pairs between two clusters
    while True:
        links = size[pairs[0]] * size[pairs[1]]
        total = surplus + unlisted * links
        kept, absorbed = pairs[:, _mutual_best(pairs, total / links if average else total, nodes)]
        if len(kept) == 0:
            return roots(parent)
        parent[absorbed] = kept
        size[kept] += size[absorbed]
        cameras[kept] |= cameras[absorbed]

        ends = parent[pairs]
        allowed = ~overlap(cameras, ends)
        ends = ends[:, allowed]
        key, pair = (torch.minimum(*ends) * nodes + torch.maximum(*ends)).unique(
            return_inverse=True
        )
        pairs = torch.stack([key // nodes, key % nodes])
        surplus = segment_sum(surplus[allowed], pair, len(key))


def _settle_cliques(positive: Tensor, node: Tensor) -> tuple[Tensor, Tensor]:
    """Join the boxes that all want each other and nobody else, as any order of merging would.

    Returns [N] each box's parent, and [N] whether its cluster is still to be decided.
    """
    ends, partners = positive.flatten(), positive.flip(0).flatten()
    lowest = node.scatter_reduce(0, ends, partners, "amin")
    size = torch.bincount(lowest, minlength=len(node))[lowest]
    own, other = lowest[ends], lowest[partners]
    faults = (torch.bincount(ends, minlength=len(node)) + 1 != size).long()
    faults = segment_sum(faults, lowest, len(node)).index_add_(0, own, (own != other).long())
    disputed = faults[lowest] > 0
    return torch.where(disputed, node, lowest), disputed


def _mutual_best(pairs: Tensor, value: Tensor, nodes: int) -> Tensor:
    """The positive pairs that both ends prefer. Ties go to the earlier pair at either end."""
    positive = (value > 0).nonzero().squeeze(1)
    ends = pairs[:, positive].T  # [P, 2]
    choice = segment_argmax(value[positive].repeat_interleave(2), ends.flatten(), nodes) // 2
    return positive[(choice[ends] == torch.arange(len(ends), device=ends.device)[:, None]).all(1)]
