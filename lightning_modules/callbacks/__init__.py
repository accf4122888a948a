"""Callbacks that measure a run."""

from .metrics_logger import MetricsLogger
from .records import Intervals, SaveScores
from .stress_test import StressTest

__all__ = ["Intervals", "MetricsLogger", "SaveScores", "StressTest"]
