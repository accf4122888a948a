"""Callbacks that measure a run."""

from .metrics_logger import MetricsLogger
from .records import Intervals, SaveAnswers, SaveScores
from .stress_test import StressTest
from .tracking import TrackingMetrics

__all__ = [
    "Intervals",
    "MetricsLogger",
    "SaveAnswers",
    "SaveScores",
    "StressTest",
    "TrackingMetrics",
]
