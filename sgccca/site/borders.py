"""The edge of a zone and a line, as the counter sees them: two sides, with a margin on each."""

from enum import IntEnum

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

MARGIN = 0.2  # metres past a border, from which someone is surely on that side

Point = tuple[float, float]


class Band(IntEnum):
    """Where a point lies. "In" is a zone's inside, or a line's right. NaN lies far out."""

    FAR_OUT = 0
    JUST_OUT = 1
    JUST_IN = 2
    FAR_IN = 3


class Edge:
    """Of a zone, or of the area. In a zone too narrow for the margin, half its depth is enough."""

    def __init__(self, shape: BaseGeometry) -> None:
        margin = MARGIN
        while margin > 1e-3 and shape.buffer(-1.5 * margin).is_empty:
            margin /= 2
        self._nested = shape.buffer(MARGIN), shape, shape.buffer(-margin)
        self._edge = shape.boundary
        shapely.prepare(self._nested)

    def bands(self, ground: np.ndarray) -> np.ndarray:
        """[N] each point's `Band`."""
        within = [shapely.intersects_xy(shape, *ground.T) for shape in self._nested]
        return np.count_nonzero(np.array(within), axis=0)

    def meeting(self, start: Point, end: Point) -> float | None:
        """The share of a step from one side to the other at which it is on the border."""
        before, after = shapely.distance(self._edge, shapely.points([start, end])).tolist()
        return before / (before + after) if before + after > 0 else 0.0


class Line:
    """Its sides reach on beyond its ends, so that walking around it changes side unseen."""

    def __init__(self, ends: np.ndarray, forward: np.ndarray) -> None:
        along = ends[1] - ends[0]
        self._origin = ends[0]
        self._axes = np.column_stack([forward, along / (along @ along)])  # metres, and its length

    def bands(self, ground: np.ndarray) -> np.ndarray:
        right = ((ground - self._origin) @ self._axes[:, 0]).round(6)
        return (right > -MARGIN).astype(int) + (right > 0) + (right >= MARGIN)

    def meeting(self, start: Point, end: Point) -> float | None:
        """None for a step that passes beyond an end, or if it is the line that was moved."""
        (before, first), (after, last) = (
            (np.array([start, end]) - self._origin) @ self._axes
        ).tolist()
        if (round(before, 6) > 0) == (round(after, 6) > 0):
            return None
        share = before / (before - after)
        return share if 0 <= first + share * (last - first) <= 1 else None
