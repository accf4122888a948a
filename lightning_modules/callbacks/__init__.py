"""Callbacks that measure a run."""

from .curves import TrainingCurves
from .metrics_logger import MetricsLogger
from .records import Intervals, SaveAnswers, SaveScores
from .stress_test import StressTest
from .tracking import TrackingMetrics
from .wandb_records import WandbRecords

__all__ = [
    "Intervals",
    "MetricsLogger",
    "SaveAnswers",
    "SaveScores",
    "StressTest",
    "TrackingMetrics",
    "TrainingCurves",
    "WandbRecords",
]
