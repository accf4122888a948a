"""The place that the cameras watch: who is in which part of it."""

from sgccca.site.area import inside, on_ground
from sgccca.site.counting import counted_people

__all__ = ["counted_people", "inside", "on_ground"]
