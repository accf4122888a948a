"""Where people stand: each box's evidence as Gaussian information, which adds up over a group."""

import torch
from torch import Tensor

from sgccca.methods.raylink.rays import Rays
from sgccca.methods.raylink.tensors import Values, formula, totals
from sgccca.utils.segments import gather


def ray_information(rays: Rays) -> Tensor:
    """[N, 5] float64: each box's own evidence of where its person stands.

    A box is a Gaussian on the ground, long along its ray, with mean m and inverse covariance P in
    the rig's metres. Its row is (Pxx, Pyy, Pxy, (Pm)x, (Pm)y), or zeros without a usable ray.
    """
    rows = in_rig_metres(rays.information.double(), rays.origin, rays.unit.double())
    return torch.stack(rows, 1).where(rays.usable[:, None], 0)


def group_positions(information: Tensor, cluster: Tensor) -> tuple[Tensor, Tensor]:
    """The position [N, 2] and covariance [N, 2, 2] of each box's group; NaN without evidence."""
    groups = gather(totals(information.T, cluster, len(cluster)), cluster)
    moments = torch.stack(mean_and_covariance(*groups), 1)
    return moments[:, :2], moments[:, 2:].unflatten(1, (2, 2))


@formula
def in_rig_metres(information: Values, origin: Values, unit: Tensor) -> tuple[Tensor, ...]:
    (xx, yy, xy, x, y, _), (east, north), area = information, origin, unit * unit
    xx, yy, xy = xx / area, yy / area, xy / area
    return xx, yy, xy, x / unit + xx * east + xy * north, y / unit + xy * east + yy * north


@formula
def mean_and_covariance(xx: Tensor, yy: Tensor, xy: Tensor, x: Tensor, y: Tensor) -> tuple:
    """(x, y, Cxx, Cxy, Cyx, Cyy) of summed information, as numbers, arrays or tensors."""
    determinant = xx * yy - xy * xy
    xx, yy, xy = yy / determinant, xx / determinant, -xy / determinant
    return xx * x + xy * y, xy * x + yy * y, xx, xy, xy, yy
