"""Graph convolution and attention, on plain torch or on DGL."""

from collections.abc import Sequence
from typing import Protocol

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu, linear

from sgccca.core.dgl_bridge import import_dgl
from sgccca.utils.precision import full_precision
from sgccca.utils.segments import segment_softmax, segment_sum


class Messages(Protocol):
    """The two things that layers ask of a graph. Messages flow from source to target."""

    edges: Tensor  # [2, E]

    def __init__(self, edges: Tensor, nodes: int) -> None: ...

    def weighted_sum(self, values: Tensor, weight: Tensor) -> Tensor:
        """[N, D] each node's sum, over its incoming edges, of weight [E] × the source's values."""

    def softmax(self, score: Tensor) -> Tensor:
        """[E] normalised over each node's incoming edges."""


class _TorchMessages:
    def __init__(self, edges: Tensor, nodes: int) -> None:
        self.edges, self.nodes = edges, nodes

    def weighted_sum(self, values: Tensor, weight: Tensor) -> Tensor:
        values = values.to(weight.dtype)
        if weight.requires_grad:
            sent = values.index_select(0, self.edges[0]) * weight[:, None]
            return segment_sum(sent, self.edges[1], self.nodes)
        size = self.nodes, self.nodes  # a sparse product spares the [E, D] array
        adjacency = torch.sparse_coo_tensor(
            self.edges, weight, size, device=weight.device, check_invariants=False
        )
        with full_precision():
            return adjacency.t().mm(values)

    def softmax(self, score: Tensor) -> Tensor:
        return segment_softmax(score, self.edges[1], self.nodes)


class _DglMessages:
    def __init__(self, edges: Tensor, nodes: int) -> None:
        dgl = import_dgl(edges.device)
        self.edges, self.ops = edges, dgl.ops
        self.graph = dgl.graph(tuple(edges.contiguous()), num_nodes=nodes)

    def weighted_sum(self, values: Tensor, weight: Tensor) -> Tensor:
        return self.ops.u_mul_e_sum(
            self.graph, values.to(weight.dtype).contiguous(), weight[:, None]
        )

    def softmax(self, score: Tensor) -> Tensor:
        return self.ops.edge_softmax(self.graph, score[:, None]).squeeze(1)


class _GraphConvolution(nn.Module):
    """SGC-CCA, Eq. 3, with ψ the identity and φ linear in [own, weighted sum of neighbours]."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.linear = nn.Linear(2 * inputs, outputs)

    def forward(self, graph: Messages, features: Sequence[Tensor], weight: Tensor) -> Tensor:
        # The map is linear, so it can come before the sum, which then moves far fewer numbers.
        own, sent = _project(features, torch.cat(self.linear.weight.chunk(2, 1))).chunk(2, 1)
        return (own + graph.weighted_sum(sent, weight)).add_(self.linear.bias)


class _GraphAttention(_GraphConvolution):
    """The same layer with learned edge weights: one head of GAT (Veličković et al. 2018)."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs)
        self.attention = nn.Linear(inputs, 2, bias=False)  # as source, as target

    def forward(self, graph: Messages, features: Sequence[Tensor], weight: Tensor) -> Tensor:
        source, target = graph.edges
        score = _project(features, self.attention.weight).to(weight.dtype)
        attention = graph.softmax(leaky_relu(score[source, 0] + score[target, 1], 0.2))
        return super().forward(graph, features, attention)


def _project(blocks: Sequence[Tensor], matrix: Tensor) -> Tensor:
    """Blocks of nodes. One that is half as wide as the matrix stands for two copies of itself."""
    width = matrix.shape[1]
    parts = [
        linear(rows, torch.add(*matrix.chunk(2, 1)) if rows.shape[1] < width else matrix)
        for rows in blocks
    ]
    return parts[0] if len(parts) == 1 else torch.cat(parts)


BACKENDS: dict[str, type[Messages]] = {"torch": _TorchMessages, "dgl": _DglMessages}
LAYERS: dict[str, type[_GraphConvolution]] = {"gcn": _GraphConvolution, "gat": _GraphAttention}
