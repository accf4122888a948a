"""Which pairs of boxes could show one person."""

from itertools import combinations_with_replacement

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from sgccca.core.batch import Batch
from sgccca.methods.raylink.kernels import chunks, each, others
from sgccca.methods.raylink.rays import Rays
from sgccca.ops.graphs import cross_camera_pairs
from sgccca.utils.segments import gather

SLACK = 0.5  # metres by which a poor calibration may move any point
GATE = 5.0  # standard deviations
DOUBT = 2.0  # the distance that is expected of a match before any has been seen
CROWD = 400  # boxes in a scene, above which trees find neighbours and fewer pairs are weighed

_Discs = tuple[np.ndarray, KDTree, float]  # boxes, their places, and their largest radius


def plausible_pairs(batch: Batch, rays: Rays) -> tuple[Tensor, Tensor]:
    """[2, E] sorted pairs that lie close, and [7, E] how they stand among their rivals.

    Those rows are the pair's Mahalanobis distance; the least one that each end has in the other's
    camera; the usual distance and the number of the two cameras' other mutually best pairs; and
    the step from the first box to the second (east, north) less those pairs' mean step.
    """
    x, y, ray_x, ray_y, spread = rays.line.unbind()
    radius, crowded = 1.5 * spread + 1.5, in_crowd(batch)
    if crowded is not None:
        radius = torch.where(crowded, 1.2 * spread + 0.3, radius)
    radius = radius.where(rays.usable, -torch.inf)
    pairs = cross_camera_pairs(batch) if crowded is None else _neighbours(batch, rays.line, radius)

    # Each box's covariance is long along its ray.
    along_x, along_y = spread * ray_x, spread * ray_y
    shape = [along_x * along_x + SLACK**2, along_y * along_y + SLACK**2, along_x * along_y]
    first, second = torch.stack([-x, -y, radius, *shape]), torch.stack([x, y, radius, *shape])

    def near(part: slice) -> tuple[Tensor, Tensor]:
        some = pairs[:, part]
        measures = _measure(gather(second, some[1]).add_(gather(first, some[0])))
        within = (measures[0] < GATE).nonzero().squeeze(1)
        return gather(some, within), gather(measures, within)

    found = each(near, chunks(pairs, 2**15), shared=crowded is not None and pairs.is_cpu)
    pairs, measures = (torch.cat(parts, 1) for parts in zip(*found, strict=True))
    kept, standing = _standing(batch, pairs, measures)
    kept = kept.nonzero().squeeze(1)
    return gather(pairs, kept), gather(standing, kept)


def in_crowd(batch: Batch) -> Tensor | None:
    """[N] whether each box's scene is a crowd, or None if no scene is."""
    if len(batch) <= CROWD or batch.scene_sizes.max() <= CROWD:
        return None
    return batch.scene_sizes[batch.scene] > CROWD


def _measure(sums: Tensor) -> Tensor:
    """[3, E] Mahalanobis distance, infinite beyond the two radii, and the step (east, north)."""
    east, north, limit, xx, yy, xy = sums.unbind()
    east2, north2 = east * east, north * north
    form = torch.addcmul(yy * east2, xx, north2).addcmul_(xy, east * north, value=-2)
    distance = form.div_(torch.addcmul(xx * yy, xy, xy, value=-1)).abs_().sqrt_()
    return torch.stack([distance.where((east2 + north2).sqrt_() < limit, torch.inf), east, north])


def _standing(batch: Batch, pairs: Tensor, measures: Tensor) -> tuple[Tensor, Tensor]:
    """[E] whether a pair is near enough by the standard of its two cameras, and [7, E] why."""
    slots, distance = batch.num_slots, measures[0]
    far_slot = gather(batch.slot, pairs).flip(0)
    rivalry = far_slot.add(pairs, alpha=slots).flatten()
    best = distance.new_full((len(batch) * slots,), torch.inf)
    best.scatter_reduce_(0, rivalry, torch.cat([distance, distance]), "amin")
    first, second = gather(best, rivalry).view_as(pairs).unbind()
    mutual = distance == torch.minimum(first, second)

    matrix = far_slot[0].add(gather(batch.view, pairs[0]), alpha=slots)
    votes = torch.cat([measures * mutual, mutual[None]])
    total, east, north, count = others(votes, matrix, batch.num_views * slots).unbind()
    share = (count + 1.5).reciprocal_()
    usual = (total + 1.5 * DOUBT) * share
    limit = torch.minimum(4.5 * usual, torch.maximum(first, second).add_(usual, alpha=1.4))
    offset = torch.addcmul(measures[1:], torch.stack([east, north]), share, value=-1)
    standing = torch.stack([distance, first, second, usual, count, *offset.unbind()])
    return mutual | (distance < limit + 0.5), standing


def _neighbours(batch: Batch, line: Tensor, radius: Tensor) -> Tensor:
    """[2, E] sorted cross-camera pairs, among them all whose discs overlap, and few others."""
    boxes = (radius > 0).nonzero().squeeze(1).cpu().numpy()
    radii = radius.cpu().numpy()[boxes].astype(float) * 1.001
    apart = batch.scene.cpu().numpy()[boxes] * 3 * radii.max(initial=0)
    place = np.column_stack([line[:2].T.cpu().numpy()[boxes], apart])

    # One tree per size of disc, so that a few long rays do not widen every search.
    size = np.floor(np.log(radii) / np.log(1.3))
    classes = [np.flatnonzero(size == value) for value in np.unique(size)]
    trees = [(boxes[kept], KDTree(place[kept]), radii[kept].max()) for kept in classes]
    view, bits = batch.view.cpu().numpy(), len(batch).bit_length()

    def keys(both: tuple[_Discs, _Discs]) -> np.ndarray:
        (first, tree, reach), (second, other, more) = both
        if tree is other:
            one, two = first[tree.query_pairs(2 * reach, output_type="ndarray").T]
        else:
            close = tree.sparse_distance_matrix(other, reach + more, output_type="ndarray")
            one, two = first[close["i"]], second[close["j"]]
        return (np.minimum(one, two) << bits | np.maximum(one, two))[view[one] != view[two]]

    found = each(keys, list(combinations_with_replacement(trees, 2)), shared=True)
    key = np.sort(np.concatenate([np.empty(0, np.int64), *found]))
    return torch.from_numpy(np.stack([key >> bits, key & (1 << bits) - 1])).to(line.device)
