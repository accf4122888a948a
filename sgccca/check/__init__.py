"""Faults in a rig, found from its boxes without labels."""

from sgccca.check.checking import check, check_rig, require_sound
from sgccca.check.findings import Findings, Problem
from sgccca.check.live import LiveCheck

__all__ = ["Findings", "LiveCheck", "Problem", "check", "check_rig", "require_sound"]
