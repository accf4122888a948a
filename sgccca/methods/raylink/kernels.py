"""Small tensor operations, in the forms that torch runs fastest."""

from collections.abc import Callable

import torch
from torch import Tensor


def gather(values: Tensor, index: Tensor) -> Tensor:
    """`values[..., index]`"""
    if index.dim() == 1:
        return values.index_select(-1, index)
    return values.index_select(-1, index.flatten()).view(*values.shape[:-1], *index.shape)


def others(values: Tensor, segment: Tensor, size: int) -> Tensor:
    """For values [K, ...], each one's sum over the other members of its segment."""
    flat = values.flatten(1)
    sums = flat.new_zeros(flat.shape[0], size).index_add_(1, segment, flat)
    return sums.index_select(1, segment).sub_(flat).view_as(values)


def squash(values: Tensor) -> Tensor:
    """x near zero and its signed root far from it, in place."""
    return values.mul_(values.abs().add_(1).rsqrt_())


def in_chunks(
    work: Callable[..., Tensor], *inputs: tuple[Tensor, int], size: int = 2048, dim: int = 0
) -> Tensor:
    """`work` on (tensor, dimension of its pairs) inputs, few enough at a time to stay in cache.

    The result has the pairs along `dim`.
    """
    tensor, along = inputs[0]
    if tensor.shape[along] <= size:
        return work(*(tensor for tensor, _ in inputs))
    parts = zip(*(tensor.split(size, along) for tensor, along in inputs), strict=True)
    if torch.is_grad_enabled():
        return torch.cat([work(*part) for part in parts], dim)

    # Each result goes straight to its place, so that the next one reuses its memory.
    first = work(*next(parts))
    whole = first.new_empty(*first.shape[:dim], tensor.shape[along], *first.shape[dim + 1 :])
    places = iter(whole.split(size, dim))
    next(places).copy_(first)
    for place, part in zip(places, parts, strict=True):
        place.copy_(work(*part))
    return whole


def gains(table: list[tuple[float, float]], dims: int) -> Callable[[Tensor], Tensor]:
    """The function that turns row k of [K, ...] into `gain × row + bias` of `table[k]`."""
    gain, bias = torch.tensor(table).T.reshape(2, -1, *[1] * (dims - 1))
    return lambda rows: torch.addcmul(bias.to(rows.device), gain.to(rows.device), rows)
