"""The messages of a round: what the rest of its scene says about each pair."""

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from sgccca.data import Batch
from sgccca.methods.raylink.kernels import gains, gather, others, squash
from sgccca.methods.raylink.pairs import in_crowd
from sgccca.methods.raylink.rays import Rays, locate

MESSAGES = 13
APPEARANCE_MESSAGES = 3
FAINT = 0.06  # a pair of lower probability supports no other
_FAMILIAR = 4.0  # in a crowd, more companions count as this many: training seldom had more
_DENSE_WORK = 6000  # multiplications per pair, up to which a dense product beats a sparse one

# Each message enters the network as squash(gain × message + bias).
GAINS: list[tuple[float, float]] = [
    *[(0.7, 0), (0.7, 0), (3, -1.5), (2, -1), (2, -1), (1, -1)],  # logit to company
    *[(1, 0)] * 2,  # along the ray, in spreads
    *[(6, -1.5)] * 2,  # across it
    *[(4, -0.5), (8, -1), (0.5, -1)],  # the common shift, its scatter and its weight
]
_scaled = gains(GAINS, dims=3)


class Context:
    """Holds what stays the same from round to round. Tensors end in [2, E]: a row for each end."""

    def __init__(self, batch: Batch, rays: Rays, pairs: Tensor) -> None:
        self.pairs, self.nodes, self.scenes = pairs, len(batch), batch.num_scenes
        self.partners = pairs.flip(0).flatten()
        place = torch.arange(self.nodes, device=pairs.device) - rays.first
        self.width = int(place.max()) + 1 if self.nodes else 0
        numbers = torch.stack([batch.view, batch.slot, place, batch.scene])
        view, slot, place, scene = gather(numbers, pairs).unbind()

        # Each end's segment and their number: one box and another camera, or two cameras.
        slots, far_slot = batch.num_slots, slot.flip(0)
        self.rivalry = far_slot.add(pairs, alpha=slots).flatten(), self.nodes * slots
        self.matrix = far_slot.add(view, alpha=slots).flatten(), batch.num_views * slots
        self.cell = place.flip(0).add_(place.add(scene, alpha=self.width), alpha=self.width)
        self.scene, crowded = scene[0], in_crowd(batch)
        self.most_company = None
        if crowded is not None:
            self.most_company = torch.where(crowded[pairs[0]], _FAMILIAR, torch.inf)
        self.dense = self.scenes * self.width**3 <= _DENSE_WORK * (pairs.shape[1] + 100)

        line = gather(rays.line, pairs)
        self.point, (self.ray_x, self.ray_y, self.spread) = line[:2], line[2:].unbind()
        self.step = self.point.flip(1) - self.point
        east, north = self.step.unbind()
        sideways = (north * self.ray_x).addcmul_(east, self.ray_y, value=-1).abs_().clamp_(max=1)
        firmness = self.spread.square().sum(0).add_(0.5).reciprocal_()
        self.evidence = firmness * torch.stack([east, north, sideways, torch.ones_like(east)])
        self.box_information = rays.information
        self.information = gather(rays.information, pairs)

    def messages(self, logit: Tensor) -> Tensor:
        """[MESSAGES, 2, E] from the current logits [E], before `scale_messages`."""
        logit = logit.clamp(-8, 8).expand(2, -1)
        belief = logit.sigmoid()

        # Rivals give the same box another partner in the same camera.
        rivals, odds = others(torch.stack([belief, logit.exp()]), *self.rivalry).unbind()
        support = self._triangles(belief)

        # The partner's whole group, this box left out: how many they are, and where they stand.
        offers = belief * self.information
        groups = self.box_information.index_add(1, self.partners, offers.flatten(1))
        group = groups.index_select(1, self.partners).view_as(offers).sub_(offers)
        company = group[5].flip(0) - rivals
        if self.most_company is not None:
            share = (self.most_company / company.clamp(min=1e-3)).clamp_(max=1)
            support, company = share * support, share * company

        # The shift that the two cameras' other matches agree on, as a poor calibration causes.
        sums = others(belief * self.evidence, *self.matrix)
        weight = sums[3]
        shift = sums[:3] / (weight + 0.7)

        steps = [locate(group) - self.point, self.step - shift[:2]]
        east, north = torch.stack(steps, 1).unbind()
        along = (east * self.ray_x).addcmul_(north, self.ray_y).div_(self.spread)
        across = (north * self.ray_x).addcmul_(east, self.ray_y, value=-1).abs_()
        shift_x, shift_y, scatter = shift.unbind()
        messages = [logit, logit - (odds + 1).log_(), rivals, support, company - support, company]
        size = (shift_x * shift_x).addcmul_(shift_y, shift_y).sqrt_()
        return torch.stack([*messages, *along.unbind(), *across.unbind(), size, scatter, weight])

    def appearance(self, logit: Tensor, similarity: Tensor) -> Tensor:
        """[E, APPEARANCE_MESSAGES] what the features add, as far as this scene bears them out.

        The scene's other pairs show how well similarity separates likely from unlikely matches.
        Where it does not, beyond chance, the messages are zero.
        """
        belief = logit.sigmoid()
        moments = torch.stack([torch.ones_like(similarity), similarity, similarity.square()])
        classes = torch.stack([belief, 1 - belief])[:, None] * moments
        sums = others(classes.flatten(0, 1), self.scene, self.scenes)
        count, total, squares = sums.unflatten(0, (2, 3)).unbind(1)
        count = count.clamp(min=1e-3)
        mean = total / count
        deviation = (((squares - total * mean).sum(0).relu() + 2e-3) / count.sum(0)).sqrt()
        chance = 1.5 * count.reciprocal().sum(0).sqrt()
        separation = ((mean[0] - mean[1]) / deviation - chance).clamp(0, 4)
        score = ((similarity - mean.mean(0)) / deviation).clamp(-4, 4)
        return squash(torch.stack([separation * score, separation.tanh() * score, separation], 1))

    def _triangles(self, belief: Tensor) -> Tensor:
        """[2, E] the expected number of boxes that match both ends."""
        belief = (belief - FAINT).relu_()
        if self.dense:
            matrix = belief.new_zeros(self.scenes, self.width, self.width)
            matrix.view(-1).index_copy_(0, self.cell.flatten(), belief.flatten())
            return torch.bmm(matrix, matrix).take(self.cell)
        first, second = self.pairs.int().cpu().numpy()  # sorted, so already in a matrix's order
        layout = second, first.searchsorted(np.arange(self.nodes + 1)).astype(np.int32)
        values, shape = belief[0].cpu().numpy(), (self.nodes, self.nodes)
        half = csr_array((values, *layout), shape)
        sparse = half + half.T
        # Looking pairs up is slow in long rows, so the product's other entries are dropped first.
        product = (sparse @ sparse).multiply(csr_array((np.ones_like(values), *layout), shape))
        return belief.new_tensor(product[first, second]).expand(2, -1)


def scale_messages(messages: Tensor) -> Tensor:
    return squash(_scaled(messages))
