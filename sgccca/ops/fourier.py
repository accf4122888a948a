"""Fixed random Fourier features (Rahimi and Recht 2007)."""

import torch
from torch import Tensor, nn


class FourierFeatures(nn.Module):
    """Unit vectors whose inner product approximates exp(-distance² / (2 · length_scale²))."""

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
