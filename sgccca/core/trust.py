"""Which of a raw detector's boxes to rely on when judging or fitting cameras."""

import numpy as np

from sgccca.core.recording import Recording

_MOST_LOW = 0.4  # share of a camera's boxes that a low score may rule out
_CLEARLY_LOWER = 0.25  # share of the best scores by which a low score lies below them


def people(recording: Recording) -> Recording:
    """Without the rows whose score is -inf, which marks them as no person."""
    if "score" not in recording.table:
        return recording
    other = (recording.table["score"] == -np.inf).to_numpy()
    return recording.take(~other) if other.any() else recording


def trusted(recording: Recording) -> Recording:
    """Without the rows that are no person, and those with a low score."""
    kept = ~has_low_score(recording)
    return recording if kept.all() else recording.take(kept)


def has_low_score(recording: Recording) -> np.ndarray:
    """[rows] whether a box's score is -inf, or clearly below those of its camera's good boxes.

    Detectors have scales of their own, so each camera's scores are split in two by Otsu's method
    (1979). A constant or unknown score is never low.
    """
    score = recording.fields().get("score", np.zeros(len(recording))).astype(float)
    low, camera = score == -np.inf, recording.table["camera"].to_numpy(np.int64)
    order = np.lexsort([score, camera])
    order = order[np.isfinite(score[order])]
    for rows in np.split(order, np.flatnonzero(np.diff(camera[order])) + 1):
        if len(rows) > 1 and (own := score[rows])[0] < own[-1]:
            low[rows] = own < _threshold(own)
    return low


def _threshold(rising: np.ndarray) -> float:
    count = np.arange(1, len(rising))
    between = (rising - rising.mean()).cumsum()[:-1] ** 2 / (count * count[::-1])
    split = rising[min(between.argmax() + 1, int(_MOST_LOW * len(rising)))]
    best = rising[int(0.9 * len(rising))]
    return min(split, best - _CLEARLY_LOWER * abs(best))
