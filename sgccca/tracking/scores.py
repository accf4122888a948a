"""What a detector's scores mean, learnt without labels.

Detectors differ: a score of 0.9 is a sure person to one and a poor guess to another. But a real
person is found by other cameras too. So the share of boxes with a match, as a rising function of
the score and relative to the best scores' share, says how often a score stands for a person.
"""

import numpy as np
from scipy.optimize import isotonic_regression

from sgccca.utils.jit import kernel

_BINS = 20
_PRIOR_BOXES = 5  # in each bin, that are taken to be like the best ones
_SAMPLE = 20_000  # boxes
_MIDDLE_OF_BODY = 0.85  # metres above the ground
_MARGIN = 0.03  # of a picture, in which a person is cut too much to count on


@kernel
def count_covering_cameras(boxes: np.ndarray, projection: np.ndarray) -> None:
    """Fill `covering_cameras`. `projection` [C, 3, 4] maps metres to fractions of pictures."""
    for box in boxes:
        xx, yy, xy, px, py = box["information"]
        x, y = (yy * px - xy * py) / (xx * yy - xy * xy), (xx * py - xy * px) / (xx * yy - xy * xy)
        for camera, p in enumerate(projection):
            u = p[0, 0] * x + p[0, 1] * y + p[0, 2] * _MIDDLE_OF_BODY + p[0, 3]
            v = p[1, 0] * x + p[1, 1] * y + p[1, 2] * _MIDDLE_OF_BODY + p[1, 3]
            w = p[2, 0] * x + p[2, 1] * y + p[2, 2] * _MIDDLE_OF_BODY + p[2, 3]
            inside = w > 0 and abs(u / w - 0.5) < 0.5 - _MARGIN and abs(v / w - 0.5) < 0.5 - _MARGIN
            box["covering_cameras"] += inside and camera != box["camera"]


class ScoreModel:
    """Maps scores to probabilities. Constant or unknown scores all map to 1."""

    def __init__(self) -> None:
        self._score, self._matched = [np.empty(0)], [np.empty(0)]
        self._seen = self._fitted = 0
        self._curve = np.zeros(1), np.ones(1)
        self._top = 0.0

    def learn(self, score: np.ndarray, matched: np.ndarray) -> None:
        """Take in boxes that other cameras could have matched; `matched` is NaN for the others."""
        known = np.isfinite(score)
        if self._seen < _SAMPLE and known.any():
            self._score.append(score[known])
            self._matched.append(matched[known])
            self._seen += int(known.sum())
            if self._seen >= min(1.5 * self._fitted, _SAMPLE):
                self._fit(np.concatenate(self._score), np.concatenate(self._matched))

    def __call__(self, score: np.ndarray) -> np.ndarray:
        real = np.interp(score, *self._curve)
        if self._top > 0:  # whatever other cameras say, a small fraction of the best is faint
            real = np.minimum(real, (score / (0.8 * self._top)).clip(0.02))
        return np.where(np.isnan(score), 1.0, real)

    def _fit(self, score: np.ndarray, matched: np.ndarray) -> None:
        self._fitted = len(score)
        self._top = float(np.quantile(score, 0.75, method="higher")) if score.min() >= 0 else 0.0
        score, matched = score[~np.isnan(matched)], matched[~np.isnan(matched)]
        if matched.sum() < _PRIOR_BOXES:
            return
        ordered = np.sort(score)
        edges = np.unique(ordered[np.arange(1, _BINS) * len(ordered) // _BINS])
        _, place, counts = np.unique(
            np.searchsorted(edges, score, "right"), return_inverse=True, return_counts=True
        )
        share = isotonic_regression(np.bincount(place, matched) / counts, weights=counts).x
        best = np.average(share, weights=counts * (counts.cumsum() > 0.75 * len(score)))
        share = (counts * share + _PRIOR_BOXES * best) / (counts + _PRIOR_BOXES)
        # False boxes match by chance and as doubles of true ones, which the square allows for.
        self._curve = np.bincount(place, score) / counts, (share / best).clip(max=1) ** 2
