"""The learned part of SGC-CCA: graph encoding (Eq. 3) and linkage prediction (Eq. 4)."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from sgccca.errors import require_choice
from sgccca.ops.message_passing import BACKENDS, LAYERS
from sgccca.utils.precision import full_precision
from sgccca.utils.segments import gather, segment_sum

_END_WIDTH = 6
_HIDDEN_WIDTH = 8


class AffinityGraphs(NamedTuple):
    """Any number of graphs, of any levels, as one."""

    # Blocks of nodes: [n, 2D] peak and mean (Eq. 9); or [n, D] where the two are equal.
    features: list[Tensor]
    ground: Tensor  # [N, 2] metres
    edges: Tensor  # [2, E] neighbour -> the node that chose it
    similarity: Tensor  # [E] cosine of the two peaks


class _Dropout(nn.Dropout):
    """Masks four units with each 64-bit draw. On a CPU, torch's own takes six times as long."""

    def forward(self, hidden: Tensor) -> Tensor:
        if not self.training or not 0 < self.p < 1 or not hidden.is_cpu:
            return super().forward(hidden)
        draws = torch.empty(hidden.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None)
        uniform = draws.view(torch.int16)[: hidden.numel()].view(hidden.shape).float()
        return hidden * uniform.ge_((self.p - 0.5) * 2**16).div_(1 - self.p)


class LinkNetwork(nn.Module):
    def __init__(
        self,
        inputs: int,
        *,
        width: int,
        steps: int,
        layer: str,
        head: str,
        dropout: float,
        backend: str,
    ) -> None:
        super().__init__()
        require_choice("method.layer", layer, LAYERS)
        require_choice("method.head", head, ("projected", "literal"))
        require_choice("method.backend", backend, BACKENDS)
        self.inputs, self.messages = inputs, BACKENDS[backend]
        widths = [inputs] + [width] * steps
        self.layers = nn.ModuleList(LAYERS[layer](before, width) for before in widths[:-1])
        self.dropout = _Dropout(dropout)

        # The authors' code narrows each end before it appends the position; the paper does not.
        projected = head == "projected"
        self.source, self.target = (
            nn.Linear(widths[-1], _END_WIDTH) if projected else nn.Identity() for _ in range(2)
        )
        pair_width = 2 * ((_END_WIDTH if projected else widths[-1]) + 2)
        self.classifier = nn.Sequential(
            nn.PReLU(pair_width) if projected else nn.Identity(),
            nn.Linear(pair_width, _HIDDEN_WIDTH),
            nn.PReLU(_HIDDEN_WIDTH),
            nn.Linear(_HIDDEN_WIDTH, 1),
        )

    def forward(self, graphs: AffinityGraphs) -> Tensor:
        """[E] the logit that an edge's ends are one person."""
        source, target = graphs.edges
        blocks, nodes = graphs.features, len(graphs.ground)
        ground = graphs.ground.nan_to_num()  # such a node has no edge, but would spoil gradients
        messages = self.messages(graphs.edges, nodes)
        total = segment_sum(graphs.similarity, target, nodes)
        weight = graphs.similarity / gather(total.where(total > 0, 1), target)
        if not self.layers:
            blocks = [torch.cat([b.repeat(1, self.inputs // b.shape[1]) for b in blocks])]
        for layer in self.layers:
            blocks = [self.dropout(layer(messages, blocks, weight).relu_())]

        ends = torch.cat([self.source(blocks[0]), ground, self.target(blocks[0]), ground], 1)
        activation, *mlp = self.classifier
        with full_precision():  # it reads positions
            # The first activation takes each value alone, so nodes can pass it in place of edges.
            rows = torch.stack([2 * source, 2 * target + 1], 1).flatten()
            hidden = activation(ends).view(2 * nodes, ends.shape[1] // 2).index_select(0, rows)
            hidden = hidden.view(len(source), ends.shape[1])
            for layer in mlp:
                hidden = layer(hidden)
        return hidden.squeeze(1)
