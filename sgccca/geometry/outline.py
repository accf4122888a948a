"""A shape that a rig's owner has drawn on the floor."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Outline:
    """Corners in the metres of `ground_x` and `ground_y`, or in the pixels of `camera`."""

    corners: tuple[tuple[float, float], ...]
    camera: str | None = None
