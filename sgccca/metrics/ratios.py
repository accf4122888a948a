"""Metrics kept as each scene's counts, so that any set of scenes can be pooled or resampled."""

import torch
from torch import Tensor

from sgccca.metrics.truth import Truth

# Per key, [B, 2] each scene's part of a numerator and a denominator. Sums are divided last.
Ratios = dict[str, Tensor]


def ratio(truth: Truth, scene: Tensor, numerator: Tensor, denominator: Tensor) -> Tensor:
    """[B, 2] the sums, per scene, of counts that each belong to one `scene`."""
    return torch.stack([truth.per_scene(numerator, scene), truth.per_scene(denominator, scene)], 1)


def pooled(ratios: Ratios) -> dict[str, Tensor]:
    """Each ratio over the whole split; NaN where there is nothing to count."""
    return {key: parts[:, 0].sum() / parts[:, 1].sum() for key, parts in ratios.items()}
