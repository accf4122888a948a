"""One-to-one matching inside compiled loops, with how sure each match is."""

import numpy as np

from sgccca.utils.arrays import NONE
from sgccca.utils.jit import helper


@helper
def assign(gain: np.ndarray) -> np.ndarray:
    """[rows] each row's column, or NONE, so that the sum of the matched gains is largest.

    Shortest augmenting paths with dual prices (Jonker and Volgenant 1987). A gain that is not
    positive counts as staying unmatched.
    """
    rows, columns = gain.shape
    width = max(rows, columns)  # further columns gain nothing
    row_price, price = np.zeros(rows), np.zeros(width)
    match, owner = np.full(rows, NONE), np.full(width, NONE)
    distance, via, reached = np.empty(width), np.full(width, NONE), np.empty(width, np.bool_)
    for start in range(rows):
        for j in range(width):
            distance[j], reached[j] = np.inf, False
        row, length, nearest = start, 0.0, np.int64(NONE)
        while row != NONE:
            nearest = np.int64(NONE)
            for j in range(width):
                if not reached[j]:
                    cost = -gain[row, j] if j < columns and gain[row, j] > 0 else 0.0
                    through = length + cost - row_price[row] - price[j]
                    if through < distance[j]:
                        distance[j], via[j] = through, row
                    closer = nearest == NONE or distance[j] < distance[nearest]
                    if closer or (distance[j] == distance[nearest] and owner[j] == NONE):
                        nearest = np.int64(j)
            reached[nearest], length, row = True, distance[nearest], owner[nearest]
        row_price[start] += length
        for j in range(width):
            if reached[j] and owner[j] != NONE:
                row_price[owner[j]] += length - distance[j]
                price[j] -= length - distance[j]
        while nearest != NONE:
            row = via[nearest]
            freed = match[row]
            owner[nearest], match[row] = row, nearest
            nearest = freed
    for row in range(rows):
        if match[row] >= columns or not gain[row, match[row]] > 0:
            match[row] = NONE
    return match


@helper
def margin(gain: np.ndarray, match: np.ndarray, row: int) -> float:
    """How much the total would lose by the best drop, swap or steal that undoes this match."""
    column = match[row]
    best, taken = 0.0, np.zeros(gain.shape[1], np.bool_)
    for other in range(len(match)):
        if match[other] != NONE:
            taken[match[other]] = True
        if other != row:
            change = max(gain[other, column], 0.0)
            if match[other] != NONE:
                change += max(gain[row, match[other]], 0.0) - gain[other, match[other]]
            best = max(best, change)
    for free in range(len(taken)):
        if not taken[free]:
            best = max(best, gain[row, free])
    return gain[row, column] - best
