"""The learned part: a logit for each pair, revised in rounds."""

from dataclasses import dataclass
from itertools import islice

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from sgccca.methods.raylink.context import APPEARANCE_MESSAGES, MESSAGES, Context, scale_messages
from sgccca.methods.raylink.features import END_FEATURES
from sgccca.methods.raylink.graph import RayGraph
from sgccca.methods.raylink.kernels import gather, in_chunks
from sgccca.methods.raylink.pairs import in_crowd

ROUNDS = 3
HOPELESS = 5.0  # a pair whose first logit is below minus this takes no part in the rounds
SETTLED = 6.0  # a pair whose logit is this far from zero keeps it
_UNLIKELY = 3.0  # in a crowd, a first logit below minus this is settled at once: rays merely cross
_STATE = 24
_HIDDEN = 48


@dataclass(frozen=True)
class Verdict:
    """What one stage said: the encoder about every pair, a round about those still in doubt."""

    pairs: Tensor  # [K] into the graph's edges
    logit: Tensor  # [K]


class Network(nn.Module):
    """Each end of a pair has a state, and the two first entries add up to the pair's logit."""

    def __init__(self) -> None:
        super().__init__()
        self.see = _BothEnds(END_FEATURES, 56)
        self.think = nn.Linear(56, 32)
        self.state = nn.Linear(32, _STATE)
        self.rounds = nn.ModuleList(_Round() for _ in range(ROUNDS))

    def forward(self, graph: RayGraph, rounds: int, trust: float) -> tuple[Tensor, list[Verdict]]:
        """[E] each pair's last logit, without gradient, and the verdicts that led there."""
        assert graph.edge_features is not None
        ends = graph.edge_features.permute(2, 1, 0)
        state = in_chunks(self._encode, (ends, 2))
        first = state[..., 0].sum(1)
        verdicts = [Verdict(torch.arange(len(first), device=first.device), first)]

        first = first.detach()  # each stage has its own loss, and passes on plain evidence
        if (crowded := in_crowd(graph.nodes)) is not None:
            unlikely = gather(crowded, graph.edges[0]) & (first < -_UNLIKELY)
            first = torch.where(unlikely, first.clamp(max=-SETTLED), first)
        contested = (first > -HOPELESS).nonzero().squeeze(1)
        context = Context(graph.nodes, graph.rays, gather(graph.edges, contested))
        similarity = None if graph.similarity is None else gather(graph.similarity, contested)
        logit = latest = gather(first, contested)
        state = state.index_select(0, contested)
        doubtful = torch.arange(len(contested), device=first.device)
        for revise in islice(self.rounds, rounds):
            still = (latest.abs() < SETTLED).nonzero().squeeze(1)
            if not still.numel():
                break
            doubtful, state = gather(doubtful, still), state.index_select(0, still)
            messages = gather(context.messages(logit), doubtful)
            inputs = [(state, 0), (messages, 2)]
            if similarity is not None:
                inputs.append((trust * context.appearance(logit, similarity)[doubtful], 0))
            state = in_chunks(revise, *inputs)
            verdicts.append(Verdict(gather(contested, doubtful), state[..., 0].sum(1)))
            latest = verdicts[-1].logit.detach()
            logit = logit.index_copy(0, doubtful, latest)
        return first.index_copy(0, contested, logit), verdicts

    def _encode(self, ends: Tensor) -> Tensor:
        return self.state(self.think(self.see(ends).relu_()).relu_())


class _Round(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.listen = _BothEnds(MESSAGES, _HIDDEN)
        self.recall = nn.Linear(_STATE, _HIDDEN, bias=False)
        self.look = nn.Linear(APPEARANCE_MESSAGES, _HIDDEN, bias=False)
        self.revise = nn.Linear(_HIDDEN, _STATE)

    def forward(self, state: Tensor, messages: Tensor, appearance: Tensor | None = None) -> Tensor:
        hidden = self.recall(state).add_(self.listen(scale_messages(messages)))
        if appearance is not None:
            hidden = hidden.add_(self.look(appearance)[:, None])
        return self.revise(hidden.relu_()).add_(state)


class _BothEnds(nn.Linear):
    """[F, 2, E] to [E, 2, width]: one layer on (own end, other end), run for each end."""

    def __init__(self, features: int, width: int) -> None:
        super().__init__(2 * features, width)

    def forward(self, ends: Tensor) -> Tensor:
        # Swapping the weights' halves is far cheaper than swapping those of every pair.
        weight = self.weight.view(self.out_features, -1, 2)
        both = torch.cat([weight, weight.flip(2)]).flatten(1)
        hidden = linear(ends.flatten(0, 1).T, both, torch.cat([self.bias, self.bias]))
        return hidden.view(-1, 2, self.out_features)
