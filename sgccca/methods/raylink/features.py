"""What two viewing rays say about a pair of boxes."""

import torch
from torch import Tensor

from sgccca.methods.raylink.kernels import gains, squash
from sgccca.methods.raylink.rays import BOX_FEATURES, Rays
from sgccca.utils.segments import gather

END_FEATURES = 22 + BOX_FEATURES

# Each measure enters the network as squash(gain × measure + bias), about -1 to 1 where it matters.
GAINS: list[tuple[float, float]] = [
    *[(1.5, -1.5), (2, 0), (2, -2), (0.3, -0.5)],  # distance, lag behind the best, usual, count
    *[(1, 0), (4, -1), (1, 0), (4, -1), (4, 0)],  # along and across: unshifted, as is, outward
    *[(1, 0), (2, -1)],  # cosine and sine
    *[(1, 0)] * 2,  # slide, in spreads
    *[(8, -1)] * 2,  # miss
    *[(5, -8.5)] * 2,  # head
    (10, 0),  # one head above the other
    *[(5, 0)] * 2,  # foot
    *[(6, -3.6)] * 2,  # width
]
_scaled = gains(GAINS, dims=3)


def describe_ends(rays: Rays, pairs: Tensor, standing: Tensor) -> Tensor:
    """[END_FEATURES, 2, E] each pair as each of its two boxes sees it."""
    line = gather(rays.line, pairs)
    _, _, ray_x, ray_y, spread = line.unbind()
    reach, camera_height, head_slope, foot_slope, width, side = gather(rays.body, pairs).unbind()
    distance, _, _, usual, count, _, _ = standing[:, None].expand(-1, 2, -1).unbind()

    # Three vectors in the frame of the box's own ray: the step to the other box, that step less
    # the two cameras' common shift, and the other's ray.
    far, offset = line[:4].flip(1), standing[5:]
    vectors = [far[:2] - line[:2], torch.stack([offset, -offset], 1), far[2:]]
    east, north = torch.stack(vectors, 1).unbind()
    along, unshifted, cosine = (east * ray_x).addcmul_(north, ray_y).unbind()
    sideways = (north * ray_x).addcmul_(east, ray_y, value=-1)
    across, _, sine = sideways.unbind()

    # Slide both people along their rays until they meet: once trusting the feet, and once
    # asking instead that the heads be level, which is the head rays' closest approach.
    head = torch.addcmul(camera_height, head_slope, reach)
    stiffness = torch.stack([0.04 / spread.square(), 0.002 / spread]).add_(1.0001)
    slope = torch.stack([torch.zeros_like(spread), head_slope.clamp(-3, 3)])
    own = torch.addcmul(stiffness, slope, slope)
    shared = torch.addcmul(cosine, slope, slope.flip(1))
    pull = torch.addcmul(along, slope, head.flip(0) - head)
    other = own.flip(1)
    determinant = (own * other).addcmul_(shared, shared, value=-1)
    slide = (other * pull).addcmul_(shared, pull.flip(1)).div_(determinant)

    met = (reach + slide).clamp_(min=0.2)  # [feet or heads, 2, E] range
    head = torch.addcmul(camera_height, head_slope, met)
    miss = torch.addcmul(across, slide.flip(1), sine).abs_()
    foot = torch.addcmul(camera_height, foot_slope, met)
    gap, unshifted_gap, steepness = sideways.abs().unbind()
    measures = [distance, distance - standing[1:3], usual, count, unshifted, unshifted_gap]
    measures += [along, gap, across * side, cosine, steepness]
    rise = head[:1] - head[:1].flip(1)
    blocks = [slide / spread, miss, head, rise, foot, width * met, gather(rays.features, pairs)]
    rows = torch.cat([*(measure[None] for measure in measures), *blocks])
    squash(_scaled(rows[: len(GAINS)]))
    return rows
