"""Cameras from the people who walk past them, or from points on the ground."""

from sgccca.calibrate.calibration import calibrate
from sgccca.calibrate.result import Calibration, Verdict
from sgccca.calibrate.unaided import self_calibrated

__all__ = ["Calibration", "Verdict", "calibrate", "self_calibrated"]
