"""Identities over time, on top of any method's answers. `follower` joins the steps."""

from sgccca.tracking.follower import Follower
from sgccca.tracking.recording import track_recording

__all__ = ["Follower", "track_recording"]
