"""Callbacks for torchpack's Trainer. docs/reference/callbacks.md compares them with torchpack's own."""

from __future__ import annotations

from collections.abc import Sequence

from . import _optional, _utilization
from ._core import callbacks
from ._throughput import ThroughputMeter

__all__ = ["GPUUtilizationTracker", "ThroughputTracker"]

(_torchpack,) = _optional.import_installed("torchpack.callbacks", needed_by=__name__)


class _EpochTracker(_torchpack.Callback):  # type: ignore[misc, name-defined]
    master_only = True
    _meter: ThroughputMeter | callbacks.UtilizationMeter

    def _before_epoch(self) -> None:
        self._meter.begin_epoch()

    def _trigger_step(self) -> None:
        self._meter.end_step()

    def _log(self, metrics: dict[str, float]) -> None:
        for tag, value in metrics.items():
            self.trainer.summary.add_scalar(tag, value)


class GPUUtilizationTracker(_EpochTracker):
    """Logs each epoch's mean GPU utilisation, in percent.

    `devices` holds indices or UUIDs, as CUDA_VISIBLE_DEVICES does, which is the default.
    """

    def __init__(self, *, devices: Sequence[int | str] | None = None) -> None:
        self.devices = devices
        self._meter: callbacks.UtilizationMeter = _utilization.make_meter(devices)

    def _trigger_epoch(self) -> None:
        self._log(_utilization.end_epoch(self._meter))

    def _after_train(self) -> None:
        self._meter.stop()


class ThroughputTracker(_EpochTracker):
    """Logs each epoch's steps a second or, given `samples_per_step`, its samples a second."""

    def __init__(self, *, samples_per_step: int | None = None) -> None:
        self.samples_per_step = samples_per_step
        self._meter = ThroughputMeter(samples_per_step)

    def _trigger_epoch(self) -> None:
        self._log(self._meter.end_epoch())
