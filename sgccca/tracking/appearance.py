"""Step 4: what appearance features say about who is who.

One box's feature is weak, but the mean over a piece of track is strong once each camera's own mean
is taken away. How strong is learnt from the recording: pieces at one time show different people,
and pieces of one track mostly the same. Where the two look alike, the features get no say.
"""

from dataclasses import dataclass

import numpy as np
import torch

from sgccca.core.batch import Batch

LONG_ENOUGH = 2.0  # seconds between two pieces of a track, for the pose to have changed
_LEAST_PAIRS = 8  # of each kind
_LEAST_SEPARATION = 2.0  # standard deviations between the two kinds' means
_MOST_EVIDENCE = 12.0  # log-odds


class Centring:
    """Takes each camera's running mean from its features."""

    def __init__(self) -> None:
        self._sums, self._counts = torch.zeros(0, 0), torch.zeros(0)

    def __call__(self, batch: Batch) -> torch.Tensor:
        """[N, D] for a batch with features."""
        assert batch.embedding is not None
        if len(self._counts) == 0:
            self._sums = torch.zeros(len(batch.rig), batch.embedding.shape[1], dtype=torch.float64)
            self._counts = torch.zeros(len(batch.rig), dtype=torch.float64)
        self._sums.index_add_(0, batch.camera, batch.embedding.double())
        self._counts += torch.bincount(batch.camera, minlength=len(self._counts))
        return batch.embedding - (self._sums / self._counts[:, None]).float()[batch.camera]


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-6)


@dataclass(frozen=True)
class SimilarityModel:
    """Two Gaussians over z = artanh(cosine), for one person and for two.

    They share a variance, so the log-likelihood ratio is the line `slope` · (z − `threshold`).
    """

    slope: float = 0.0
    threshold: float = 0.0

    @classmethod
    def fit(cls, same: np.ndarray, different: np.ndarray) -> "SimilarityModel":
        """From the cosines of pairs of pieces. Quantiles bear the pairs that are mislabelled."""
        if min(len(same), len(different)) < _LEAST_PAIRS:
            return cls()
        # On the side on which the two kinds meet: half a deviation, and a whole one.
        low, one = np.quantile(_fisher(same), [0.31, 0.5])
        two, high = np.quantile(_fisher(different), [0.5, 0.84])
        deviation = max(np.hypot(2 * (one - low), high - two) / np.sqrt(2), (one - two) / 6, 1e-3)
        if one - two < _LEAST_SEPARATION * deviation:
            return cls()
        return cls(float((one - two) / deviation**2), float((one + two) / 2))

    def __call__(self, cosine: np.ndarray) -> np.ndarray:
        """Log-odds that two pieces show one person."""
        return (self.slope * (_fisher(cosine) - self.threshold)).clip(
            -_MOST_EVIDENCE, _MOST_EVIDENCE
        )


def _fisher(cosine: np.ndarray) -> np.ndarray:
    return np.arctanh(cosine.clip(-0.99, 0.99))
