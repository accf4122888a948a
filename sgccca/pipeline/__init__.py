"""From a user's boxes to people: source, associate, track, sink. `driver` joins the steps."""

from sgccca.pipeline.associator import Associator, Matches

__all__ = ["Associator", "Matches"]
