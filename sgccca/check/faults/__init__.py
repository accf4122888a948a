"""Every fault that a correction can undo: of the boxes, the calibration, the ground and time."""

from sgccca.check.faults import boxes, calibration, ground, time
from sgccca.check.faults.registry import FAULTS, Fault

__all__ = ["FAULTS", "Fault", "boxes", "calibration", "ground", "time"]
