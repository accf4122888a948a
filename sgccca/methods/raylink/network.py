"""The learned part: a logit for each pair, revised in rounds, and a confidence for each group."""

from collections.abc import Mapping
from functools import partial
from itertools import islice
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from sgccca.methods.raylink.confidence import (
    DOUBT_FEATURES,
    GROUP_FEATURES,
    LOGIT_GAIN,
    all_right,
    box_evidence,
    pair_evidence,
)
from sgccca.methods.raylink.messages import APPEARANCE_MESSAGES, MESSAGES, Aggregate, Voters
from sgccca.methods.raylink.pairs import (
    LEGACY_PAIR_FEATURES,
    PAIR_FEATURES,
    RayGraph,
    in_crowd,
    pair_features,
)
from sgccca.methods.raylink.tensors import CHUNK, chunks, each
from sgccca.utils.segments import gather

PRUNE_LOGIT = 5.0  # a pair whose first logit is below minus this takes no part in the rounds
SETTLED = 6.0  # a pair whose logit is this far from zero keeps it
_UNLIKELY = 3.0  # in a crowd, a first logit below minus this is settled at once: rays merely cross
_MERGE_BIAS = 0.5  # a box that is torn between two people is more often right with one than alone


class Shape(NamedTuple):
    """The widths of the layers, and the number of rounds."""

    encoder_first: int = 64
    encoder_second: int = 48
    state: int = 24
    round_hidden: int = 64
    confidence_hidden: int = 24
    rounds: int = 3
    doubt_hidden: int = 0  # 0 leaves that layer out, as before format 4

    @classmethod
    def of(cls, weights: Mapping[str, Tensor]) -> "Shape | None":
        """The shape of the `Network` whose state this is; None if it lacks a layer."""
        layers = "encoder.0", "encoder.2", "encoder.4", "rounds.0.message", "confidence.0"
        biases = [weights.get(f"{layer}.bias") for layer in layers]
        widths = [bias.numel() for bias in biases if isinstance(bias, Tensor)]
        rounds = sum(name.endswith(".message.bias") for name in weights)
        doubt = len(weights.get("doubt.0.bias", ()))
        return cls._make([*widths, rounds, doubt]) if len(widths) == len(layers) else None


class Prediction(NamedTuple):
    """What one stage said: the encoder about every pair, a round about the undecided ones."""

    pairs: Tensor  # [K] into the graph's edges
    logit: Tensor  # [K]


class _Undecided(NamedTuple):
    """A chunk of the pairs that the next round will revise."""

    pairs: Tensor  # [K] into the graph's edges
    state: Tensor  # [K, 2, Shape.state]

    def where(self, mask: Tensor) -> "_Undecided":
        kept = mask.nonzero().squeeze(1)
        return _Undecided(self.pairs.index_select(0, kept), self.state.index_select(0, kept))


_Outcome = tuple[Prediction, _Undecided]


