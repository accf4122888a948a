"""NumPy rows paired, chosen and ranked by their keys, with no loop over them."""

import numpy as np

NONE = -1  # no index: no box, match, track or person


def thinned(rows: np.ndarray, count: int) -> np.ndarray:
    """At most `count` rows, evenly spaced."""
    return rows[:: len(rows) // count + 1]


def to_xy(points: np.ndarray) -> np.ndarray:
    """[N, 2] from the complex numbers x + iy."""
    return np.column_stack([points.real, points.imag])


def ranges(start: np.ndarray, count: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Expand `range(start[k], start[k] + count[k])` for every k into (k, value)."""
    owner = np.repeat(np.arange(len(count)), count)
    return owner, np.arange(len(owner)) + np.repeat(start - count.cumsum() + count, count)


def equal_pairs(key: np.ndarray, rising: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every (i, j) with `key[i] == rising[j]`."""
    count = np.bincount(rising, minlength=key.max(initial=0) + 1)
    return ranges((count.cumsum() - count)[key], count[key])


def mutual_best(first: np.ndarray, second: np.ndarray, score: np.ndarray) -> np.ndarray:
    """Whether each listed pair is the best one of both its ends."""
    best = np.ones(len(score), bool)
    for end in (first, second):
        highest = np.full(end.max(initial=0) + 1, -np.inf, score.dtype)
        np.maximum.at(highest, end, score)
        best &= score == highest[end]
    return best


def rank_within(key: np.ndarray) -> np.ndarray:
    """How many earlier entries have the same key."""
    order = np.argsort(key, kind="stable")
    rank = np.empty(len(key), int)
    rank[order] = np.arange(len(key)) - np.searchsorted(key[order], key[order])
    return rank
