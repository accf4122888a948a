"""Callbacks that measure a run."""

from .metrics_logger import MetricsLogger

__all__ = ["MetricsLogger"]
