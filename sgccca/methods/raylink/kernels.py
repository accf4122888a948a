"""Small tensor operations, in the forms that torch runs fastest."""

from torch import Tensor


def gather(values: Tensor, index: Tensor) -> Tensor:
    """`values[..., index]`"""
    picked = values.index_select(-1, index.flatten())
    return picked if index.dim() == 1 else picked.view(*values.shape[:-1], *index.shape)


def others(values: Tensor, segment: Tensor, size: int) -> Tensor:
    """For values [K, ...], each one's sum over the other members of its segment."""
    flat = values.flatten(1)
    sums = flat.new_zeros(flat.shape[0], size).index_add_(1, segment, flat)
    return sums.index_select(1, segment).sub_(flat).view_as(values)


def squash(values: Tensor) -> Tensor:
    """x near zero and its signed root far from it, in place."""
    return values.mul_(values.abs().add_(1).rsqrt_())
