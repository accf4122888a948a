"""One colour for each person, alike on the page and in the video."""

import heapq
from collections import deque

import numpy as np

# Light enough for dark numbers, and none of them the red of an error.
PALETTE = (
    *("#55aaff", "#ff9d42", "#4fd67a", "#ff8ad8", "#f2ea55", "#3fe0e6", "#b48cff", "#cfa37a"),
    *("#b6ec5a", "#ffc6bd", "#bcd2ff", "#2bb5a0", "#ea6bff", "#ffffff", "#b0b040", "#b8f5d6"),
)


def choose_colours(first: np.ndarray, last: np.ndarray) -> np.ndarray:
    """[P] colour numbers, unequal for any two people whose spans of frames overlap."""
    colours, free = np.empty(len(first), int), deque(range(len(PALETTE)))
    taken: list[tuple[int, int]] = []
    for person in first.argsort(kind="stable"):
        while taken and taken[0][0] < first[person]:
            free.append(heapq.heappop(taken)[1])  # last in line, so that it rests for a while
        colours[person] = free.popleft() if free else len(taken)
        heapq.heappush(taken, (last[person], colours[person]))
    return colours
