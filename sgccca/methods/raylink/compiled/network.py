"""`raylink.network` in NumPy. Arrays are [2, E, width]: a row for each end."""

import numpy as np

from sgccca.methods.raylink import context, features
from sgccca.methods.raylink.compiled.context import appearance, messages
from sgccca.methods.raylink.compiled.features import describe_ends
from sgccca.methods.raylink.model import RayLink
from sgccca.methods.raylink.network import HOPELESS, SETTLED
from sgccca.methods.raylink.rays import Rays

_FEATURE_GAINS = np.array(features.GAINS, np.float32).T
_MESSAGE_GAINS = np.array(context.GAINS, np.float32).T


class Network:
    def __init__(self, model: RayLink) -> None:
        stored = model.network.state_dict()
        self._weights = {name: value.cpu().numpy().T.copy() for name, value in stored.items()}
        self._rounds, self._trust = model.rounds, model.trust

    def __call__(
        self,
        slot: np.ndarray,
        rays: Rays,
        pairs: np.ndarray,
        standing: np.ndarray,
        similarity: np.ndarray | None,
    ) -> np.ndarray:
        """[E] each pair's last logit."""
        line, information = rays.line.numpy(), rays.information.numpy()
        measures = _squashed(
            describe_ends(line, rays.body.numpy(), pairs, standing), _FEATURE_GAINS
        )
        ends = np.concatenate([measures, rays.features.numpy().T[pairs]], 2)
        hidden = self._linear("think", self._both_ends("see", ends).clip(0))
        state = self._linear("state", hidden.clip(0))
        final = state[..., 0].sum(0)

        contested = np.flatnonzero(final > -HOPELESS)
        pairs, logit, state = pairs.take(contested, 1), final[contested], state[:, contested]
        for index in range(self._rounds):
            doubtful = np.flatnonzero(abs(logit) < SETTLED)
            if not len(doubtful):
                break
            name = f"rounds.{index}"
            heard = _squashed(
                messages(slot, line, information, pairs, logit, doubtful), _MESSAGE_GAINS
            )
            hidden = self._both_ends(f"{name}.listen", heard)
            hidden += self._linear(f"{name}.recall", state[:, doubtful])
            if similarity is not None:
                looks = _squashed(appearance(logit, similarity[contested], doubtful))
                hidden += self._linear(f"{name}.look", self._trust * looks)
            state[:, doubtful] += self._linear(f"{name}.revise", hidden.clip(0))
            logit[doubtful] = state[:, doubtful, 0].sum(0)
        final[contested] = logit
        return final

    def _linear(self, name: str, inputs: np.ndarray) -> np.ndarray:
        return inputs @ self._weights[f"{name}.weight"] + self._weights.get(f"{name}.bias", 0)

    def _both_ends(self, name: str, ends: np.ndarray) -> np.ndarray:
        weight = self._weights[f"{name}.weight"]
        return ends @ weight[::2] + (ends @ weight[1::2])[::-1] + self._weights[f"{name}.bias"]


def _squashed(values: np.ndarray, gains: np.ndarray | None = None) -> np.ndarray:
    if gains is not None:
        values = values * gains[0] + gains[1]
    return values / np.sqrt(abs(values) + 1)
