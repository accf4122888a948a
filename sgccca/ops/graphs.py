"""Edges within scenes, and the groups that they form, for whole batches at once."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from sgccca.core.batch import Batch
from sgccca.core.recording import FALSE_DETECTION
from sgccca.utils.precision import full_precision
from sgccca.utils.segments import (
    gather,
    ranges,
    segment_argmax,
    segment_max,
    segment_mean,
    segment_sum,
    starts,
)

_WORD_BITS = 63
_PADDING = 4  # boxes


def cross_camera_pairs(batch: Batch, among: Tensor | None = None) -> Tensor:
    """[2, E] every pair i < j of one scene and two cameras, sorted; `among` masks the boxes."""
    if among is not None and not among.all():
        kept = among.nonzero().squeeze(1)
        bare = Batch(batch.rig, batch.frame, batch.row, batch.scene, batch.camera, batch.box)
        return gather(kept, cross_camera_pairs(bare.take_boxes(kept)))
    view_end = torch.searchsorted(batch.view, batch.view, right=True)
    scene_end = batch.scene_sizes.cumsum(0)[batch.scene]
    return torch.stack(ranges(view_end, scene_end - view_end))


def same_person(identity: Tensor, pairs: Tensor) -> Tensor:
    """[E] the truth about each pair. A false detection matches nothing."""
    first, second = identity[pairs]
    return (first == second) & (first != FALSE_DETECTION)


def is_labelled(identity: Tensor) -> Tensor:
    """[N] false for a box that stands where nobody was labelled, whose identity is below -1."""
    return identity >= FALSE_DETECTION


def link_targets(identity: Tensor, pairs: Tensor) -> Tensor:
    """[E] `same_person` as 1 or 0; NaN for a pair with a box that is not labelled."""
    return (
        same_person(identity, pairs).float().where(is_labelled(identity)[pairs].all(0), torch.nan)
    )


def link_loss(logit: Tensor, target: Tensor) -> Tensor:
    """The mean binary cross-entropy of logits [..., E], over the `link_targets` that are known."""
    known = target.nan_to_num(-1).ge_(0)
    weight = known.div_(known.mean().clamp_(min=1e-9))
    return binary_cross_entropy_with_logits(logit, target.nan_to_num().expand_as(logit), weight)


def pair_distances(points: Tensor, pairs: Tensor) -> Tensor:
    return (points.index_select(0, pairs[0]) - points.index_select(0, pairs[1])).norm(dim=1)


@full_precision()
def pair_products(batch: Batch, features: Tensor, pairs: Tensor) -> Tensor:
    """[E] inner products. One padded product per scene is far cheaper than gathering [E, D].

    Scenes of like size are multiplied together, so that little of the work is padding.
    """
    first = starts(batch.scene_sizes)
    width = (batch.scene_sizes + _PADDING - 1) // _PADDING * _PADDING
    sorted_width, order = width.sort(stable=True)
    sides, counts = torch.stack(sorted_width.unique_consecutive(return_counts=True)).tolist()
    products = [features.new_empty(0)]
    for side, begin in zip(sides, first[order].split(counts), strict=True):
        # A short scene is padded with the boxes that follow it, whose products are never read.
        rows = (begin[:, None] + torch.arange(side, device=pairs.device)).clamp_(max=len(batch) - 1)
        padded = features.index_select(0, rows.flatten()).view(*rows.shape, features.shape[1])
        products.append((padded @ padded.mT).flatten())
    matrix = torch.empty_like(width).index_copy_(0, order, starts(sorted_width.square()))
    place = torch.arange(len(batch), device=pairs.device) - gather(first, batch.scene)
    line = gather(matrix, batch.scene) + place * gather(width, batch.scene)
    return gather(torch.cat(products), gather(line, pairs[0]) + gather(place, pairs[1]))


def feature_distances(batch: Batch, pairs: Tensor) -> Tensor:
    """[E] L2 between the boxes' unit appearance features."""
    assert batch.embedding is not None
    return (2 - 2 * pair_products(batch, batch.embedding, pairs)).clamp(min=0).sqrt()


def matrix_index(batch: Batch, pairs: Tensor) -> tuple[Tensor, int]:
    """[E] the matrix (one scene, two cameras) of each pair, and a bound on those numbers."""
    first_view, second_slot = batch.view[pairs[0]], batch.slot[pairs[1]]
    return first_view * batch.num_slots + second_slot, batch.num_views * batch.num_slots


