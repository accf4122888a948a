"""SGC-CCA's default graph and network as loops for the CPU, with gradients written out.

A training step is so small that torch spends most of it between operations. These give what
`affinity_graph` and `LinkNetwork` give, which stay the definition and serve every other case.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from sgccca.core.batch import Batch
from sgccca.utils.jit import kernel

# On AMD's processors torch's BLAS leaves AVX-512 unused, and oneDNN is twice as fast.
_ONEDNN = torch.backends.mkldnn.is_available() and "512" in torch.backends.cpu.get_cpu_capability()
_ONEDNN_FROM = 8_000_000  # multiplications; fewer do not repay the call


def applies(values: Tensor) -> bool:
    """Whether they are float32 numbers in the host's memory, and no compiler is tracing them."""
    traced = torch.compiler.is_compiling() or type(values) is not Tensor
    return not traced and values.is_cpu and values.dtype == torch.float32


def nearest(nodes: Batch) -> tuple[Tensor, Tensor]:
    """Eq. 2: the edges [2, E] and their cosines [E]."""
    assert nodes.embedding is not None
    assert nodes.ground is not None
    slots = nodes.num_slots
    pick, cosine = _nearest(*_arrays(nodes.embedding, nodes.ground, nodes.scene, nodes.view), slots)
    listed = np.flatnonzero(pick >= 0)
    return _tensors(np.stack([pick[listed], listed // max(slots, 1)]), cosine[listed])


class Convolution(torch.autograd.Function):
    """Eq. 3 with its ReLU and dropout. `offset` is given in the first step, as in `project`."""

    @staticmethod
    def forward(
        context: Any,
        rows: Tensor,
        offset: Tensor | None,
        edges: Tensor,
        weight: Tensor,
        dropout: float,
        matrix: Tensor,
        bias: Tensor,
    ) -> Tensor:
        # [outputs, own or sent, inputs] -> [own outputs and then sent ones, inputs]
        halves = matrix.detach().numpy().reshape(len(bias), 2, -1).swapaxes(0, 1)
        if offset is not None:
            of_peak, of_mean = halves[..., : rows.shape[1]], halves[..., rows.shape[1] :]
            halves = of_peak + of_mean
        stacked = torch.from_numpy(halves.reshape(2 * len(bias), -1))
        projected = _product(rows, stacked)
        if offset is not None and len(offset):
            of_offset = torch.from_numpy(of_mean.reshape(stacked.shape))
            projected[-len(offset) :].add_(_product(offset, of_offset))
        seed = int(torch.randint(2**32, (), device="cpu")) if dropout else 0
        graph = _arrays(edges, weight)
        hidden = torch.from_numpy(_gather(*_arrays(projected, bias), *graph, dropout, seed))
        context.save_for_backward(rows, hidden)
        context.given = offset, stacked, graph, dropout
        return hidden

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (rows, hidden), (offset, stacked, graph, dropout) = context.saved_tensors, context.given
        projected, bias = _tensors(*_scatter(*_arrays(gradient, hidden), *graph, dropout))
        parts = [_product(projected.T, rows.T)]
        if offset is not None:
            parts.append(parts[0].addmm(projected[len(rows) - len(offset) :].T, offset))
        halves = [part.numpy().reshape(2, len(bias), -1) for part in parts]
        matrix = np.concatenate([part[half] for half in (0, 1) for part in halves], 1)
        of_rows = _product(projected, stacked.T) if context.needs_input_grad[0] else None
        return of_rows, None, None, None, None, torch.from_numpy(matrix), bias


class Classifier(torch.autograd.Function):
    """Eq. 4 with the projected head. `weights` are those of its layers, in their order.

    Nodes run along the last axis here, since eight channels are too few for vector instructions.
    """

    @staticmethod
    def forward(
        context: Any, hidden: Tensor, ground: Tensor, edges: Tensor, *weights: Tensor
    ) -> Tensor:
        source, source_bias, target, target_bias, *mlp = _arrays(*weights)
        narrowing, bias = np.concatenate([source, target]), np.append(source_bias, target_bias)
        narrowed = (torch.from_numpy(narrowing) @ hidden.T).numpy() + bias[:, None]
        ground_xy, pairs = _arrays(ground.T, edges)
        ends = np.concatenate(
            [narrowed[: len(source)], ground_xy, narrowed[len(source) :], ground_xy]
        )
        logit, inner = _classify(ends, pairs, *mlp)
        context.save_for_backward(hidden)
        context.given = narrowing, (ends, pairs, inner, mlp[0], mlp[1], mlp[3], mlp[4])
        return torch.from_numpy(logit)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (hidden,), (narrowing, given) = context.saved_tensors, context.given
        ends, *mlp = _classify_backward(*_arrays(gradient), *given)
        narrowed = ends.reshape(2, -1, len(hidden))[:, :-2].reshape(len(narrowing), -1)
        of_narrowed, narrowing = _tensors(narrowed, narrowing)
        matrix = (of_narrowed @ hidden).numpy().reshape(2, -1, hidden.shape[1])
        bias = narrowed.sum(1).reshape(2, -1)
        weights = _tensors(matrix[0], bias[0], matrix[1], bias[1], *mlp)
        return of_narrowed.T @ narrowing, None, None, *weights


def _product(rows: Tensor, matrix: Tensor) -> Tensor:
    """rows × matrixᵀ"""
    if _ONEDNN and rows.numel() * len(matrix) >= _ONEDNN_FROM:
        return torch.ops.mkldnn._linear_pointwise(rows, matrix, None, "none", [], "")
    return rows @ matrix.T


def _arrays(*tensors: Tensor) -> list[np.ndarray]:
    return [np.ascontiguousarray(tensor.detach().numpy()) for tensor in tensors]


def _tensors(*arrays: np.ndarray) -> Any:
    return tuple(map(torch.from_numpy, arrays))


def _loops(function: Any) -> Any:
    return kernel(function, any_order=True)


@_loops
def _nearest(
    features: np.ndarray, ground: np.ndarray, scene: np.ndarray, view: np.ndarray, slots: int
) -> tuple[np.ndarray, np.ndarray]:
    """[N × slots] each box's pick in each view of its scene, or -1; and their cosine."""
    pick = np.full(len(scene) * slots, -1)
    least, cosine = np.full(len(pick), np.inf, np.float32), np.zeros(len(pick), np.float32)
    first = 0
    for i in range(len(scene)):
        if scene[i] != scene[first]:
            first = i
        for j in range(first, i):
            if view[j] == view[i]:
                break
            product = np.float32(0)
            for k in range(features.shape[1]):
                product += features[i, k] * features[j, k]
            x, y = ground[i, 0] - ground[j, 0], ground[i, 1] - ground[j, 1]
            cost = (np.float32(1) - product) * np.sqrt(x * x + y * y)  # NaN is never the least
            for picker, other in ((i, j), (j, i)):
                choice = picker * slots + view[other] - view[first]
                if cost < least[choice]:
                    pick[choice], least[choice], cosine[choice] = other, cost, product
    return pick, cosine


@_loops
def _gather(
    projected: np.ndarray,
    bias: np.ndarray,
    edges: np.ndarray,
    weight: np.ndarray,
    dropout: float,
    seed: int,
) -> np.ndarray:
    """[N, W] from [N, 2W], which is each node's own term and then what it sends."""
    width = len(bias)
    hidden = np.empty((len(projected), width), np.float32)
    for node in range(len(hidden)):
        for k in range(width):
            hidden[node, k] = projected[node, k] + bias[k]
    for edge in range(len(weight)):
        sent, total, share = projected[edges[0, edge], width:], hidden[edges[1, edge]], weight[edge]
        for k in range(width):
            total[k] += share * sent[k]
    units, u32 = hidden.ravel(), np.uint32
    limit, gain = u32(dropout * (2**32 - 1)), np.float32(1 / max(1 - dropout, 1e-9))
    for k in range(len(units)):
        draw = u32(u32(k) * u32(0x9E3779B9) + u32(seed))  # then MurmurHash3's finaliser
        draw = u32(u32(draw ^ draw >> u32(16)) * u32(0x85EBCA6B))
        draw = u32(u32(draw ^ draw >> u32(13)) * u32(0xC2B2AE35))
        units[k] *= gain if (units[k] > 0) & (draw >= limit) else np.float32(0)
    return hidden


@_loops
def _scatter(
    gradient: np.ndarray, hidden: np.ndarray, edges: np.ndarray, weight: np.ndarray, dropout: float
) -> tuple[np.ndarray, np.ndarray]:
    """The gradients of `_gather`'s first two arguments."""
    width, gain = hidden.shape[1], np.float32(1 / max(1 - dropout, 1e-9))
    projected, bias = np.zeros((len(hidden), 2 * width), np.float32), np.zeros(width, np.float32)
    for node in range(len(hidden)):
        for k in range(width):
            own = gradient[node, k] * (gain if hidden[node, k] > 0 else np.float32(0))
            projected[node, k] = own
            bias[k] += own
    for edge in range(len(weight)):
        sent, own, share = (
            projected[edges[0, edge], width:],
            projected[edges[1, edge]],
            weight[edge],
        )
        for k in range(width):
            sent[k] += share * own[k]
    return projected, bias


@_loops
def _classify(
    ends: np.ndarray,
    edges: np.ndarray,
    end_slope: np.ndarray,
    matrix: np.ndarray,
    bias: np.ndarray,
    slope: np.ndarray,
    last: np.ndarray,
    last_bias: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """[E] logits, and [8, E] the hidden layer before its PReLU, from the nodes' `ends` [16, N]."""
    (width, inputs), nodes, count = matrix.shape, ends.shape[1], edges.shape[1]
    logit, inner = np.full(count, last_bias[0]), np.empty((width, count), np.float32)
    for unit in range(width):
        parts = np.zeros((2, nodes), np.float32)  # each node's term as a source, and as a target
        for k in range(inputs):
            end, part, leak, factor = ends[k], parts[2 * k // inputs], end_slope[k], matrix[unit, k]
            for node in range(nodes):
                part[node] += factor * _prelu(end[node], leak)
        for edge in range(count):
            inner[unit, edge] = parts[0, edges[0, edge]] + parts[1, edges[1, edge]] + bias[unit]
        leak, factor = slope[unit], last[0, unit]
        for edge in range(count):
            logit[edge] += factor * _prelu(inner[unit, edge], leak)
    return logit, inner


@_loops
def _classify_backward(
    gradient: np.ndarray,
    ends: np.ndarray,
    edges: np.ndarray,
    inner: np.ndarray,
    end_slope: np.ndarray,
    matrix: np.ndarray,
    slope: np.ndarray,
    last: np.ndarray,
) -> tuple[np.ndarray, ...]:
    """The gradients, named d_, of `ends` and of the weights that `_classify` takes."""
    (width, inputs), nodes, zero = matrix.shape, ends.shape[1], np.float32(0)
    d_parts, d_inner = np.zeros((width, 2, nodes), np.float32), np.empty_like(gradient)
    d_bias, d_slope, d_last = np.empty_like(slope), np.empty_like(slope), np.empty_like(last)
    for unit in range(width):
        d_last[0, unit] = _weighted_prelu(gradient, inner[unit], slope[unit])
        for edge in range(len(gradient)):
            d_inner[edge] = gradient[edge] * last[0, unit]
        d_slope[unit] = _prelu_backward(d_inner, inner[unit], slope[unit])
        total = zero
        for edge in range(len(gradient)):
            d_parts[unit, 0, edges[0, edge]] += d_inner[edge]
            d_parts[unit, 1, edges[1, edge]] += d_inner[edge]
            total += d_inner[edge]
        d_bias[unit] = total

    d_ends, d_end_slope, d_matrix = (
        np.zeros_like(ends),
        np.empty_like(end_slope),
        np.empty_like(matrix),
    )
    for k in range(inputs):
        for unit in range(width):
            d_part, d_end, factor = d_parts[unit, 2 * k // inputs], d_ends[k], matrix[unit, k]
            d_matrix[unit, k] = _weighted_prelu(d_part, ends[k], end_slope[k])
            for node in range(nodes):
                d_end[node] += factor * d_part[node]
        d_end_slope[k] = _prelu_backward(d_ends[k], ends[k], end_slope[k])
    return d_ends, d_end_slope, d_matrix, d_bias, d_slope, d_last, np.full(1, gradient.sum())


@_loops
def _prelu(value: float, slope: float) -> float:
    return value if value > 0 else slope * value


@_loops
def _weighted_prelu(weights: np.ndarray, values: np.ndarray, slope: float) -> np.float32:
    total = np.float32(0)
    for k in range(len(values)):
        total += weights[k] * _prelu(values[k], slope)
    return total


@_loops
def _prelu_backward(gradient: np.ndarray, values: np.ndarray, slope: float) -> np.float32:
    """Takes `gradient` back through the PReLU in place, and returns that of its slope."""
    total = np.float32(0)
    for k in range(len(values)):
        total += gradient[k] * min(values[k], np.float32(0))
        gradient[k] *= np.float32(1) if values[k] > 0 else slope
    return total
