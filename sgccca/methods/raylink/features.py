"""What two viewing rays say about a pair of boxes."""

import torch
from torch import Tensor

from sgccca.methods.raylink.kernels import gather, squash
from sgccca.methods.raylink.rays import BOX_FEATURES, Rays

END_FEATURES = 22 + BOX_FEATURES

# Each measure enters the network as squash(gain × measure + bias), about -1 to 1 where it matters.
_GAIN, _BIAS = torch.tensor(
    [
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
).T[..., None, None]


def describe_ends(rays: Rays, pairs: Tensor, standing: Tensor) -> Tensor:
    """[END_FEATURES, 2, E] each pair as each of its two boxes sees it."""
    ends = gather(rays.profile, pairs)
    ray_x, ray_y, spread, reach, camera_height, head_slope, foot_slope, width, side = ends[2:11]
    distance, _, _, usual, count, _, _ = standing[:, None].expand(-1, 2, -1)

    # Three vectors in the frame of the box's own ray: the step to the other box, that step less
    # the two cameras' common shift, and the other's ray.
    far = ends[:4].flip(1)
    offset = standing[5:]
    east, north = torch.stack([far[:2] - ends[:2], torch.stack([offset, -offset], 1), far[2:]], 1)
    along, unshifted, cosine = (east * ray_x).addcmul_(north, ray_y)
    sideways = (north * ray_x).addcmul_(east, ray_y, value=-1)
    across, _, sine = sideways

    # Slide both people along their rays until they meet: once trusting the feet, and once
    # asking instead that the heads be level, which is the head rays' closest approach.
    head = torch.addcmul(camera_height, head_slope, reach)
    stiffness, slope = ends[11:15].view(2, 2, 2, -1)
    own = torch.addcmul(stiffness, slope, slope)
    shared = torch.addcmul(cosine, slope, slope.flip(1))
    pull = torch.addcmul(along, slope, head.flip(0) - head)
    other = own.flip(1)
    determinant = (own * other).addcmul_(shared, shared, value=-1)
    slide = (other * pull).addcmul_(shared, pull.flip(1)).div_(determinant)

    met = (reach + slide).clamp_(min=0.2)  # [feet or heads, 2, E] range
    head = torch.addcmul(camera_height, head_slope, met)
    gap, unshifted_gap, steepness = sideways.abs()
    measures = [distance, distance - standing[1:3], usual, count, unshifted, unshifted_gap]
    measures += [along, gap, across * side, cosine, steepness]
    measures += [*slide / spread, *torch.addcmul(across, slide.flip(1), sine).abs_(), *head]
    measures += [head[0] - head[0].flip(0), *torch.addcmul(camera_height, foot_slope, met)]
    measures += [*width * met]
    scaled = torch.addcmul(_BIAS.to(ends.device), _GAIN.to(ends.device), torch.stack(measures))
    return torch.cat([squash(scaled), ends[15:]])
