"""Where boxes and people are in the pictures between those that the detector examined."""

import numpy as np

BOX = np.dtype(
    [
        ("frame", np.int64),
        ("camera", np.int64),
        ("person", np.int64),  # index into the styles; -1 for a box without a track
        ("corners", np.float32, 4),  # xyxy pixels
        ("ground", np.float64, 2),  # metres in the user's frame, or NaN
    ]
)


def usual_gap(numbers: np.ndarray) -> int:
    """Pictures from one that has boxes to the next."""
    gaps = np.diff(np.unique(numbers))
    return int(np.quantile(gaps, 0.5, method="lower")) if len(gaps) else 1


class Glide:
    """Each `BOX` record moves evenly to its person's next one, or else stays for a while.

    Args:
        boxes: Of one camera, in time order.
        numbers: [N] their pictures.
        stay: Pictures for which a record without a next one is shown.
        longest: The most pictures to the next one.
    """

    def __init__(self, boxes: np.ndarray, numbers: np.ndarray, stay: int, longest: float) -> None:
        self._boxes, self._numbers, self._reach = boxes, numbers, max(stay, int(longest))
        order = np.lexsort([numbers, boxes["person"]])
        person, gap = boxes["person"][order], np.diff(numbers[order])
        goes_on = (np.diff(person) == 0) & (person[1:] >= 0) & (gap > 0) & (gap <= longest)
        self._next, self._span = np.arange(len(boxes)), np.full(len(boxes), stay)
        self._next[order[:-1][goes_on]] = order[1:][goes_on]
        self._span[order[:-1][goes_on]] = gap[goes_on]

    def at(self, number: int) -> np.ndarray:
        rows = np.arange(*self._numbers.searchsorted([number - self._reach, number + 1]))
        share = (number - self._numbers[rows]) / self._span[rows]
        rows, share = rows[share < 1], share[share < 1, None]
        boxes, ahead = self._boxes[rows], self._boxes[self._next[rows]]
        for field in ("corners", "ground"):
            boxes[field] += share * np.nan_to_num(ahead[field] - boxes[field])
        return boxes