def relative_to_matrix(batch: Batch, pairs: Tensor, distance: Tensor) -> Tensor:
    """[E] each distance over the largest of its matrix, which is how Self-MVA scales them."""
    matrix, size = matrix_index(batch, pairs)
    return distance / segment_max(distance, matrix, size)[matrix].clamp(min=1e-12)


def relative_feature_distances(batch: Batch, pairs: Tensor) -> Tensor:
    return relative_to_matrix(batch, pairs, feature_distances(batch, pairs))


def nearest_in_each_camera(
    batch: Batch, pairs: Tensor, cost: Tensor, count: int = 1
) -> tuple[Tensor, Tensor]:
    """Let every box pick its `count` cheapest partners in each other camera, the first on ties.

    Takes cross-camera pairs [2, P]. Returns edges [2, E] from pick to picker, sorted by picker,
    and which of the 2P directed pairs [E] each is: `pairs`, and then `pairs` reversed.
    """
    pick, picker = edges = torch.cat([pairs, pairs.flip(0)], 1)
    choices = len(batch) * batch.num_slots
    choice = gather(batch.slot, pick).add_(picker, alpha=batch.num_slots)
    value = cost.neg().repeat(2)
    best = [segment_argmax(value, choice, choices + 1)]
    for _ in range(count - 1):
        choice[best[-1][best[-1] >= 0]] = choices  # a spare choice takes those that were picked
        best.append(segment_argmax(value, choice, choices + 1))
    picked = torch.stack(best, 1)[:choices].flatten()
    picked = picked.masked_select(picked >= 0)
    return gather(edges, picked), picked


def strongest_pairs(pairs: Tensor, value: Tensor, nodes: int) -> Tensor:
    """[N] each node's pair of the largest value, the earliest on ties; -1 where it has none."""
    ends, value = torch.stack([*pairs], 1).flatten(), torch.stack([value, value], 1).flatten()
    return segment_argmax(value, ends, nodes) >> 1


def distinct_pairs(edges: Tensor, nodes: int) -> tuple[Tensor, Tensor]:
    """[2, P] each linked pair once, sorted, and [E] which of them each edge is."""
    bits = nodes.bit_length()
    key, pair = (torch.minimum(*edges) << bits | torch.maximum(*edges)).unique(return_inverse=True)
    return torch.stack([key >> bits, key & (1 << bits) - 1]), pair


def undirected(edges: Tensor, values: Tensor, nodes: int) -> tuple[Tensor, Tensor]:
    """Each linked pair once, sorted, with the mean value of its edges."""
    pairs, pair = distinct_pairs(edges, nodes)
    return pairs, segment_mean(values, pair, pairs.shape[1])


def roots(parent: Tensor) -> Tensor:
    """[N] the root of each node in a forest, where a root is its own parent."""
    while not torch.equal(grandparent := parent[parent], parent):
        parent = grandparent
    return parent


def connected_components(edges: Tensor, nodes: int) -> Tensor:
    """[N] the lowest node of each node's component, by hooking and pointer jumping."""
    label = torch.arange(nodes, device=edges.device)
    while True:
        first, second = gather(label, edges)
        if torch.equal(first, second):
            return label
        low, high = torch.minimum(first, second), torch.maximum(first, second)
        label = roots(label.scatter_reduce(0, high, low, "amin"))


def camera_sets(batch: Batch) -> Tensor:
    """[N, W] each box's camera as one bit, for `union` and `overlap`."""
    words = batch.num_slots // _WORD_BITS + 1
    bit = (1 << batch.slot % _WORD_BITS)[:, None]
    return bit.new_zeros(len(batch), words).scatter_(1, batch.slot[:, None] // _WORD_BITS, bit)


def union(sets: Tensor, group: Tensor, size: int) -> Tensor:
    """[size, W] the cameras of each group's members."""
    width = int(sets.max()).bit_length() if len(sets) else 0
    bits = 1 << torch.arange(width, device=sets.device)
    members = segment_sum(((sets[..., None] & bits) != 0).int(), group, size)
    return ((members > 0) * bits).sum(-1)


def overlap(sets: Tensor, edges: Tensor) -> Tensor:
    """[E] whether the two ends have a camera in common."""
    return (sets.index_select(0, edges[0]) & sets.index_select(0, edges[1])).any(1)
