"""Cameras from the people who walk past them, or from points on the ground."""

from sgccca.calibrate.calibration import calibrate, self_calibrated
from sgccca.calibrate.result import Calibration, Verdict

__all__ = ["Calibration", "Verdict", "calibrate", "self_calibrated"]
