"""The learned part of SGC-CCA: graph encoding (Eq. 3) and linkage prediction (Eq. 4)."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from sgccca.core.batch import Packed
from sgccca.errors import require_choice
from sgccca.ops.message_passing import BACKENDS, LAYERS
from sgccca.utils.precision import full_precision
from sgccca.utils.segments import segment_sum

_END_WIDTH = 6
_HIDDEN_WIDTH = 8


@dataclass(frozen=True, eq=False)
class AffinityGraphs(Packed):
    """Any number of graphs, of any levels, as one."""

    features: Tensor  # [N, 2D] peak and mean, Eq. 9; or [N, D] where the two are one
    ground: Tensor  # [N, 2] metres
    edges: Tensor  # [2, E] neighbour -> the node that chose it
    similarity: Tensor  # [E] cosine of the two peaks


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
        self.dropout = nn.Dropout(dropout)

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
        hidden = graphs.features
        messages = self.messages(graphs.edges, len(hidden))
        total = segment_sum(graphs.similarity, target, len(hidden))
        weight = graphs.similarity / total.where(total > 0, 1)[target]
        if not self.layers:
            hidden = hidden.repeat(1, self.inputs // hidden.shape[1])
        for layer in self.layers:
            hidden = self.dropout(layer(messages, hidden, weight).relu_())

        first = torch.cat([self.source(hidden), graphs.ground], 1).index_select(0, source)
        second = torch.cat([self.target(hidden), graphs.ground], 1).index_select(0, target)
        with full_precision():  # it reads positions
            return self.classifier(torch.cat([first, second], 1)).squeeze(1)
