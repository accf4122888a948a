"""The messages of a round: what the rest of its scene says about each pair."""

import torch
from scipy.sparse import csr_array
from torch import Tensor

from sgccca.data import Batch
from sgccca.methods.raylink.pairs import gather, rows, squash
from sgccca.methods.raylink.rays import Rays, locate

MESSAGES = 13
APPEARANCE_MESSAGES = 3
_FAINT = 0.03  # a pair of lower probability supports no other
_DENSE_WORK = 4000  # multiplications per pair, up to which a dense product beats a sparse one


class Context:
    """Holds what stays the same from round to round. Tensors are [2, E]: a row for each end."""

    def __init__(self, batch: Batch, rays: Rays, pairs: Tensor) -> None:
        self.batch, self.pairs = batch, pairs
        self.ends, self.partners = pairs.flatten(), pairs.flip(0)
        far_slot = gather(batch.slot, self.partners)
        self.rivalry = (pairs * batch.num_slots + far_slot).flatten()
        self.matrix = (gather(batch.view, pairs) * batch.num_slots + far_slot).flatten()
        self.scene = gather(batch.scene, pairs[0])

        self.point, self.spread = gather(rays.point, pairs), gather(rays.spread, pairs)
        self.back = gather(rays.direction.conj().resolve_conj(), pairs)
        self.step = self.point.flip(0) - self.point
        firmness = 1 / (0.5 + self.spread.square().sum(0)).expand(2, -1)
        sideways = (self.step * self.back).imag.abs().clamp(max=1)
        self.evidence = firmness * torch.stack(
            [self.step.real, self.step.imag, sideways, torch.ones_like(sideways)]
        )
        self.box_information = torch.view_as_real(rays.information).flatten(1)
        self.information = rows(self.box_information, pairs)
        self.far_information = self.information.flip(0)

        place = torch.arange(len(batch), device=pairs.device)
        place -= torch.searchsorted(batch.scene, batch.scene)
        self.width = int(place.max()) + 1 if len(batch) else 0
        place = gather(place, pairs)
        self.cell = (self.scene * self.width + place) * self.width + place.flip(0)

    def messages(self, logit: Tensor) -> Tensor:
        """[2, E, MESSAGES] from the current logits [E]."""
        batch = self.batch
        logit = logit.clamp(-8, 8).expand(2, -1)
        belief = logit.sigmoid()

        # Rivals: pairs that give the same box another partner in the same camera.
        claims = torch.stack([belief, logit.exp()])
        rivals, odds = _others(claims, self.rivalry, len(batch) * batch.num_slots)
        company = _others(belief[None], self.ends, len(batch))[0] - rivals
        support = self._triangles(belief[0]).expand(2, -1)

        # Where the partner's whole group stands, this box left out.
        weight = belief[..., None]
        offers = (weight * self.far_information).flatten(0, 1)
        groups = rows(self.box_information.index_add(0, self.ends, offers), self.partners)
        groups = torch.addcmul(groups, weight, self.information, value=-1)
        to_group = locate(torch.view_as_complex(groups.unflatten(2, (3, 2)))) - self.point
        to_group = to_group * self.back

        # The shift that the two cameras' other matches agree on, as a poor calibration causes.
        sums = _others(belief * self.evidence, self.matrix, batch.num_views * batch.num_slots)
        east, north, scatter = sums[:3] / (sums[3] + 0.7)
        unshifted = (self.step - torch.complex(east, north)) * self.back

        messages = [logit, logit - odds.log1p(), 3 * rivals, 2 * support, 2 * (company - support)]
        messages += [to_group.real / self.spread, 6 * to_group.imag.abs(), company]
        messages += [unshifted.real / self.spread, 6 * unshifted.imag.abs()]
        messages += [4 * torch.hypot(east, north), 6 * scatter, sums[3]]
        return squash(torch.stack(messages)).permute(1, 2, 0)

    def appearance(self, logit: Tensor, similarity: Tensor) -> Tensor:
        """[E, APPEARANCE_MESSAGES] what the features add, as far as this scene bears them out.

        The scene's other pairs show how well similarity separates likely from unlikely matches.
        Where it does not, beyond chance, the messages are zero.
        """
        belief = logit.sigmoid()
        moments = torch.stack([torch.ones_like(similarity), similarity, similarity.square()])
        classes = torch.stack([belief, 1 - belief])[:, None] * moments
        sums = _others(classes.flatten(0, 1), self.scene, self.batch.num_scenes)
        count, total, squares = sums.unflatten(0, (2, 3)).unbind(1)
        count = count.clamp(min=1e-3)
        mean = total / count
        deviation = (((squares - total * mean).sum(0).relu() + 2e-3) / count.sum(0)).sqrt()
        chance = 1.5 * count.reciprocal().sum(0).sqrt()
        separation = ((mean[0] - mean[1]) / deviation - chance).clamp(0, 4)
        score = ((similarity - mean.mean(0)) / deviation).clamp(-4, 4)
        return squash(torch.stack([separation * score, separation.tanh() * score, separation], 1))

    def _triangles(self, belief: Tensor) -> Tensor:
        """[E] the expected number of boxes that match both ends."""
        belief = (belief - _FAINT).relu()
        scenes, width = self.batch.num_scenes, self.width
        if scenes * width**3 <= _DENSE_WORK * len(belief) or not len(belief):
            matrix = belief.new_zeros(scenes, width, width).put_(self.cell, belief.expand(2, -1))
            return torch.bmm(matrix, matrix).take(self.cell[0])
        first, second = self.pairs.cpu().numpy()
        half = csr_array((belief.cpu().numpy(), (first, second)), shape=(len(self.batch),) * 2)
        sparse = half + half.T
        return belief.new_tensor((sparse @ sparse)[first, second])


def _others(values: Tensor, segment: Tensor, size: int) -> Tensor:
    """For values [K, ...], each one's sum over the other members of its segment."""
    flat = values.flatten(1)
    sums = flat.new_zeros(len(flat), size).index_add_(1, segment, flat)
    return sums.index_select(1, segment).view_as(values) - values
