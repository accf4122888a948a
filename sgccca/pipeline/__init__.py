"""From a user's boxes to people: source, method, tracker, sinks. `loop` joins them."""

from sgccca.pipeline.api import Associator, Matches, Tracker

__all__ = ["Associator", "Matches", "Tracker"]
