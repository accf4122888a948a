"""The place that the cameras watch: who is in which part of it."""

from sgccca.site.area import inside
from sgccca.site.counting import counted_people

__all__ = ["counted_people", "inside"]
