"""The messages of a round: what the rest of its scene says about each pair.

Every contested pair votes. An undecided pair then receives the sums, less its own votes.
Tensors that end in [2, E] have a row for each end.
"""

from itertools import pairwise

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from sgccca.core.batch import Batch
from sgccca.methods.raylink.pairs import RayGraph, in_crowd
from sgccca.methods.raylink.rays import Ray, in_ray_frame
from sgccca.methods.raylink.tensors import Values, each, formula, others, rescale, squash, totals
from sgccca.utils.segments import gather, starts

MAX_LOGIT = 8.0  # logits vote as if they were no further from zero
MIN_SUPPORT = 0.06  # a pair of lower probability supports no other
_MAX_DEGREE = 4.0  # in a crowd, more companions count as this many: training seldom had more
_DENSE_WORK = 6000  # multiplications per pair, up to which a dense product beats a sparse one
_MOST_CELLS = 2**26  # of the dense matrices on a GPU: 0.5 GB with their product
_BANDS = 6

# Each value of `message` enters the network as squash(gain × value + bias).
MESSAGE_GAINS = torch.tensor([
    *[(0.7, 0), (0.7, 0), (3, -1.5), (2, -1), (2, -1), (1, -1)],  # logit to degree
    *[(1, 0), (1, 0), (6, -1.5), (6, -1.5)],  # along the ray in spreads, and across it
    *[(4, -0.5), (8, -1), (0.5, -1)],  # the common shift, its scatter and its weight
])  # fmt: skip
MESSAGES, APPEARANCE_MESSAGES = len(MESSAGE_GAINS), 3


@formula
def shift_vote(ray: Ray, east: Tensor, north: Tensor, far_spread: Tensor) -> tuple[Tensor, ...]:
    """What a pair with this step says of the shift between two cameras: weighted, and weight."""
    weight = torch.reciprocal(ray.spread * ray.spread + far_spread * far_spread + 0.5)
    across = torch.clamp_max(abs(torch.addcmul(north * ray.dx, east, ray.dy, value=-1.0)), 1.0)
    return weight * east, weight * north, weight * across, weight


@formula
def message(ray: Ray, step: Values, counts: Values, group: Values, shift: Values) -> tuple:
    """What one end of a pair receives from the other pairs.

    Args:
        ray, step: Its ray, and the step (east, north) to its partner.
        counts: The pair's logit; the summed probability and odds of its rivals, which give this
            box another partner in the same camera; the expected number of boxes that match both
            ends; and of those in further cameras that match this one.
        group: The summed information of the partner's group, without this box.
        shift: The summed `shift_vote` of the two cameras, which a poor calibration displaces.
    """
    logit, rivals, odds, support, degree = counts
    xx, yy, xy, x, y, _ = group
    determinant = torch.clamp_min(torch.addcmul(xx * yy, xy, xy, value=-1.0), 1e-6)
    east = torch.addcmul(yy * x, xy, y, value=-1.0) / determinant
    north = torch.addcmul(xx * y, xy, x, value=-1.0) / determinant
    along, across = in_ray_frame(ray, east - ray.x, north - ray.y)

    east, north, scatter, weight = shift
    total = weight + 0.7
    east, north = east / total, north / total
    unshifted, unshifted_across = in_ray_frame(ray, step[0] - east, step[1] - north)
    return (
        *(logit, logit - torch.log(odds + 1), rivals, support, degree - support, degree),
        *(along / ray.spread, unshifted / ray.spread, abs(across), abs(unshifted_across)),
        *(torch.sqrt(torch.addcmul(east * east, north, north)), scatter / total, weight),
    )


@formula
def appearance_vote(belief: Tensor, similarity: Tensor) -> tuple[Tensor, ...]:
    """The similarity's powers 0 to 2, as of a match and as of a mismatch."""
    unlike, square = 1 - belief, similarity * similarity
    match = belief, belief * similarity, belief * square
    return (*match, unlike, unlike * similarity, unlike * square)


@formula
def appearance_message(similarity: Tensor, votes: Values) -> tuple[Tensor, ...]:
    """What the features add, as far as the `appearance_vote` of the other pairs bear them out.

    Where similarity separates likely from unlikely matches no better than chance, it is zero.
    """
    count, total, squares, far_count, far_total, far_squares = votes
    count, far_count = torch.clamp_min(count, 1e-3), torch.clamp_min(far_count, 1e-3)
    mean, far_mean = total / count, far_total / far_count
    scatter = torch.clamp_min((squares - total * mean) + (far_squares - far_total * far_mean), 0.0)
    deviation = torch.sqrt((scatter + 2e-3) / (count + far_count))
    chance = 1.5 * torch.sqrt(torch.reciprocal(count) + torch.reciprocal(far_count))
    separation = torch.clamp((mean - far_mean) / deviation - chance, 0.0, 4.0)
    score = torch.clamp((similarity - (mean + far_mean) / 2) / deviation, -4.0, 4.0)
    return separation * score, torch.tanh(separation) * score, separation


