"""The place that the cameras watch: who is in which part of it."""

from sgccca.site.area import inside

__all__ = ["inside"]
