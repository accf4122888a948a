"""The messages of a round: what the rest of its scene says about each pair.

Every contested pair votes. A pair in doubt then hears the sums, less its own votes.
Tensors that end in [2, E] have a row for each end.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from sgccca.methods.raylink.graph import RayGraph
from sgccca.methods.raylink.kernels import gains, others, squash, totals
from sgccca.methods.raylink.pairs import in_crowd
from sgccca.methods.raylink.rays import locate
from sgccca.methods.raylink.triangles import common_partners
from sgccca.utils.segments import gather

MESSAGES = 13
APPEARANCE_MESSAGES = 3
FAINT = 0.06  # a pair of lower probability supports no other
_FAMILIAR = 4.0  # in a crowd, more companions count as this many: training seldom had more

# Each message enters the network as squash(gain × message + bias).
GAINS: list[tuple[float, float]] = [
    *[(0.7, 0), (0.7, 0), (3, -1.5), (2, -1), (2, -1), (1, -1)],  # logit to company
    *[(1, 0)] * 2,  # along the ray, in spreads
    *[(6, -1.5)] * 2,  # across it
    *[(4, -0.5), (8, -1), (0.5, -1)],  # the common shift, its scatter and its weight
]
_scaled = gains(GAINS, dims=3)


class _Voters:
    """Some of a graph's pairs, with what stays the same of them from round to round."""

    def __init__(self, graph: RayGraph, chosen: Tensor) -> None:
        batch = graph.nodes
        self.pairs = pairs = gather(graph.edges, chosen)
        partner, slots = pairs.flip(0), batch.num_slots
        far_slot = gather(batch.slot, partner)

        # Whom each vote concerns: a box and another camera, the partner, or two cameras.
        matrix = far_slot.add(gather(batch.view, pairs), alpha=slots)
        self.segments = far_slot.add_(pairs, alpha=slots), partner, matrix
        self.sizes = len(batch) * slots, len(batch), batch.num_views * slots

        line = gather(graph.rays.line, pairs)
        self.point, (self.ray_x, self.ray_y, self.spread) = line[:2], line[2:].unbind()
        self.step = self.point.flip(1) - self.point
        east, north = self.step.unbind()
        sideways = (north * self.ray_x).addcmul_(east, self.ray_y, value=-1).abs_().clamp_(max=1)
        firmness = self.spread.square().sum(0).add_(0.5).reciprocal_()
        self._evidence = firmness * torch.stack([east, north, sideways, torch.ones_like(east)])
        self._information = gather(graph.rays.information, pairs)

    def votes(self, logit: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """As a rival, on where the partner stands, and on the two cameras' common shift."""
        belief = logit.sigmoid()
        rival = torch.stack([belief, logit.exp()])[:, None].expand(-1, 2, -1)
        return rival, belief * self._information, belief * self._evidence


class Context:
    """The `contested` pairs [C] of a graph, which vote in every round."""

    def __init__(self, graph: RayGraph, contested: Tensor) -> None:
        self._graph, self._contested = graph, contested
        self._voters = _Voters(graph, contested)

    def tally(self, logit: Tensor, trust: float) -> "Tally":
        """From the current logits [E]. `trust` weighs appearance."""
        graph, contested, voters = self._graph, self._contested, self._voters
        own = gather(logit, contested)
        bounded = own.clamp(-8, 8)
        rivals, groups, shifts = map(totals, voters.votes(bounded), voters.segments, voters.sizes)
        support = common_partners(graph.nodes, voters.pairs, (bounded.sigmoid() - FAINT).relu_())

        def for_every_pair(values: Tensor) -> Tensor:
            return values.new_zeros(len(logit), *values.shape[1:]).index_copy_(0, contested, values)

        appearance = None
        if graph.similarity is not None:
            scene, similarity = graph.nodes.scene[voters.pairs[0]], graph.similarity[contested]
            appearance = _appearance(own, similarity, scene, graph.nodes.num_scenes)
            appearance = for_every_pair(trust * appearance)
        sums = rivals, groups.add_(graph.rays.information), shifts
        return Tally(graph, logit, sums, for_every_pair(support), appearance)


@dataclass(frozen=True, eq=False)
class Tally:
    """One round's votes, summed."""

    graph: RayGraph
    logit: Tensor  # [E]
    sums: tuple[Tensor, ...]  # of `_Voters.votes`, by segment
    support: Tensor  # [E] the expected number of boxes that match both ends
    appearance: Tensor | None  # [E, APPEARANCE_MESSAGES]

    def messages(self, chosen: Tensor) -> Tensor:
        """[MESSAGES, 2, K] for some of the contested pairs."""
        own, logit = _Voters(self.graph, chosen), gather(self.logit, chosen).clamp_(-8, 8)
        rivalry, group, shift = (
            gather(total, segment).sub_(vote)
            for total, segment, vote in zip(self.sums, own.segments, own.votes(logit), strict=True)
        )
        logit, support = logit.expand(2, -1), gather(self.support, chosen).expand(2, -1)

        # Rivals give the same box another partner in the same camera.
        rivals, odds = rivalry.unbind()

        # The partner's whole group, this box left out: how many they are, and where they stand.
        company = group[5].flip(0) - rivals
        if (crowded := in_crowd(self.graph.nodes)) is not None:
            share = (_FAMILIAR / company.clamp(min=1e-3)).clamp_(max=1)
            share = share.where(gather(crowded, own.pairs[0]), 1)
            support, company = share * support, share * company

        # The shift that the two cameras' other matches agree on, as a poor calibration causes.
        weight = shift[3]
        shift = shift[:3] / (weight + 0.7)

        steps = [locate(group) - own.point, own.step - shift[:2]]
        east, north = torch.stack(steps, 1).unbind()
        along = (east * own.ray_x).addcmul_(north, own.ray_y).div_(own.spread)
        across = (north * own.ray_x).addcmul_(east, own.ray_y, value=-1).abs_()
        shift_x, shift_y, scatter = shift.unbind()
        size = (shift_x * shift_x).addcmul_(shift_y, shift_y).sqrt_()
        messages = [logit, logit - (odds + 1).log_(), rivals, support, company - support, company]
        messages += [*along.unbind(), *across.unbind(), size, scatter, weight]
        return squash(_scaled(torch.stack(messages)))


def _appearance(logit: Tensor, similarity: Tensor, scene: Tensor, scenes: int) -> Tensor:
    """[C, APPEARANCE_MESSAGES] what the features add, as far as this scene bears them out.

    The scene's other pairs show how well similarity separates likely from unlikely matches.
    Where it does not, beyond chance, the messages are zero.
    """
    belief = logit.sigmoid()
    moments = torch.stack([torch.ones_like(similarity), similarity, similarity.square()])
    classes = torch.stack([belief, 1 - belief])[:, None] * moments
    sums = others(classes.flatten(0, 1), scene, scenes)
    count, total, squares = sums.unflatten(0, (2, 3)).unbind(1)
    count = count.clamp(min=1e-3)
    mean = total / count
    deviation = (((squares - total * mean).sum(0).relu() + 2e-3) / count.sum(0)).sqrt()
    chance = 1.5 * count.reciprocal().sum(0).sqrt()
    separation = ((mean[0] - mean[1]) / deviation - chance).clamp(0, 4)
    score = ((similarity - mean.mean(0)) / deviation).clamp(-4, 4)
    return squash(torch.stack([separation * score, separation.tanh() * score, separation], 1))
