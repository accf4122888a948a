"""Cameras from the people who walk past them, or from points on the ground."""

from sgccca.calibrate.calibration import Calibration, Verdict, calibrate, self_calibrated

__all__ = ["Calibration", "Verdict", "calibrate", "self_calibrated"]
