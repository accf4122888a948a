"""Small tensor operations, in the forms that torch runs fastest."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from sgccca.utils.segments import gather
from sgccca.utils.workers import Result, Task, in_parallel

CHUNK = 12_288  # pairs; with fewer, threads spend their time waiting for the interpreter


def totals(values: Tensor, segment: Tensor, size: int) -> Tensor:
    """[K, size] each segment's sum of values [K, ...]."""
    flat = values.flatten(1)
    return flat.new_zeros(flat.shape[0], size).index_add_(1, segment.flatten(), flat)


def others(values: Tensor, segment: Tensor, size: int) -> Tensor:
    """For values [K, ...], each one's sum over the other members of its segment."""
    return gather(totals(values, segment, size), segment).sub_(values)


def squash(values: Tensor) -> Tensor:
    """x near zero and its signed root far from it, in place."""
    return values.mul_(values.abs().add_(1).rsqrt_())


def chunks(pairs: Tensor, size: int = CHUNK) -> list[slice]:
    """Runs of `pairs` [2, E] that stay in the processor's cache. A GPU prefers few and large."""
    size *= 1 if pairs.is_cpu else 256
    return [slice(first, first + size) for first in range(0, max(pairs.shape[1], 1), size)]


def each(work: Callable[[Task], Result], tasks: Sequence[Task], shared: bool) -> list[Result]:
    """`map`. If `shared`, torch's threads take a task each, which pays only in crowds."""
    if not shared or torch.is_grad_enabled() or torch.get_num_threads() == 1:
        return [work(task) for task in tasks]
    mode = torch.inference_mode if torch.is_inference_mode_enabled() else torch.no_grad
    return list(in_parallel(mode()(work), tasks))


def gains(table: list[tuple[float, float]], dims: int) -> Callable[[Tensor], Tensor]:
    """The function that replaces row k of [K, ...] with `gain × row + bias` of `table[k]`."""
    gain, bias = torch.tensor(table).T.reshape(2, -1, *[1] * (dims - 1))
    return lambda rows: torch.addcmul(bias.to(rows.device), gain.to(rows.device), rows, out=rows)
