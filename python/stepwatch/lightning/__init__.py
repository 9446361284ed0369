"""Callbacks for the Trainers of `lightning` and `pytorch_lightning`. See docs/reference/callbacks.md."""

from ._performance import PerformanceLoggingCallback
from ._speed import SpeedMonitor
from ._stepwatch import StepwatchCallback
from ._trackers import GPUUtilizationTracker, ThroughputTracker

__all__ = [
    "GPUUtilizationTracker",
    "PerformanceLoggingCallback",
    "SpeedMonitor",
    "StepwatchCallback",
    "ThroughputTracker",
]
