"""The learned part of SGC-CCA: graph encoding (Eq. 3) and linkage prediction (Eq. 4)."""

from itertools import islice
from typing import Any, NamedTuple

import torch
from torch import Tensor, is_autocast_enabled, nn
from torch.nn.functional import linear, pad

from sgccca.errors import require_choice
from sgccca.methods.sgc import compiled
from sgccca.ops.graphs import link_loss
from sgccca.ops.message_passing import BACKENDS, LAYERS, Messages
from sgccca.utils.precision import full_precision

_END_WIDTH = 6
_HIDDEN_WIDTH = 8
_HEAD_WEIGHTS = 10  # four Linear layers and two PReLUs


class AffinityGraphs(NamedTuple):
    """Any number of graphs, of any levels, as one."""

    peak: Tensor  # [N, D]
    offset: Tensor  # [n, D] mean less peak (Eq. 9) of the last n nodes; the others' is zero
    ground: Tensor  # [N, 2] metres
    edges: Tensor  # [2, E] neighbour -> the node that chose it
    weight: Tensor  # [E] the two peaks' cosine, over the sum of the chooser's cosines
    geometry: Tensor  # [E, F] what else is known of an edge; nothing in the paper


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
        self.messages = BACKENDS[backend]
        self.is_default = steps > 0 and (layer, head, backend) == ("gcn", "projected", "torch")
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
        self.geometry: nn.Module | None = None

    def read_geometry(self, features: int, width: int) -> None:
        """Add an MLP from `AffinityGraphs.geometry` to the classifier's hidden layer."""
        self.geometry = nn.Sequential(
            nn.Linear(features, width), nn.ReLU(), nn.Linear(width, _HIDDEN_WIDTH, bias=False)
        )

    def forward(self, graphs: AffinityGraphs) -> Tensor:
        """[E] the logit that an edge's ends are one person."""
        if self._has_twin(graphs) and self.geometry is None:
            return self._twin(graphs, self._head(graphs))
        messages = self.messages(graphs.edges, len(graphs.peak))
        hidden = self._twin(graphs) if self._has_twin(graphs) else self._encoding(graphs, messages)
        ends = [self.source(hidden), graphs.ground, self.target(hidden), graphs.ground]
        mlp: Any = self.classifier
        before, first, activation, last = mlp
        with full_precision():  # it reads positions
            # Up to its second activation the MLP is a sum over the two ends, which nodes can do.
            halves = before(torch.cat(ends, 1)).chunk(2, 1)
            inner = messages.end_sum(*map(linear, halves, first.weight.chunk(2, 1))) + first.bias
            if self.geometry is not None:
                inner = inner + self.geometry(graphs.geometry)
            return last(activation(inner)).squeeze(1)

    def loss(self, graphs: AffinityGraphs, truth: Tensor) -> Tensor:
        """Eq. 14: the mean cross-entropy over all edges whose `truth` [E] is known."""
        if self._has_twin(graphs) and self.geometry is None:
            return self._twin(graphs, self._head(graphs), (compiled.cross_entropy(truth), 0))
        return link_loss(self(graphs), truth)

    def _encoding(self, graphs: AffinityGraphs, messages: Messages) -> Tensor:
        hidden, offset = graphs.peak, graphs.offset
        if not self.layers:
            mean = hidden + pad(offset, (0, 0, len(hidden) - len(offset), 0))
            return torch.cat([hidden, mean], 1)
        for step, layer in enumerate(self.layers):
            summed = layer(messages, hidden, None if step else offset, graphs.weight)
            hidden = self.dropout(summed.relu())
        return hidden

    def _has_twin(self, graphs: AffinityGraphs) -> bool:
        return self.is_default and compiled.applies(graphs.peak) and not is_autocast_enabled("cpu")

    def _twin(self, graphs: AffinityGraphs, *last: tuple[compiled.Stage, int]) -> Tensor:
        """`_encoding` in compiled loops, and then any further stages."""
        given = graphs.edges, graphs.weight, float(self.dropout.p * self.training)
        offsets = [graphs.offset] + [None] * (len(self.layers) - 1)
        stages = [*((compiled.convolution(*given, offset), 2) for offset in offsets), *last]
        weights = islice(self.parameters(), sum(count for _, count in stages))
        return compiled.Chain.apply(stages, graphs.peak, *weights)

    def _head(self, graphs: AffinityGraphs) -> tuple[compiled.Stage, int]:
        return compiled.classifier(graphs.edges, graphs.ground), _HEAD_WEIGHTS
