"""Which pairs of boxes could show one person, and what their rays say about it."""

from itertools import combinations_with_replacement

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from sgccca.data import Batch
from sgccca.graphs import cross_camera_pairs
from sgccca.methods.raylink.rays import BOX_FEATURES, Rays

END_FEATURES = 18 + BOX_FEATURES
_SLACK = 0.5  # metres by which a poor calibration may move any point
_GATE = 5.0  # standard deviations
_DOUBT = 2.0  # the distance that is expected of a match before any has been seen
_CROWD = 400  # boxes in a scene, from which a tree finds neighbours faster than a list of all pairs


def plausible_pairs(batch: Batch, rays: Rays) -> Tensor:
    """[2, E] sorted pairs that lie close, and not far behind their rivals at both ends."""
    radius = (1.5 + 1.5 * rays.spread).where(rays.usable, -torch.inf)
    crowded = len(batch) > _CROWD and bool(batch.scene_sizes.max() > _CROWD)
    pairs = _neighbours(batch, rays.point, radius) if crowded else cross_camera_pairs(batch)
    x, y, radii = gather(torch.stack([rays.point.real, rays.point.imag, radius]), pairs)
    east, north = x[1] - x[0], y[1] - y[0]
    near = (torch.hypot(east, north) < radii[0] + radii[1]).nonzero().squeeze(1)
    pairs, east, north = pairs[:, near], east[near], north[near]

    # The Mahalanobis distance, with each box's covariance long along its ray.
    axis = rays.spread * rays.direction
    shape = torch.stack([axis.real.square() + _SLACK**2, axis.imag.square() + _SLACK**2])
    xx, yy, xy = gather(torch.cat([shape, (axis.real * axis.imag)[None]]), pairs).sum(1)
    form = east * (yy * east - 2 * xy * north) + xx * north * north
    distance = (form / (xx * yy - xy * xy)).abs().sqrt()

    pairs = pairs[:, _competitive(batch, pairs, distance)]
    return pairs[:, (pairs[0] * len(batch) + pairs[1]).argsort()] if crowded else pairs


def _competitive(batch: Batch, pairs: Tensor, distance: Tensor) -> Tensor:
    """[E] whether a pair is near enough, by the standard of its two cameras' best matches."""
    slots = batch.num_slots
    far_slot = gather(batch.slot, pairs).flip(0)
    rivalry = pairs * slots + far_slot
    best = distance.new_full((len(batch) * slots,), _GATE)
    best.scatter_reduce_(0, rivalry.flatten(), distance.repeat(2), "amin")
    best = gather(best, rivalry)
    mutual = distance == torch.minimum(best[0], best[1])

    matrix = gather(batch.view, pairs[0]) * slots + far_slot[0]
    sums = distance.new_zeros(2, batch.num_views * slots)
    total, count = sums.index_add_(1, matrix, torch.stack([distance * mutual, mutual]))
    usual = gather((total + _DOUBT) / (count + 1), matrix)
    limit = torch.minimum(0.4 + 5 * usual, torch.maximum(best[0], best[1]) + 0.6 + 1.4 * usual)
    return mutual | (distance < limit.clamp(max=_GATE))


def describe_ends(rays: Rays, pairs: Tensor) -> Tensor:
    """[2, E, END_FEATURES] each pair as each of its boxes sees it."""
    point, direction = gather(rays.point, pairs), gather(rays.direction, pairs)
    spread = gather(rays.spread, pairs)
    reach, camera_height, head_slope, foot_slope, width, side = gather(rays.profile, pairs)
    back = direction.conj().resolve_conj()
    step, turn = (point.flip(0) - point) * back, direction.flip(0) * back
    along, across, cosine, sine = step.real, step.imag, turn.real, turn.imag

    # Slide both people along their rays until they meet: once trusting the feet, and once
    # asking instead that the heads be level, which is the head rays' closest approach.
    head = torch.addcmul(camera_height, head_slope, reach)
    stiffness = torch.stack([0.04 / spread.square(), 0.002 / spread]) + 1e-4
    slope = torch.stack([torch.zeros_like(head_slope), head_slope.clamp(-3, 3)])
    own = 1 + torch.addcmul(stiffness, slope, slope)
    shared = torch.addcmul(cosine, slope, slope.flip(1))
    pull = torch.addcmul(along, slope, head.flip(0) - head)
    other = own.flip(1)
    slide = (other * pull + shared * pull.flip(1)) / (own * other - shared * shared)

    met = (reach + slide).clamp(min=0.2)  # [feet or heads, 2, E] range
    head = torch.addcmul(camera_height, head_slope, met)
    foot = torch.addcmul(camera_height, foot_slope, met)
    miss = torch.addcmul(across, slide.flip(1), sine).abs()
    lengths = [2 * torch.hypot(along, across), along, 4 * across.abs(), 4 * across * side]
    features = torch.cat(
        [
            torch.stack([*lengths, cosine, sine.abs()]),
            slide / spread,
            8 * miss,
            5 * (head - 1.7),
            10 * (head - head.flip(1)),
            5 * foot,
            5 * (width * met - 0.6),
        ]
    )
    return torch.cat([squash(features).permute(1, 2, 0), rows(rays.features, pairs)], 2)


def squash(values: Tensor) -> Tensor:
    """sign(x) log(1 + |x|)"""
    return values.abs().log1p_().copysign_(values)


def gather(values: Tensor, index: Tensor) -> Tensor:
    """`values[..., index]`, by the faster kernel."""
    return values.index_select(-1, index.flatten()).view(*values.shape[:-1], *index.shape)


def rows(values: Tensor, index: Tensor) -> Tensor:
    """`values[index]`, by the faster kernel."""
    return values.index_select(0, index.flatten()).view(*index.shape, *values.shape[1:])


def _neighbours(batch: Batch, point: Tensor, radius: Tensor) -> Tensor:
    """[2, E] cross-camera pairs, among them all whose discs overlap, without listing the rest."""
    boxes = (radius > 0).nonzero().squeeze(1).cpu().numpy()
    radii = radius.cpu().numpy()[boxes].astype(float) * 1.001
    apart = batch.scene.cpu().numpy()[boxes] * 3 * radii.max(initial=0)
    place = np.column_stack([torch.view_as_real(point).cpu().numpy()[boxes], apart])

    # One tree per size of disc, so that a few long rays do not widen every search.
    size = np.floor(np.log(radii) / np.log(1.3))
    classes = [np.flatnonzero(size == value) for value in np.unique(size)]
    trees = [(boxes[kept], KDTree(place[kept]), radii[kept].max()) for kept in classes]
    found = [np.empty((2, 0), np.int64)]
    for (first, tree, reach), (second, other, more) in combinations_with_replacement(trees, 2):
        if tree is other:
            found.append(first[tree.query_pairs(2 * reach, output_type="ndarray").T])
        else:
            close = tree.sparse_distance_matrix(other, reach + more, output_type="ndarray")
            found.append(np.stack([first[close["i"]], second[close["j"]]]))
    one, two = torch.from_numpy(np.concatenate(found, 1)).to(point.device)
    pairs = torch.stack([torch.minimum(one, two), torch.maximum(one, two)])
    return pairs[:, gather(batch.view, one) != gather(batch.view, two)]
