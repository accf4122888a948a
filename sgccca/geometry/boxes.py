"""Areas and overlaps of boxes [..., 4], given as corners x1, y1, x2, y2. Dimensions broadcast."""

import numpy as np


def to_corners(box: np.ndarray) -> np.ndarray:
    """From x, y, w, h."""
    return np.concatenate([box[..., :2], box[..., :2] + box[..., 2:]], -1)


def to_xywh(box: np.ndarray) -> np.ndarray:
    return np.concatenate([box[..., :2], box[..., 2:] - box[..., :2]], -1)


def area(box: np.ndarray) -> np.ndarray:
    return (box[..., 2:] - box[..., :2]).clip(0).prod(-1)


def intersection(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The area that both cover."""
    low = np.maximum(first[..., :2], second[..., :2])
    return (np.minimum(first[..., 2:], second[..., 2:]) - low).clip(0).prod(-1)


def iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Intersection over union; 0 if both are empty.

    >>> float(iou(np.array([0, 0, 2, 2]), np.array([1, 0, 4, 2])))
    0.25
    """
    common = intersection(first, second)
    return common / (area(first) + area(second) - common).clip(np.finfo(float).eps)


def box_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The `iou` of boxes that are given as x, y, w, h."""
    return iou(to_corners(first), to_corners(second))
