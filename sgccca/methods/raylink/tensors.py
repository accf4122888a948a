"""The mark of a formula that Numba runs too, and small operations in torch's fastest forms."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from sgccca.utils.segments import gather
from sgccca.utils.workers import Result, Task, in_parallel

CHUNK = 12_288  # pairs; with fewer, threads spend their time waiting for the interpreter

Function = Callable[..., Any]
Values = Sequence[Tensor] | Tensor  # anything that a formula can unpack
FORMULAS: list[Function] = []


def formula(function: Function) -> Function:
    """Marks elementwise code, which torch runs on tensors and `compiled` on single numbers.

    It may use operators, tuples, other formulas, and the functions in `compiled.ON_NUMBERS`.
    """
    FORMULAS.append(function)
    return function


def totals(values: Tensor, segment: Tensor, size: int) -> Tensor:
    """[K, size] each segment's sum of values [K, ...]."""
    flat = values.flatten(1)
    return flat.new_zeros(flat.shape[0], size).index_add_(1, segment.flatten(), flat)


def others(values: Tensor, segment: Tensor, size: int) -> Tensor:
    """For values [K, ...], each one's sum over the other members of its segment."""
    return gather(totals(values, segment, size), segment).sub_(values)


def rescale(rows: Tensor, gains: Tensor) -> Tensor:
    """Each row of [K, ...] times its gain plus its bias, from `gains` [K, 2], in place."""
    gain, bias = gains.to(rows.device).view(-1, 2, *[1] * (rows.dim() - 1)).unbind(1)
    return torch.addcmul(bias, gain, rows, out=rows)


def squash(values: Tensor) -> Tensor:
    """x / √(|x| + 1), in place: x near zero, and its signed root far from it."""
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