class Network(nn.Module):
    """Each end of a pair has a state s, and the two first entries add up to the pair's logit.

    s = encoder(pair features), and each round adds update(relu(W m + U s + V a)), for messages m
    and appearance a. Stored optimiser states rely on the order of the layers. A `legacy` network
    has the fewer inputs of formats 1 and 2.
    """

    def __init__(self, shape: Shape, legacy: bool = False) -> None:
        super().__init__()
        self.shape, self.legacy = shape, legacy
        self.merge_bias = 0.0 if legacy else _MERGE_BIAS  # what the decoder adds to each logit
        self.encoder = nn.Sequential(
            _BothEnds(LEGACY_PAIR_FEATURES if legacy else PAIR_FEATURES, shape.encoder_first),
            nn.ReLU(inplace=True),
            nn.Linear(shape.encoder_first, shape.encoder_second),
            nn.ReLU(inplace=True),
            nn.Linear(shape.encoder_second, shape.state),
        )
        self.rounds = nn.ModuleList(_Round(shape) for _ in range(shape.rounds))
        self.confidence = nn.Sequential(
            nn.Linear(GROUP_FEATURES, shape.confidence_hidden),
            nn.ReLU(inplace=True),
            nn.Linear(shape.confidence_hidden, 1),
        )
        self.doubt: nn.Sequential | None = None
        if shape.doubt_hidden:
            self.add_doubt(shape.doubt_hidden)

    def add_doubt(self, width: int) -> None:
        """Random layers, by which each box revises its group's confidence."""
        self.shape = self.shape._replace(doubt_hidden=width)
        self.doubt = nn.Sequential(
            nn.Linear(DOUBT_FEATURES, width),
            nn.ReLU(inplace=True),
            nn.Linear(width, width),
            nn.ReLU(inplace=True),
            nn.Linear(width, 1),
        )

    def forward(
        self, graph: RayGraph, rounds: int, trust: float
    ) -> tuple[Tensor, list[Prediction]]:
        """[E] each pair's last logit, without gradient, and the predictions that led there."""
        crowded = in_crowd(graph.nodes)
        shared = crowded is not None and graph.edges.is_cpu
        stage = each(partial(self._encode, graph, crowded), chunks(graph.edges), shared)
        predictions = [_joined(stage)]
        logit = _evidence(graph.edges, crowded, predictions[0].logit)
        voters = Voters(graph, logit > -PRUNE_LOGIT)
        for revise in islice(self.rounds, rounds):
            undecided = _regrouped([chunk for _, chunk in stage])
            if not undecided:
                break
            stage = each(partial(revise, Aggregate(voters, logit, trust)), undecided, shared)
            predictions.append(_joined(stage))
            logit = logit.index_copy(0, predictions[-1].pairs, predictions[-1].logit.detach())
        return logit, predictions

    def _encode(self, graph: RayGraph, crowded: Tensor | None, part: slice) -> _Outcome:
        assert graph.edge_features is not None
        pairs = graph.edges[:, part]
        state = self.encoder(pair_features(graph.rays, pairs, graph.edge_features[part].T))
        number = part.start + torch.arange(len(state), device=state.device)
        prediction = Prediction(number, state[..., 0].sum(1))
        logit = _evidence(pairs, crowded, prediction.logit)
        return prediction, _Undecided(number, state).where(
            (logit > -PRUNE_LOGIT) & (logit < SETTLED)
        )

    def group_logits(self, graph: RayGraph, logit: Tensor, cluster: Tensor) -> Tensor:
        """[N] log-odds that each box's group is exactly right.

        The first estimate is from how the pairs object to the group. Each box then revises it by
        its own evidence, and the group is right if all its boxes are.
        """
        if self.doubt is None:
            return self.confidence(pair_evidence(graph, logit, cluster)[0]).squeeze(1)
        return self.revised_logits(self.doubt_features(graph, logit, cluster), cluster)

    def doubt_features(self, graph: RayGraph, logit: Tensor, cluster: Tensor) -> Tensor:
        """[N, DOUBT_FEATURES], which begin with the first estimate."""
        group, costs = pair_evidence(graph, logit, cluster)
        first = LOGIT_GAIN * self.confidence(group)
        return torch.cat([first, group, box_evidence(graph, cluster, costs)], 1)

    def revised_logits(self, features: Tensor, cluster: Tensor) -> Tensor:
        assert self.doubt is not None
        return all_right(features[:, 0] / LOGIT_GAIN + self.doubt(features).squeeze(1), cluster)


class _Round(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.message = _BothEnds(MESSAGES, shape.round_hidden)
        self.state = nn.Linear(shape.state, shape.round_hidden, bias=False)
        self.appearance = nn.Linear(APPEARANCE_MESSAGES, shape.round_hidden, bias=False)
        self.update = nn.Linear(shape.round_hidden, shape.state)

    def forward(self, aggregate: Aggregate, undecided: _Undecided) -> _Outcome:
        pairs, state = undecided
        messages, appearance = aggregate.messages(pairs)
        hidden = self.message(messages)
        hidden.flatten(0, 1).addmm_(state.flatten(0, 1), self.state.weight.T)
        if appearance is not None:
            hidden = hidden.add_(self.appearance(appearance)[:, None])
        state = self.update(hidden.relu_()).add_(state)
        logit = state[..., 0].sum(1)
        return Prediction(pairs, logit), _Undecided(pairs, state).where(logit.abs() < SETTLED)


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


def _evidence(pairs: Tensor, crowded: Tensor | None, logit: Tensor) -> Tensor:
    """What the rounds get of the encoder's logits. Each stage has its own loss, so no gradient."""
    logit = logit.detach()
    if crowded is None:
        return logit
    unlikely = gather(crowded, pairs[0]) & (logit < -_UNLIKELY)
    return torch.where(unlikely, logit.clamp(max=-SETTLED), logit)


def _joined(stage: list[_Outcome]) -> Prediction:
    return Prediction(*map(torch.cat, zip(*(said for said, _ in stage), strict=True)))


def _regrouped(undecided: list[_Undecided]) -> list[_Undecided]:
    """Without the empty chunks, and with neighbours joined that have become small."""
    runs: list[list[_Undecided]] = []
    room = 0
    for chunk in undecided:
        if count := len(chunk.pairs):
            if count > room:
                runs.append([])
                room = CHUNK
            runs[-1].append(chunk)
            room -= count
    return [
        run[0] if len(run) == 1 else _Undecided(*map(torch.cat, zip(*run, strict=True)))
        for run in runs
    ]
