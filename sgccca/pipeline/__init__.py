"""From a user's boxes to people: file to file, table to table, or one instant at a time."""

from sgccca.pipeline.associator import Associator, Matches

__all__ = ["Associator", "Matches"]
