"""Identities over time, on top of any method's answers.

`base` is the interface, and `default` and `kalman` are the trackers that ship. `run` takes any
tracker through a recording, and `trajectories` makes paths and people of its answers.
"""

from sgccca.tracking.base import Instants, TrackingMethod, Tracks

__all__ = ["Instants", "TrackingMethod", "Tracks"]
