"""Sums along edges that give the same bits every time, on any device and in any graph capture."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag


class Incidence(NamedTuple):
    """Which of N nodes each of E edges ends at, and the same as compressed sparse rows."""

    node: Tensor  # [E]
    by_node: Tensor  # [E] the edges, node by node
    first: Tensor  # [N] where each node's edges begin in `by_node`

    @classmethod
    def of(cls, node: Tensor, nodes: int) -> "Incidence":
        ordered, by_node = node.sort(stable=True)
        return cls(
            node, by_node, torch.searchsorted(ordered, torch.arange(nodes, device=node.device))
        )

    def totals(
        self, values: Tensor, row: Tensor | None = None, weight: Tensor | None = None
    ) -> Tensor:
        """[N, D] Σ weight[e] × values[row[e]] over each node's edges e; by default, row[e] = e.

        One thread adds up a node's edges, in their order. So a GPU gives the same bits every time,
        which cuSPARSE and atomic additions do not, and no shape depends on a value.
        """
        row = self.by_node if row is None else row.index_select(0, self.by_node)
        weight = None if weight is None else weight.index_select(0, self.by_node)
        return embedding_bag(row, values, self.first, mode="sum", per_sample_weights=weight)


def sparse_product(values: Tensor, weight: Tensor, source: Incidence, target: Incidence) -> Tensor:
    """[N, D] A × values [N, D], where A holds each edge's `weight` [E] at (target, source)."""
    return _SparseProduct.apply(values, weight, source, target)


def at_edges(values: Tensor, end: Incidence) -> Tensor:
    """[E, D] `values[end.node]`, with a gradient that is summed as in `Incidence.totals`."""
    return _AtEdges.apply(values, end)


class _SparseProduct(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, values: Tensor, weight: Tensor, source: Incidence, target: Incidence
    ) -> Tensor:
        context.save_for_backward(values, weight)
        context.ends = source, target
        return target.totals(values.detach(), source.node, weight.detach())

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (values, weight), (source, target) = context.saved_tensors, context.ends
        of_weight = None
        if context.needs_input_grad[1]:
            of_weight = (gradient[target.node] * values[source.node]).sum(1)
        return source.totals(gradient, target.node, weight.detach()), of_weight, None, None


class _AtEdges(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor, end: Incidence) -> Tensor:
        context.end = end
        return values.index_select(0, end.node)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return context.end.totals(gradient), None
