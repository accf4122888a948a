"""The place that the cameras watch: who is in which part of it, when, and for how long."""

from sgccca.site.counter import Counter, Event
from sgccca.site.counting import counted_people
from sgccca.site.layout import Site

__all__ = ["Counter", "Event", "Site", "counted_people"]
