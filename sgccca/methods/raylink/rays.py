"""Each box as a ray on the ground, and how far along it the person may stand.

Lengths are in each scene's own metres, in which its people are 1.7 tall, and from a camera of
that scene. So neither the rig's unit nor its origin can matter.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from sgccca.core.batch import Batch, Packed
from sgccca.core.scale import PERSON_HEIGHT
from sgccca.methods.raylink.sight import lines_of_sight
from sgccca.utils.segments import segment_sum

STOUTEST = 0.42  # width over height of a box that shows a whole person
TALLEST = 4.0  # metres; nobody stands so far away that their box is taller

# The network sees gain × log(size) + bias of: range, camera height, the box's height and width in
# metres, spread, the box's share of the picture, and the foot point's range over the person's.
GAIN = torch.tensor([1.0, 1, 3, 3, 1, 1, 3])[:, None]
BIAS = torch.tensor([-2, -1, -1.4, 1.4, 0.5, 1.4, 0])[:, None]
BOX_FEATURES = len(GAIN) + 4


@dataclass(frozen=True, eq=False)
class Rays(Packed):
    """One entry, or one column, per box."""

    usable: Tensor  # it has a height, and a ground point or a camera with trusted head rays
    line: Tensor  # [5, N] the person's likely x and y, the ray's x and y, the spread along it
    body: Tensor  # [6, N] range, camera height, head and foot slope, width, side that is cut
    features: Tensor  # [BOX_FEATURES, N]
    first: Tensor  # the first box of its scene
    origin: Tensor  # [N, 2] float64: the scene's zero, in the rig's metres
    unit: Tensor  # the scene's metre, in the rig's
    information: Tensor  # [6, N] inverse covariance (xx, yy, xy), that times (x, y), and 1


def cast_rays(batch: Batch) -> Rays:
    sight = lines_of_sight(batch)
    head_slope, foot_slope = sight.head_slope, sight.foot_slope
    cut_left, cut_top, cut_right, cut_bottom = (1.2 - sight.margin.abs()).clamp_(0, 1).unbind(1)

    # A squat box probably ends above the feet, which puts its person nearer than its foot point.
    upright = sight.height * (1 + foot_slope * head_slope).clamp_(1, 3).sqrt_()  # unforeshortened
    squatness = (1 - STOUTEST / (sight.slim_width / upright)).clamp_(0, 0.7)
    missing = squatness * (1 - cut_top) + 0.12 * cut_bottom
    shown = 1 - missing
    reach = shown * sight.camera_height / (missing * head_slope - foot_slope).clamp_(min=1e-6)
    unit = _scene_unit(
        batch,
        stature=torch.minimum(upright * reach / shown, 3 * sight.camera_height),
        trust=shown.square() * (1 - 0.8 * cut_bottom) * (1 - 0.7 * cut_top) * sight.calibrated,
    )
    camera_height = sight.camera_height / unit
    foot_range = torch.minimum(camera_height / (-foot_slope).clamp_(min=1e-6), TALLEST / upright)
    reach = torch.minimum(reach / unit, foot_range)
    spread = 0.15 + reach * (0.08 / camera_height + 0.1 * cut_bottom) + 0.7 * (foot_range - reach)

    first = torch.searchsorted(batch.scene, batch.scene)
    origin, direction = sight.centre.index_select(0, first), sight.direction
    point = (sight.centre - origin).to(direction.dtype) / unit + reach * direction
    line = torch.stack([point.real, point.imag, direction.real, direction.imag, spread])

    side = cut_left - cut_right
    sizes = [reach, camera_height, sight.height * reach, sight.width * reach, spread, sight.share]
    logs = torch.stack([*sizes, foot_range / reach]).log_()
    flags = torch.stack([sight.margin[:, 1], sight.margin[:, 3], side.abs(), sight.exact])
    body = [reach, camera_height, head_slope, foot_slope, sight.width, side * sight.handedness]
    return Rays(
        usable=((foot_slope < -1e-6) | (sight.exact > 0)) & (batch.box[:, 3] > batch.box[:, 1]),
        line=line,
        body=torch.stack(body),
        features=torch.cat([logs * GAIN.to(logs) + BIAS.to(logs), flags.clamp_(-1.5, 1.5)]),
        first=first,
        origin=torch.view_as_real(origin),
        unit=unit,
        information=information(line, 0.12 + 0.1 * side.abs()),
    )


def information(line: Tensor, across: Tensor) -> Tensor:
    """`Rays.information` of a Gaussian with the line's spread along it, and that `across` it."""
    x, y, ray_x, ray_y, spread = line.unbind()
    across = across.pow(-2)
    excess = spread.clamp(max=5).pow(-2) - across
    xx, yy = across + excess * (ray_x * ray_x), across + excess * (ray_y * ray_y)
    xy = excess * ray_x * ray_y
    return torch.stack([xx, yy, xy, xx * x + xy * y, xy * x + yy * y, torch.ones_like(x)])


def locate(information: Tensor) -> Tensor:
    """[2, ...] the least-squares point of boxes whose `Rays.information` was summed."""
    xx, yy, xy, x, y, _ = information.unbind()
    determinant = (xx * yy).addcmul_(xy, xy, value=-1).clamp_(min=1e-6)
    east, north = (yy * x).addcmul_(xy, y, value=-1), (xx * y).addcmul_(xy, x, value=-1)
    return torch.stack([east, north]).div_(determinant)


def _scene_unit(batch: Batch, stature: Tensor, trust: Tensor) -> Tensor:
    """[N] a robust mean of the scene's statures, over that of a usual person."""
    value = stature.log_()

    def mean(weight: Tensor) -> Tensor:
        sums = segment_sum(torch.stack([weight * value, weight], 1), batch.scene, batch.num_scenes)
        return torch.div(*sums.unbind(1)).index_select(0, batch.scene)

    return mean(trust / (0.1 + (value - mean(trust)).square_())).exp_() / PERSON_HEIGHT
