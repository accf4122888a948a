"""Operations on runs of rows packed end to end, such as the boxes of many scenes."""

import torch
from torch import Tensor


def gather(values: Tensor, index: Tensor) -> Tensor:
    """`values[..., index]`, in the form that torch runs fastest."""
    if index.dim() == 1:
        return values.index_select(-1, index)
    return values.index_select(-1, index.flatten()).view(*values.shape[:-1], *index.shape)


def starts(counts: Tensor) -> Tensor:
    """Where each run begins, given the runs' lengths."""
    return counts.cumsum(0) - counts


def ranges(first: Tensor, counts: Tensor) -> tuple[Tensor, Tensor]:
    """Expand `range(first[k], first[k] + counts[k])` for every k into (k, value)."""
    owner = torch.repeat_interleave(counts)
    value = torch.arange(len(owner), device=counts.device) + gather(first - starts(counts), owner)
    return owner, value


def run_index(*keys: Tensor) -> Tensor:
    """Number the runs of consecutive rows that agree in every key, from 0."""
    changed = torch.zeros(len(keys[0]), dtype=torch.bool, device=keys[0].device)
    for key in keys:
        changed[1:] |= key[1:] != key[:-1]
    return changed.cumsum(0)


def segment_sum(values: Tensor, segment: Tensor, size: int) -> Tensor:
    return values.new_zeros(size, *values.shape[1:]).index_add_(0, segment, values)


def segment_mean(values: Tensor, segment: Tensor, size: int) -> Tensor:
    """The mean of each segment's rows; 0 where it has none."""
    counts = segment_sum(torch.ones_like(segment), segment, size).clamp(min=1)
    return segment_sum(values, segment, size) / counts.view(-1, *[1] * (values.dim() - 1))


def segment_max(values: Tensor, segment: Tensor, size: int) -> Tensor:
    """The largest of each segment's values; 0 where it has none."""
    return values.new_zeros(size).scatter_reduce(0, segment, values, "amax", include_self=False)


def segment_argmax(values: Tensor, segment: Tensor, size: int) -> Tensor:
    """The row of each segment's largest value, the first on ties; -1 where it has none."""
    beyond = len(values)
    lowest = -torch.inf if values.is_floating_point() else torch.iinfo(values.dtype).min
    best = values.new_full((size,), lowest).scatter_reduce_(0, segment, values.detach(), "amax")
    row = (values == gather(best, segment)).nonzero().squeeze(1)
    first = segment.new_full((size,), beyond).scatter_reduce_(0, gather(segment, row), row, "amin")
    return torch.where(first < beyond, first, -1)


def segment_softmax(values: Tensor, segment: Tensor, size: int) -> Tensor:
    weight = (values - segment_max(values.detach(), segment, size)[segment]).exp()
    return weight / segment_sum(weight, segment, size)[segment]