class Voters:
    """The C pairs that are `contested` [E], with what stays the same from round to round."""

    def __init__(self, graph: RayGraph, contested: Tensor) -> None:
        self.graph, batch = graph, graph.nodes
        self.chosen, self.place = contested.nonzero().squeeze(1), contested.cumsum(0) - 1
        self.pairs = pairs = gather(graph.edges, self.chosen)
        partner, slots = pairs.flip(0), batch.num_slots
        far_slot = gather(batch.slot, partner)

        # Whom each vote concerns: a box and another camera, the partner, or two cameras.
        cameras = far_slot.add(gather(batch.view, pairs), alpha=slots)
        self.segments = far_slot.add_(pairs, alpha=slots), partner, cameras
        self.sizes = len(batch) * slots, len(batch), batch.num_views * slots

        self.line = line = gather(graph.rays.line, pairs)
        ray, step = Ray(*line), line[:2].flip(1) - line[:2]
        self.shift = torch.stack(shift_vote(ray, step[0], step[1], ray.spread.flip(0)))
        self.information = gather(graph.rays.information, pairs)


class Aggregate:
    """One round's votes and their sums, from the logits [E]. `trust` weighs appearance."""

    def __init__(self, voters: Voters, logit: Tensor, trust: float) -> None:
        graph, batch, own = voters.graph, voters.graph.nodes, gather(logit, voters.chosen)
        self.voters, self.logit = voters, own.clamp(-MAX_LOGIT, MAX_LOGIT)
        belief = self.logit.sigmoid()
        rival = torch.stack([belief, self.logit.exp()])[:, None].repeat(1, 2, 1)
        self.votes = rival, belief * voters.information, belief * voters.shift
        rivals, groups, shifts = map(totals, self.votes, voters.segments, voters.sizes)
        self.sums = rivals, groups.add_(graph.rays.information), shifts
        self.support = common_partners(batch, voters.pairs, (belief - MIN_SUPPORT).relu_())
        self.appearance = None
        if graph.similarity is not None:
            scene, similarity = batch.scene[voters.pairs[0]], graph.similarity[voters.chosen]
            votes = torch.stack(appearance_vote(own.sigmoid(), similarity))
            said = appearance_message(similarity, others(votes, scene, batch.num_scenes))
            self.appearance = trust * squash(torch.stack(said, 1))

    def messages(self, pairs: Tensor) -> tuple[Tensor, Tensor | None]:
        """[MESSAGES, 2, K] and [K, APPEARANCE_MESSAGES] for some contested pairs of the graph."""
        voters, at = self.voters, gather(self.voters.place, pairs)
        ends = torch.stack([at, at + len(self.logit)])  # into [2, C], flattened
        (rivals, odds), group, shift = (
            gather(total, segment.take(ends)).sub_(gather(vote.flatten(1), ends)).unbind()
            for total, segment, vote in zip(self.sums, voters.segments, self.votes, strict=True)
        )
        support, degree = gather(self.support, at).expand(2, -1), group[-1].flip(0) - rivals
        if (crowded := in_crowd(voters.graph.nodes)) is not None:
            share = (_MAX_DEGREE / degree.clamp(min=1e-3)).clamp_(max=1)
            share = share.where(crowded[voters.pairs[0, at]], 1)
            support, degree = share * support, share * degree
        line = gather(voters.line.flatten(1), ends)
        counts = gather(self.logit, at).expand(2, -1), rivals, odds, support, degree
        said = message(Ray(*line), (line[:2].flip(1) - line[:2]).unbind(), counts, group, shift)
        appearance = None if self.appearance is None else self.appearance[at]
        return squash(rescale(torch.stack(said), MESSAGE_GAINS)), appearance


def common_partners(batch: Batch, pairs: Tensor, weight: Tensor) -> Tensor:
    """[E] for sorted pairs (a, b), the sum over boxes k of weight(a, k) × weight(k, b)."""
    width = int(batch.scene_sizes.max())
    cells = batch.num_scenes * width**2
    stays_on_gpu = not pairs.is_cpu and cells <= _MOST_CELLS
    if stays_on_gpu or cells * width <= _DENSE_WORK * (len(weight) + 100):
        return _dense(batch, pairs, weight, width)
    found = _sparse(len(batch), pairs, weight, shared=in_crowd(batch) is not None)
    return torch.from_numpy(found).to(weight.device)


def _dense(batch: Batch, pairs: Tensor, weight: Tensor, width: int) -> Tensor:
    place = torch.arange(len(batch), device=pairs.device) - starts(batch.scene_sizes)[batch.scene]
    line = (batch.scene * width + place) * width
    cell = gather(line, pairs).add_(gather(place, pairs).flip(0))
    matrix = weight.new_zeros(batch.num_scenes, width, width)
    matrix.view(-1).index_copy_(0, cell.flatten(), weight.repeat(2))
    return torch.bmm(matrix, matrix).take(cell[0])


def _sparse(nodes: int, pairs: Tensor, weight: Tensor, shared: bool) -> np.ndarray:
    first, second = pairs.int().cpu().numpy()  # sorted, so already in a matrix's order
    rows = first.searchsorted(np.arange(nodes + 1)).astype(np.int32)
    upper = csr_array((weight.cpu().numpy(), second, rows), (nodes, nodes))
    listed = csr_array((np.ones_like(upper.data), second, rows), upper.shape)
    whole = upper + upper.T

    def band(bounds: tuple[int, int]) -> np.ndarray:
        """Its pairs all lie right of its first row, which spares nearly half of the product."""
        top, stop = bounds
        own = slice(rows[top], rows[stop])
        # Looking pairs up is slow in long rows, so the product's other entries are dropped first.
        product = (whole[top:stop] @ whole[:, top:]).multiply(listed[top:stop, top:])
        return product[first[own] - top, second[own] - top]

    tops = np.unique(first[:: len(first) // (_BANDS if shared else 1) + 1]).tolist()
    return np.concatenate(each(band, list(pairwise([*tops, nodes])), shared))
