"""Callbacks that measure a run."""

from .intervals import Intervals
from .metrics_logger import MetricsLogger
from .save_scores import SaveScores
from .stress_test import StressTest

__all__ = ["Intervals", "MetricsLogger", "SaveScores", "StressTest"]
