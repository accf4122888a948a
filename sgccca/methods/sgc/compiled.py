"""SGC-CCA's default graph and network for the CPU, with gradients written out.

A training step is so small that torch spends most of it between operations. These give what
`affinity_graph` and `LinkNetwork` give, which stay the definition and serve every other case.
"""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from sgccca.core.batch import Batch
from sgccca.methods.sgc import loops

# A stage takes values and its weights. It gives new values, and the function that takes their
# gradient to those of its arguments.
_Result = tuple[np.ndarray, Callable[[np.ndarray], Sequence[Any]]]
Stage = Callable[..., _Result]

# On AMD's processors torch's BLAS leaves AVX-512 unused, and oneDNN is twice as fast.
_ONEDNN = torch.backends.mkldnn.is_available() and "512" in torch.backends.cpu.get_cpu_capability()
_ONEDNN_FROM = 3_000_000  # multiplications; fewer do not repay the call


def applies(values: Tensor) -> bool:
    """Whether they are float32 numbers in the host's memory, and no compiler is tracing them."""
    traced = torch.compiler.is_compiling() or type(values) is not Tensor
    return not traced and values.is_cpu and values.dtype == torch.float32


def fourier(points: Tensor, frequencies: Tensor) -> Tensor:
    return torch.from_numpy(loops.fourier(_array(points), _array(frequencies)))


def nearest(nodes: Batch) -> tuple[Tensor, Tensor]:
    """Eq. 2: the edges [2, E] and their cosines [E]."""
    assert nodes.embedding is not None
    assert nodes.ground is not None
    slots, features, ground = nodes.num_slots, nodes.embedding.detach(), nodes.ground
    given = _array(features), _array(ground), _array(nodes.scene), _array(nodes.view)
    pick, cosine = loops.nearest(*given, slots)
    listed = np.flatnonzero(pick >= 0)
    edges = np.stack([pick[listed], listed // max(slots, 1)])
    return torch.from_numpy(edges), torch.from_numpy(cosine[listed])


class Chain(torch.autograd.Function):
    """Applies stages to `rows` in turn, as one operation. Each comes with its weights' number."""

    @staticmethod
    def forward(
        context: Any, stages: Sequence[tuple[Stage, int]], rows: Tensor, *weights: Tensor
    ) -> Tensor:
        values, waiting, context.backwards = _array(rows), map(_array, weights), []
        for stage, count in stages:
            values, backward = stage(values, *islice(waiting, count))
            context.backwards.append(backward)
        return torch.from_numpy(values)

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        of_values = _array(gradient)
        of_weights: list[np.ndarray] = []
        for backward in reversed(context.backwards):
            of_values, *of_own = backward(of_values)
            of_weights[:0] = of_own
        return None, None, *map(torch.from_numpy, of_weights)


def convolution(edges: Tensor, weight: Tensor, dropout: float, offset: Tensor | None) -> Stage:
    """Eq. 3 with its ReLU and dropout. `offset` is the first step's, as in `project`."""
    graph = _array(edges), _array(weight), dropout
    seed = int(torch.randint(2**32, (), device="cpu")) if dropout else 0

    def later_step(rows: np.ndarray, matrix: np.ndarray, bias: np.ndarray) -> _Result:
        stacked = _stacked(matrix)
        hidden = loops.gather(_product(rows, stacked), bias, *graph, seed)

        def backward(gradient: np.ndarray) -> Sequence[Any]:
            projected, of_bias = loops.scatter(gradient, hidden, *graph)
            of_matrix = np.hstack([*_product(projected.T, rows.T).reshape(2, len(bias), -1)])
            return _product(projected, stacked.T), of_matrix, of_bias

        return hidden, backward

    def first_step(peak: np.ndarray, matrix: np.ndarray, bias: np.ndarray) -> _Result:
        assert offset is not None
        tail, last = _array(offset), slice(len(peak) - len(offset), None)
        blocks = matrix.reshape(len(bias), 2, 2, -1)  # output, own or sent, peak or mean, feature
        projected = _product(peak, _stacked(blocks[:, :, 0] + blocks[:, :, 1]))
        projected[last] += _product(tail, _stacked(blocks[:, :, 1]))
        hidden = loops.gather(projected, bias, *graph, seed)

        def backward(gradient: np.ndarray) -> Sequence[Any]:
            projected, of_bias = loops.scatter(gradient, hidden, *graph)
            of_peak = _product(projected.T, peak.T)
            of_mean = of_peak + _product(projected[last].T, tail.T)
            halves = slice(len(bias)), slice(len(bias), None)
            return None, np.hstack([m[h] for h in halves for m in (of_peak, of_mean)]), of_bias

        return hidden, backward

    return later_step if offset is None else first_step


def classifier(edges: Tensor, ground: Tensor) -> Stage:
    """Eq. 4 with the projected head. Nodes run along the last axis, which is the long one."""
    pairs, xy = _array(edges), _array(ground).T

    def stage(hidden: np.ndarray, *weights: np.ndarray) -> _Result:
        source, source_bias, target, target_bias, *mlp = weights
        narrowing, width = np.concatenate([source, target]), len(source)
        narrowed = _product(narrowing, hidden)
        ends = np.empty((2, width + 2, len(hidden)), np.float32)
        ends[0, :width] = narrowed[:width] + source_bias[:, None]
        ends[1, :width] = narrowed[width:] + target_bias[:, None]
        ends[:, width:] = xy
        logit, inner = loops.classify(rows := ends.reshape(2 * (width + 2), -1), pairs, *mlp)

        def backward(gradient: np.ndarray) -> Sequence[Any]:
            given = gradient, rows, pairs, inner, mlp[0], mlp[1], mlp[3], mlp[4]
            of_ends, *of_mlp = loops.classify_backward(*given)
            of_narrowed = of_ends.reshape(ends.shape)[:, :width].reshape(narrowed.shape)
            matrix, bias = _product(of_narrowed, hidden.T), of_narrowed.sum(1)
            of_narrowing = matrix[:width], bias[:width], matrix[width:], bias[width:]
            return _product(of_narrowed.T, narrowing.T), *of_narrowing, *of_mlp

        return logit, backward

    return stage


def cross_entropy(truth: Tensor) -> Stage:
    """Eq. 14 and 15, as `link_loss`."""
    target = _array(truth)

    def stage(logit: np.ndarray) -> _Result:
        odds = np.exp(-np.abs(logit))  # of the less likely answer
        loss, slope = loops.cross_entropy(logit, odds, np.log1p(odds), target)
        return np.array(loss, np.float32), lambda gradient: [gradient * slope]

    return stage


def _stacked(matrix: np.ndarray) -> np.ndarray:
    """A layer's matrix for a node's own features, above that for the features that it sends."""
    return matrix.reshape(len(matrix), 2, -1).swapaxes(0, 1).reshape(2 * len(matrix), -1)


def _product(rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """rows × matrixᵀ, on torch's threads."""
    left = torch.from_numpy(rows)
    # It copies transposed rows first, which only a product with many outputs repays.
    copy = 1 if rows.flags.c_contiguous else 3
    if _ONEDNN and rows.size * len(matrix) >= copy * _ONEDNN_FROM:
        right = torch.from_numpy(matrix)
        return torch.ops.mkldnn._linear_pointwise.default(left, right, None, "none", [], "").numpy()
    return torch.mm(left, torch.from_numpy(matrix.T)).numpy()


def _array(values: Tensor) -> np.ndarray:
    return values.contiguous().numpy()
