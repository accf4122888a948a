"""`raylink.network` for one scene. A matrix has two successive rows per pair: its ends."""

import math

import numpy as np
from torch import nn

from sgccca.methods.raylink import context, features
from sgccca.methods.raylink.compiled.context import appearance, messages
from sgccca.methods.raylink.compiled.features import describe_ends
from sgccca.methods.raylink.compiled.groups import doubts
from sgccca.methods.raylink.compiled.jit import helper, kernel
from sgccca.methods.raylink.compiled.rays import Rays
from sgccca.methods.raylink.model import RayLink
from sgccca.methods.raylink.network import HOPELESS, SETTLED

_Layer = np.ndarray  # [inputs + 1, outputs], the bias last

_FEATURE_GAINS, _MESSAGE_GAINS = np.array(features.GAINS), np.array(context.GAINS)
_NO_GAINS = np.array([(1.0, 0.0)] * context.APPEARANCE_MESSAGES)


class Network:
    def __init__(self, model: RayLink) -> None:
        self._encoder, self._judge = _layers(model.network), _layers(model.confidence)
        self._rounds = [_layers(round_) for round_ in model.network.rounds][: model.rounds]
        self._trust = float(model.trust)

    def __call__(
        self,
        slot: np.ndarray,
        rays: Rays,
        pairs: np.ndarray,
        standing: np.ndarray,
        similarity: np.ndarray | None,
    ) -> np.ndarray:
        """[E] each pair's last logit."""
        measures = describe_ends(rays.line, rays.body, pairs, standing)
        state, final = _encode(measures, rays.features, pairs, self._encoder)
        contested = (final > -HOPELESS).nonzero()[0]
        pairs, logit, state = pairs.take(contested, 1), final[contested], state[contested]
        for layers in self._rounds:
            doubtful = (abs(logit) < SETTLED).nonzero()[0]
            heard = messages(slot, rays.line, rays.information, pairs, logit, doubtful)
            looks = np.zeros((len(doubtful), len(_NO_GAINS)), np.float32)
            if similarity is not None:
                looks = appearance(logit, similarity[contested], doubtful)
            _revise(state, logit, doubtful, heard, looks, self._trust, layers)
        final[contested] = logit
        return final

    def confidence(self, pairs: np.ndarray, logit: np.ndarray, cluster: np.ndarray) -> np.ndarray:
        """[N] logits."""
        return _judge(doubts(pairs, logit, cluster), self._judge)


def _layers(module: nn.Module) -> tuple[_Layer, ...]:
    """The module's own linear layers, in order."""
    layers = []
    for child in module.children():
        if isinstance(child, nn.Linear):
            weight = child.weight.detach().cpu().numpy()
            bias = 0 * weight[:, 0] if child.bias is None else child.bias.detach().cpu().numpy()
            layers.append(np.ascontiguousarray(np.vstack([weight.T, bias])))
    return tuple(layers)


@helper
def _linear(inputs: np.ndarray, layer: _Layer, relu_first: bool) -> np.ndarray:
    """On [rows, inputs], which the ReLU changes in place."""
    if relu_first:
        for row in inputs:
            for k in range(len(row)):
                row[k] = max(row[k], 0)
    outputs = np.dot(inputs, layer[:-1])
    for row in outputs:
        for k in range(len(row)):
            row[k] += layer[-1, k]
    return outputs


@helper
def _squash(value: float, gain: np.ndarray) -> float:
    scaled = value * gain[0] + gain[1]
    return scaled / math.sqrt(abs(scaled) + 1)


@helper
def _both_ends(measures: np.ndarray, gains: np.ndarray, width: int) -> np.ndarray:
    """[2E, width] each end's squashed measures, interleaved with the other end's."""
    _, edges, count = measures.shape
    rows = np.empty((2 * edges, width), np.float32)
    for end in range(2):
        for pair in range(edges):
            for k in range(count):
                value = _squash(measures[end, pair, k], gains[k])
                rows[2 * pair + end, 2 * k] = rows[2 * pair + 1 - end, 2 * k + 1] = value
    return rows


@kernel("(f4[:, :, ::1], f4[:, ::1], i8[:, ::1], UniTuple(f4[:, ::1], 3))")
def _encode(
    measures: np.ndarray, boxes: np.ndarray, pairs: np.ndarray, layers: tuple[_Layer, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """The states [E, 2, width], and the logits [E]."""
    see, think, to_state = layers
    rows, first = _both_ends(measures, _FEATURE_GAINS, len(see) - 1), 2 * measures.shape[2]
    for row in range(len(rows)):
        for k in range(2 * len(boxes)):
            rows[row, first + k] = boxes[k // 2, pairs[(row + k) % 2, row // 2]]
    state = _linear(_linear(_linear(rows, see, False), think, True), to_state, True)
    return state.reshape(len(rows) // 2, 2, state.shape[1]), state[::2, 0] + state[1::2, 0]


@kernel("(f4[:, :, ::1], f4[::1], i8[::1], f4[:, :, ::1], f4[:, ::1], f8, UniTuple(f4[:, ::1], 4))")
def _revise(
    state: np.ndarray,
    logit: np.ndarray,
    doubtful: np.ndarray,
    heard: np.ndarray,
    looks: np.ndarray,
    trust: float,
    layers: tuple[_Layer, ...],
) -> None:
    """One round, in place."""
    listen, recall, look, revise = layers
    width = state.shape[2]
    hidden = _linear(_both_ends(heard, _MESSAGE_GAINS, len(listen) - 1), listen, False)
    own = np.empty((len(hidden), width), np.float32)
    for row in range(len(hidden)):
        for k in range(width):
            own[row, k] = state[doubtful[row // 2], row % 2, k]
    recalled = _linear(own, recall, False)
    for row in range(len(hidden)):
        for k in range(hidden.shape[1]):
            hidden[row, k] += recalled[row, k]
        for m in range(looks.shape[1]):
            seen = trust * _squash(looks[row // 2, m], _NO_GAINS[m])
            for k in range(hidden.shape[1]):
                hidden[row, k] += seen * look[m, k]
    change = _linear(hidden, revise, True)
    for place, pair in enumerate(doubtful):
        for end in range(2):
            for k in range(width):
                state[pair, end, k] += change[2 * place + end, k]
        logit[pair] = state[pair, 0, 0] + state[pair, 1, 0]


@kernel("(f4[:, ::1], UniTuple(f4[:, ::1], 2))")
def _judge(rows: np.ndarray, layers: tuple[_Layer, ...]) -> np.ndarray:
    return _linear(_linear(rows, layers[0], False), layers[1], True).ravel()
