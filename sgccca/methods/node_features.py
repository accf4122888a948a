"""Node features for the graph methods, on data with or without pictures."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from sgccca.core.batch import Batch
from sgccca.core.recording import Recording
from sgccca.methods.base import Method

_POSITION_SIZE = 256
_POSITION_SCALE = 1.5  # metres


class FourierFeatures(nn.Module):
    """Fixed unit vectors z with z(x) · z(y) ≈ exp(−|x − y|² / 2σ²) (Rahimi and Recht 2007)."""

    frequencies: Tensor  # [2, size / 2]

    def __init__(self, size: int, length_scale: float) -> None:
        super().__init__()
        same_for_every_seed = torch.Generator().manual_seed(0)
        frequencies = torch.randn(2, size // 2, generator=same_for_every_seed) / length_scale
        self.register_buffer("frequencies", frequencies)

    def forward(self, points: Tensor) -> Tensor:
        """[..., 2] -> [..., size]"""
        phase = (points[..., :1] * self.frequencies[0]).add_(points[..., 1:] * self.frequencies[1])
        return torch.cat([phase.cos(), phase.sin_()], -1).mul_(phase.shape[-1] ** -0.5)


class NodeFeatureMethod(Method):
    """A supervised method whose nodes get appearance features, or else a position embedding.

    That embedding is 256 fixed random Fourier features of the ground position, with a length scale
    of 1.5 m. Results name it `position`.
    """

    def __init__(self, embedding_size: int | None) -> None:
        super().__init__()
        self.embedding_size = embedding_size
        self.feature_size = embedding_size or _POSITION_SIZE
        self.needs = frozenset({"homography", "identity", *["embedding"] * bool(embedding_size)})
        self.position_embedding = FourierFeatures(_POSITION_SIZE, _POSITION_SCALE)

    @classmethod
    def settings_for(cls, recording: Recording) -> dict[str, Any]:
        return {"embedding_size": recording.embedding_size}

    def features(self, recording: Recording) -> str:
        return recording.encoder if self.embedding_size else "position"

    def with_features(self, batch: Batch) -> Batch:
        assert batch.ground is not None
        if self.embedding_size:
            return batch
        return replace(batch, embedding=self.position_embedding(batch.ground.nan_to_num()))
