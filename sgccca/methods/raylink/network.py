"""The learned part: a logit for each pair, revised in rounds."""

from functools import partial
from itertools import islice
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from sgccca.methods.raylink.context import APPEARANCE_MESSAGES, MESSAGES, Context, Tally
from sgccca.methods.raylink.features import END_FEATURES, describe_ends
from sgccca.methods.raylink.graph import RayGraph
from sgccca.methods.raylink.kernels import CHUNK, chunks, each
from sgccca.methods.raylink.pairs import in_crowd
from sgccca.utils.segments import gather

ROUNDS = 3
HOPELESS = 5.0  # a pair whose first logit is below minus this takes no part in the rounds
SETTLED = 6.0  # a pair whose logit is this far from zero keeps it
_UNLIKELY = 3.0  # in a crowd, a first logit below minus this is settled at once: rays merely cross
_STATE = 24
_HIDDEN = 48


class Verdict(NamedTuple):
    """What one stage said: the encoder about every pair, a round about those still in doubt."""

    pairs: Tensor  # [K] into the graph's edges
    logit: Tensor  # [K]


class _Doubts(NamedTuple):
    """A chunk of the pairs that the next round will revise."""

    pairs: Tensor  # [K] into the graph's edges
    state: Tensor  # [K, 2, _STATE]

    def where(self, mask: Tensor) -> "_Doubts":
        kept = mask.nonzero().squeeze(1)
        return _Doubts(self.pairs.index_select(0, kept), self.state.index_select(0, kept))


_Outcome = tuple[Verdict, _Doubts]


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
        crowded = in_crowd(graph.nodes)
        shared = crowded is not None and graph.edges.is_cpu
        stage = each(partial(self._encode, graph, crowded), chunks(graph.edges), shared)
        verdicts = [_joined(stage)]
        logit = _evidence(graph.edges, crowded, verdicts[0].logit)
        context = Context(graph, (logit > -HOPELESS).nonzero().squeeze(1))
        for revise in islice(self.rounds, rounds):
            doubts = _regrouped([doubt for _, doubt in stage])
            if not doubts:
                break
            stage = each(partial(revise, context.tally(logit, trust)), doubts, shared)
            verdicts.append(_joined(stage))
            logit = logit.index_copy(0, verdicts[-1].pairs, verdicts[-1].logit.detach())
        return logit, verdicts

    def _encode(self, graph: RayGraph, crowded: Tensor | None, part: slice) -> _Outcome:
        assert graph.edge_features is not None
        pairs = graph.edges[:, part]
        ends = describe_ends(graph.rays, pairs, graph.edge_features[part].T)
        state = self.state(self.think(self.see(ends).relu_()).relu_())
        number = part.start + torch.arange(len(state), device=state.device)
        verdict = Verdict(number, state[..., 0].sum(1))
        logit = _evidence(pairs, crowded, verdict.logit)
        return verdict, _Doubts(number, state).where((logit > -HOPELESS) & (logit < SETTLED))


def _evidence(pairs: Tensor, crowded: Tensor | None, logit: Tensor) -> Tensor:
    """What the rounds hear of the encoder's logits. Each stage has its own loss, so no gradient."""
    logit = logit.detach()
    if crowded is None:
        return logit
    unlikely = gather(crowded, pairs[0]) & (logit < -_UNLIKELY)
    return torch.where(unlikely, logit.clamp(max=-SETTLED), logit)


def _joined(stage: list[_Outcome]) -> Verdict:
    return Verdict(*map(torch.cat, zip(*(verdict for verdict, _ in stage), strict=True)))


def _regrouped(doubts: list[_Doubts]) -> list[_Doubts]:
    """Without the empty chunks, and with neighbours joined that have become small."""
    runs: list[list[_Doubts]] = []
    room = 0
    for doubt in doubts:
        if count := len(doubt.pairs):
            if count > room:
                runs.append([])
                room = CHUNK
            runs[-1].append(doubt)
            room -= count
    return [
        run[0] if len(run) == 1 else _Doubts(*map(torch.cat, zip(*run, strict=True)))
        for run in runs
    ]


class _Round(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.listen = _BothEnds(MESSAGES, _HIDDEN)
        self.recall = nn.Linear(_STATE, _HIDDEN, bias=False)
        self.look = nn.Linear(APPEARANCE_MESSAGES, _HIDDEN, bias=False)
        self.revise = nn.Linear(_HIDDEN, _STATE)

    def forward(self, tally: Tally, doubts: _Doubts) -> _Outcome:
        pairs, state = doubts
        hidden = self.listen(tally.messages(pairs))
        hidden.view(-1, _HIDDEN).addmm_(state.view(-1, _STATE), self.recall.weight.T)
        if tally.appearance is not None:
            hidden = hidden.add_(self.look(tally.appearance[pairs])[:, None])
        state = self.revise(hidden.relu_()).add_(state)
        logit = state[..., 0].sum(1)
        return Verdict(pairs, logit), _Doubts(pairs, state).where(logit.abs() < SETTLED)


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
