"""Which pairs of boxes could show one person, and what their two rays say about each."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from sgccca.core.batch import Batch, Graph
from sgccca.methods.raylink.rays import (
    BOX_FEATURES,
    LEGACY_BOX_FEATURES,
    Body,
    Ray,
    Rays,
    cast_rays,
    in_ray_frame,
)
from sgccca.methods.raylink.tensors import Values, chunks, each, formula, others, rescale, squash
from sgccca.ops.graphs import cross_camera_pairs
from sgccca.utils.precision import full_precision
from sgccca.utils.segments import gather

SLACK = 0.5  # metres by which a poor calibration may move any point
GATE = 5.0  # standard deviations
PRIOR_DISTANCE = 2.0  # what is expected of a match before any has been seen
CROWD = 400  # boxes in a scene, above which trees find neighbours and fewer pairs are weighed

# Each of `measure_pair` enters the network as squash(gain × measure + bias), about -1 to 1.
MEASURE_GAINS = torch.tensor([
    *[(1.5, -1.5), (2, 0), (2, -2), (0.3, -0.5)],  # distance, lag behind the best, typical, matches
    *[(1, 0), (4, -1), (1, 0), (4, -1), (4, 0)],  # along and across: unshifted, as is, outward
    *[(1, 0), (2, -1), (1, 0), (1, 0), (8, -1), (8, -1)],  # cosine, sine, two slides, two misses
    *[(5, -8.5), (5, -8.5), (10, 0)],  # two heads, and one head above the other
    *[(5, 0), (5, 0), (6, -3.6), (6, -3.6)],  # two feet, two widths
])  # fmt: skip
PAIR_FEATURES = len(MEASURE_GAINS) + BOX_FEATURES
LEGACY_PAIR_FEATURES = len(MEASURE_GAINS) + LEGACY_BOX_FEATURES

_Discs = tuple[np.ndarray, KDTree, float]  # boxes, their places, and their largest radius


@dataclass(frozen=True, eq=False, kw_only=True)
class RayGraph(Graph):
    """Its edges are the plausible pairs, and its `edge_features` [E, 7] their `pair_statistics`."""

    rays: Rays
    similarity: Tensor | None  # [E] cosine of the appearance features

    @classmethod
    def concatenate(cls, graphs: Sequence["RayGraph"]) -> "RayGraph":
        return graphs[0]._of(Batch.concatenate([graph.nodes for graph in graphs]))

    def take_scenes(self, scenes: Tensor) -> "RayGraph":
        return self._of(self.nodes.take_scenes(scenes))

    @full_precision()
    def _of(self, batch: Batch) -> "RayGraph":
        embedding = None if self.similarity is None else batch.embedding
        return ray_graph(batch, cast_rays(batch, self.rays.legacy), embedding)


def ray_graph(batch: Batch, rays: Rays, embedding: Tensor | None) -> RayGraph:
    """The sorted pairs that lie close, by the standard of their two cameras' best matches."""
    pairs, measures = _near_pairs(batch, rays)
    slots, (distance, east, north) = batch.num_slots, measures.unbind()
    far_slot = gather(batch.slot, pairs).flip(0)
    competition = far_slot.add(pairs, alpha=slots).flatten()
    best = distance.new_full((len(batch) * slots,), torch.inf)
    best.scatter_reduce_(0, competition, torch.cat([distance, distance]), "amin")
    first, second = gather(best, competition).view_as(pairs).unbind()
    mutual = distance == torch.minimum(first, second)

    cameras = far_slot[0].add(gather(batch.view, pairs[0]), alpha=slots)
    matches = others(torch.cat([measures * mutual, mutual[None]]), cameras, batch.num_views * slots)
    close, statistics = pair_statistics(distance, east, north, first, second, matches.unbind())
    kept = (mutual | close).nonzero().squeeze(1)
    pairs, similarity = gather(pairs, kept), None
    if embedding is not None:
        parts = chunks(pairs, 2**17 // embedding.shape[1] + 1)
        similarity = torch.cat([torch.linalg.vecdot(*embedding[pairs[:, part]]) for part in parts])
    features = gather(torch.stack(statistics), kept).T
    return RayGraph(batch, pairs, features, rays=rays, similarity=similarity)


def in_crowd(batch: Batch) -> Tensor | None:
    """[N] whether each box's scene is a crowd, or None if no scene is."""
    if len(batch) <= CROWD or batch.scene_sizes.max() <= CROWD:
        return None
    return batch.scene_sizes[batch.scene] > CROWD


@formula
def search_area(ray: Ray) -> tuple[Tensor, ...]:
    """The radius in which to look for partners, and a covariance (xx, yy, xy) long on the ray."""
    x, y = ray.spread * ray.dx, ray.spread * ray.dy
    return 1.5 * ray.spread + 1.5, x * x + SLACK**2, y * y + SLACK**2, x * y


@formula
def mahalanobis(east: Tensor, north: Tensor, area: Values) -> Tensor:
    """The length of a step under two boxes' summed `search_area`; infinite beyond its radius."""
    (radius, xx, yy, xy), east2, north2 = area, east * east, north * north
    form = torch.addcmul(torch.addcmul(yy * east2, xx, north2), xy, east * north, value=-2.0)
    distance = torch.sqrt(abs(form / torch.addcmul(xx * yy, xy, xy, value=-1.0)))
    return torch.where(torch.sqrt(east2 + north2) < radius, distance, math.inf)


@formula
def pair_statistics(
    distance: Tensor, east: Tensor, north: Tensor, first: Tensor, second: Tensor, matches: Values
) -> tuple[Tensor, tuple[Tensor, ...]]:
    """Whether a pair is close by the standard of its two cameras, and seven values that say why.

    `first` and `second` are the least distance that each end has in the other's camera. `matches`
    sums the distance, the step (east, north) and 1 over the cameras' other mutually best pairs.
    """
    total, total_east, total_north, count = matches
    share = torch.reciprocal(count + 1.5)
    typical = (total + 1.5 * PRIOR_DISTANCE) * share
    limit = torch.minimum(4.5 * typical, torch.maximum(first, second) + 1.4 * typical)
    east = torch.addcmul(east, total_east, share, value=-1.0)
    north = torch.addcmul(north, total_north, share, value=-1.0)
    return distance < limit + 0.5, (distance, first, second, typical, count, east, north)


def pair_features(rays: Rays, pairs: Tensor, statistics: Tensor) -> Tensor:
    """[PAIR_FEATURES, 2, E] each pair as each of its two boxes sees it."""
    line, body = gather(rays.line, pairs), gather(rays.body, pairs)
    own, far = (Ray(*line), Body(*body)), (Ray(*line.flip(1)), Body(*body.flip(1)))
    both, sign = statistics[:, None].expand(-1, 2, -1), line.new_tensor([[1], [-1]])
    measures = measure_pair(*own, *far, both, statistics[1:3], sign)
    rows = torch.stack([*measures, *gather(rays.features, pairs)])
    squash(rescale(rows[: len(measures)], MEASURE_GAINS))
    return rows


@formula
def measure_pair(
    ray: Ray, body: Body, far: Ray, far_body: Body, statistics: Values, best: Tensor, sign: Tensor
) -> tuple[Tensor, ...]:
    """A pair from one end, whose least distance is `best`. `sign` is -1 for the second end."""
    distance, _, _, typical, matches, shifted_east, shifted_north = statistics
    east, north = far.x - ray.x, far.y - ray.y
    along, across = in_ray_frame(ray, east, north)
    far_along = -torch.addcmul(east * far.dx, north, far.dy)
    unshifted, unshifted_across = in_ray_frame(ray, sign * shifted_east, sign * shifted_north)
    cosine, sine = in_ray_frame(ray, far.dx, far.dy)

    # Slide both people along their rays until they meet: once trusting the feet, and once
    # asking instead that the heads be level, which is the head rays' closest approach.
    stiff, far_stiff = 0.04 * ray.spread**-2 + 1.0001, 0.04 * far.spread**-2 + 1.0001
    by_feet, far_by_feet = _solve(stiff, far_stiff, cosine, along, far_along)
    slope = torch.clamp(body.head_slope, -3.0, 3.0)
    far_slope = torch.clamp(far_body.head_slope, -3.0, 3.0)
    rise = _head(far_body, far_body.reach) - _head(body, body.reach)
    by_heads, far_by_heads = _solve(
        torch.addcmul(0.002 / ray.spread + 1.0001, slope, slope),
        torch.addcmul(0.002 / far.spread + 1.0001, far_slope, far_slope),
        torch.addcmul(cosine, slope, far_slope),
        torch.addcmul(along, slope, rise),
        torch.addcmul(far_along, far_slope, rise, value=-1.0),
    )
    feet, heads = _slid(body, by_feet), _slid(body, by_heads)
    head, far_head = _head(body, feet), _head(far_body, _slid(far_body, far_by_feet))
    return (
        *(distance, distance - best, typical, matches, unshifted, abs(unshifted_across)),
        *(along, abs(across), across * body.side, cosine, abs(sine)),
        *(by_feet / ray.spread, by_heads / ray.spread),
        abs(torch.addcmul(across, far_by_feet, sine)),
        abs(torch.addcmul(across, far_by_heads, sine)),
        *(head, _head(body, heads), head - far_head),
        torch.addcmul(body.camera_height, body.foot_slope, feet),
        torch.addcmul(body.camera_height, body.foot_slope, heads),
        *(body.width * feet, body.width * heads),
    )


@formula
def _solve(a: Tensor, b: Tensor, shared: Tensor, p: Tensor, q: Tensor) -> tuple[Tensor, Tensor]:
    """The x and y for which a x − shared y = p, and b y − shared x = q."""
    determinant = torch.addcmul(a * b, shared, shared, value=-1.0)
    x, y = torch.addcmul(b * p, shared, q), torch.addcmul(a * q, shared, p)
    return x / determinant, y / determinant


@formula
def _slid(body: Body, slide: Tensor) -> Tensor:
    return torch.clamp_min(body.reach + slide, 0.2)


@formula
def _head(body: Body, reach: Tensor) -> Tensor:
    return torch.addcmul(body.camera_height, body.head_slope, reach)


def _near_pairs(batch: Batch, rays: Rays) -> tuple[Tensor, Tensor]:
    """[2, E] the sorted pairs within the gate, and [3, E] their distance and step (east, north)."""
    ray, crowded = Ray(*rays.line), in_crowd(batch)
    radius, *covariance = search_area(ray)
    if crowded is not None:
        radius = torch.where(crowded, 1.2 * ray.spread + 0.3, radius)
    radius = radius.where(rays.usable, -torch.inf)
    pairs = cross_camera_pairs(batch) if crowded is None else _neighbours(batch, rays.line, radius)
    first = torch.stack([-ray.x, -ray.y, radius, *covariance])
    second = torch.stack([ray.x, ray.y, radius, *covariance])

    def near(part: slice) -> tuple[Tensor, Tensor]:
        some = pairs[:, part]
        east, north, *area = gather(second, some[1]).add_(gather(first, some[0])).unbind()
        distance = mahalanobis(east, north, area)
        within = (distance < GATE).nonzero().squeeze(1)
        return gather(some, within), gather(torch.stack([distance, east, north]), within)

    found = each(near, chunks(pairs, 2**15), shared=crowded is not None and pairs.is_cpu)
    return torch.cat([some for some, _ in found], 1), torch.cat([rows for _, rows in found], 1)


def _neighbours(batch: Batch, line: Tensor, radius: Tensor) -> Tensor:
    """[2, E] sorted cross-camera pairs, among them all whose discs overlap, and few others."""
    boxes = (radius > 0).nonzero().squeeze(1).cpu().numpy()
    radii = radius.cpu().numpy()[boxes].astype(float) * 1.001
    # No coordinate is 0: in training, denormals are flushed, and SciPy's tree then crashes on it.
    apart = (batch.scene.cpu().numpy()[boxes] + 1) * 3 * radii.max(initial=0)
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
