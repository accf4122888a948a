"""Graph convolution and attention, on plain torch or on DGL."""

from typing import Protocol

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu, linear, pad

from sgccca.core.dgl_bridge import import_dgl
from sgccca.ops.sparse import Incidence, at_edges, sparse_product
from sgccca.utils.segments import segment_softmax


class Messages(Protocol):
    """The three things that layers ask of a graph. Messages flow from source to target."""

    def __init__(self, edges: Tensor, nodes: int) -> None: ...

    def weighted_sum(self, values: Tensor, weight: Tensor) -> Tensor:
        """[N, D] each node's sum, over its incoming edges, of weight [E] × the source's values."""

    def end_sum(self, as_source: Tensor, as_target: Tensor) -> Tensor:
        """[E, D] each edge's `as_source[source] + as_target[target]`, from two [N, D]."""

    def softmax(self, score: Tensor) -> Tensor:
        """[E] normalised over each node's incoming edges."""


class _TorchMessages:
    def __init__(self, edges: Tensor, nodes: int) -> None:
        self.nodes = nodes
        self.source, self.target = Incidence.of(edges[0], nodes), Incidence.of(edges[1], nodes)

    def weighted_sum(self, values: Tensor, weight: Tensor) -> Tensor:
        return sparse_product(values.to(weight.dtype), weight, self.source, self.target)

    def end_sum(self, as_source: Tensor, as_target: Tensor) -> Tensor:
        return at_edges(as_source, self.source) + at_edges(as_target, self.target)

    def softmax(self, score: Tensor) -> Tensor:
        return segment_softmax(score, self.target.node, self.nodes)


class _DglMessages:
    def __init__(self, edges: Tensor, nodes: int) -> None:
        dgl = import_dgl(edges.device)
        self.ops = dgl.ops
        self.graph = dgl.graph(tuple(edges.contiguous()), num_nodes=nodes)

    def weighted_sum(self, values: Tensor, weight: Tensor) -> Tensor:
        return self.ops.u_mul_e_sum(
            self.graph, values.to(weight.dtype).contiguous(), weight[:, None]
        )

    def end_sum(self, as_source: Tensor, as_target: Tensor) -> Tensor:
        return self.ops.u_add_v(self.graph, as_source.contiguous(), as_target.contiguous())

    def softmax(self, score: Tensor) -> Tensor:
        return self.ops.edge_softmax(self.graph, score[:, None]).squeeze(1)


class _GraphConvolution(nn.Module):
    """SGC-CCA, Eq. 3, with ψ the identity and φ linear in [own, weighted sum of neighbours]."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.linear = nn.Linear(2 * inputs, outputs)

    def forward(
        self, graph: Messages, rows: Tensor, offset: Tensor | None, weight: Tensor
    ) -> Tensor:
        # The map is linear, so it can come before the sum, which then moves far fewer numbers.
        own, sent = project(rows, offset, torch.cat(self.linear.weight.chunk(2, 1))).chunk(2, 1)
        return own + graph.weighted_sum(sent, weight) + self.linear.bias


class _GraphAttention(_GraphConvolution):
    """The same layer with learned edge weights: one head of GAT (Veličković et al. 2018)."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs)
        self.attention = nn.Linear(inputs, 2, bias=False)  # as source, as target

    def forward(
        self, graph: Messages, rows: Tensor, offset: Tensor | None, weight: Tensor
    ) -> Tensor:
        scores = project(rows, offset, self.attention.weight).to(weight.dtype).chunk(2, 1)
        attention = graph.softmax(leaky_relu(graph.end_sum(*scores).squeeze(1), 0.2))
        return super().forward(graph, rows, offset, attention)


def project(rows: Tensor, offset: Tensor | None, matrix: Tensor) -> Tensor:
    """rows × matrixᵀ; or with an `offset` for the last rows, [rows, rows + offset] × matrixᵀ.

    Most nodes have no offset, and then cost half as much.
    """
    if offset is None:
        return linear(rows, matrix)
    first, second = matrix.chunk(2, 1)
    before = len(rows) - len(offset)
    return linear(rows, first + second) + pad(linear(offset, second), (0, 0, before, 0))


BACKENDS: dict[str, type[Messages]] = {"torch": _TorchMessages, "dgl": _DglMessages}
LAYERS: dict[str, type[_GraphConvolution]] = {"gcn": _GraphConvolution, "gat": _GraphAttention}
