"""From a tracker's name to the tracker."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from sgccca.errors import InputError, suggest
from sgccca.methods.building import built, imported
from sgccca.tracking.base import TrackingMethod

_SHIPPED = {
    "default": "sgccca.tracking.default:BodyTracker",
    "kalman": "sgccca.tracking.kalman:KalmanTracker",
}


def tracker_class(name: str) -> type[TrackingMethod]:
    """One that ships, or `package.module:Class`. It imports, so it never gets text from a file."""
    if ":" not in name and name not in _SHIPPED:
        own = "or name a class of your own as package.module:Class"
        raise InputError(f'tracker "{name}" is unknown', f"{suggest(name, _SHIPPED)}; {own}")
    cls = imported(_SHIPPED.get(name, name), "tracker")
    if not (isinstance(cls, type) and issubclass(cls, TrackingMethod)):
        raise InputError(f"{name} is not a tracker", "name a subclass of sgccca.TrackingMethod")
    if "name" not in vars(cls):  # its results would pass for its parent's
        raise InputError(f"{name} has no name of its own", 'give the class name = "..."')
    return cls


def chosen_tracker(tracker: str | TrackingMethod | None = None) -> TrackingMethod:
    """A tracker that nobody else uses."""
    if isinstance(tracker, TrackingMethod):
        return deepcopy(tracker)
    return build_tracker(tracker or "default", {})


def build_tracker(name: str, settings: Mapping[str, Any]) -> TrackingMethod:
    cls = tracker_class(name)
    return built(cls, settings, "tracker", cls.name)
