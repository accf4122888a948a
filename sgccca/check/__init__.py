"""Faults in a rig, found from its boxes without labels."""

from sgccca.check.diagnosis import check, warn_of_faults
from sgccca.check.findings import Findings, Problem

__all__ = ["Findings", "Problem", "check", "warn_of_faults"]
