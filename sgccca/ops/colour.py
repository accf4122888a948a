"""The colours that a person wears, from head to foot, as a vector."""

import torch
from torch import Tensor

STRIPES = 8
_MARGIN = 0.2  # of a box's width on either side, which is mostly background
_LIGHTNESSES = (10.0, 35.0, 60.0, 85.0)  # the middles of the bins of L
_CHROMAS = (-10.0, 0.0, 10.0)  # and of a and b; the median tells vivid colours apart
_MEDIAN_UNIT = (75.0, 15.0, 15.0)  # of L, a and b: light changes L the most
# From linear sRGB to CIE XYZ, each over that of the white point D65.
_TO_XYZ = ((0.43395, 0.37622, 0.18983), (0.21267, 0.71516, 0.07217), (0.01776, 0.10948, 0.87276))


def stripe_colours(rgb: Tensor) -> Tensor:
    """[N, 128] from crops [N, 3, H, W] of 0 to 1, where H is at least `STRIPES`.

    Each horizontal stripe of a crop's middle gives its median Lab colour, and the square roots of
    histograms of L and of ab. A pixel is shared between its nearest bins, so that a slight change
    of light is a slight change of the vector.
    """
    height, width = rgb.shape[2:]
    margin, rows = round(_MARGIN * width), height // STRIPES
    evenly = torch.linspace(0, height - 1, STRIPES * rows, device=rgb.device).round().long()
    middle = rgb[..., margin : width - margin].index_select(2, evenly)
    lab = to_lab(middle).unflatten(2, (STRIPES, rows)).flatten(3)  # [N, 3, stripes, pixels]
    lightness, a, b = map(_in_bins, lab.unbind(1), (_LIGHTNESSES, _CHROMAS, _CHROMAS))
    histograms = torch.cat([lightness.sum(3), (a @ b.mT).flatten(2)], 2) / lab.shape[3]
    median = lab.median(3).values.mT - lab.new_tensor([50.0, 0.0, 0.0])
    return torch.cat([median / lab.new_tensor(_MEDIAN_UNIT), histograms.sqrt()], 2).flatten(1)


def to_lab(rgb: Tensor) -> Tensor:
    """CIE L*a*b* of sRGB pictures [N, 3, H, W] from 0 to 1."""
    linear = torch.where(rgb > 0.04045, ((rgb + 0.055) / 1.055) ** 2.4, rgb / 12.92)
    xyz = torch.einsum("ck,nkhw->nchw", rgb.new_tensor(_TO_XYZ), linear)
    x, y, z = torch.where(xyz > 0.008856, xyz ** (1 / 3), 7.787 * xyz + 4 / 29).unbind(1)
    return torch.stack([116 * y - 16, 500 * (x - y), 200 * (y - z)], 1)


def _in_bins(values: Tensor, middles: tuple[float, ...]) -> Tensor:
    """[..., bins, pixels] each value's shares, which add up to 1."""
    distance = (
        values.clamp(middles[0], middles[-1])[..., None, :] - values.new_tensor(middles)[:, None]
    )
    return (1 - distance.abs_() / (middles[1] - middles[0])).clamp_(min=0)
