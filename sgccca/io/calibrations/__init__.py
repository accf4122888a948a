"""Calibration as other tools write it. Each tool has one module, and `files` tries them in turn."""

from sgccca.io.calibrations.files import CalibrationFiles
from sgccca.io.calibrations.record import Calibration

__all__ = ["Calibration", "CalibrationFiles"]
