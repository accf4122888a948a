"""The learned part: a logit for each pair, revised in rounds."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from sgccca.data import Graph
from sgccca.methods.raylink.context import APPEARANCE_MESSAGES, MESSAGES, Context
from sgccca.methods.raylink.pairs import END_FEATURES
from sgccca.methods.raylink.rays import Rays

ROUNDS = 3
HOPELESS = -5.0  # a pair whose first logit is lower takes no part in the rounds
CHUNK = 4096  # pairs that go through a layer at once, so that they stay in the processor's cache
_STATE = 24
_HIDDEN = 48


@dataclass(frozen=True, eq=False, kw_only=True)
class RayGraph(Graph):
    """Its `edge_features` are [E, 2, END_FEATURES]."""

    rays: Rays
    similarity: Tensor | None  # [E] cosine of the appearance features


@dataclass(frozen=True)
class Logits:
    first: Tensor  # [E] from each pair's own geometry
    contested: Tensor  # [K] the pairs that entered the rounds
    rounds: list[Tensor]  # [K] each

    @property
    def last(self) -> Tensor:
        """[E] every pair's final logit."""
        if not self.rounds:
            return self.first
        return self.first.index_copy(0, self.contested, self.rounds[-1])


class Network(nn.Module):
    """Each end of a pair has a state, whose first entries add up to the pair's logit."""

    def __init__(self) -> None:
        super().__init__()
        self.see = nn.Linear(2 * END_FEATURES, 64)
        self.think = nn.Linear(64, 32)
        self.state = nn.Linear(32, _STATE)
        self.rounds = nn.ModuleList(_Round() for _ in range(ROUNDS))

    def forward(self, graph: RayGraph, rounds: int = ROUNDS) -> Logits:
        assert graph.edge_features is not None
        ends = graph.edge_features.transpose(0, 1)
        state = join([self._encode(part) for part in ends.split(CHUNK, 1)])
        first = state[..., 0].sum(0)
        contested = (first > HOPELESS).nonzero().squeeze(1)
        state, logit = state.index_select(1, contested), first[contested]

        context = Context(graph.nodes, graph.rays, graph.edges[:, contested])
        similarity = None if graph.similarity is None else graph.similarity[contested]
        logits = []
        for revise in list(self.rounds)[:rounds]:
            logit = logit.detach()  # each round has its own loss; messages are plain evidence
            inputs = [state.split(CHUNK, 1), context.messages(logit).split(CHUNK, 1)]
            if similarity is not None:
                inputs.append(context.appearance(logit, similarity).split(CHUNK))
            state = join([revise(*parts) for parts in zip(*inputs, strict=True)])
            logit = state[..., 0].sum(0)
            logits.append(logit)
        return Logits(first, contested, logits)

    def _encode(self, ends: Tensor) -> Tensor:
        hidden = self.see(torch.cat([ends, ends.flip(0)], 2)).relu_()
        return self.state(self.think(hidden).relu_())


class _Round(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.listen = nn.Linear(_STATE + 2 * MESSAGES, _HIDDEN)
        self.look = nn.Linear(APPEARANCE_MESSAGES, _HIDDEN, bias=False)
        self.revise = nn.Linear(_HIDDEN, _STATE)

    def forward(self, state: Tensor, messages: Tensor, appearance: Tensor | None = None) -> Tensor:
        messages = messages.contiguous()
        hidden = self.listen(torch.cat([state, messages, messages.flip(0)], 2))
        if appearance is not None:
            hidden = hidden + self.look(appearance)
        return state + self.revise(hidden.relu_())


def join(chunks: list[Tensor]) -> Tensor:
    """Chunks [2, E, ...] of pairs as one tensor."""
    return chunks[0] if len(chunks) == 1 else torch.cat(chunks, 1)
