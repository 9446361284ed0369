"""torchpack's trackers, for Lightning."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .. import _utilization
from .._core import callbacks
from .._throughput import ThroughputMeter
from ._base import Callback, log


class _EpochTracker(Callback):
    _meter: ThroughputMeter | callbacks.UtilizationMeter

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        self.on_train_epoch_start(trainer, pl_module)  # An epoch that is resumed in the middle has no start of its own.

    def on_train_epoch_start(self, trainer: Any, pl_module: Any) -> None:
        if trainer.is_global_zero:
            self._meter.begin_epoch()

    def on_train_batch_end(self, trainer: Any, pl_module: Any, outputs: Any, batch: Any, batch_idx: int) -> None:
        self._meter.end_step()


class ThroughputTracker(_EpochTracker):
    """Logs each epoch's steps a second or, given `samples_per_step`, its samples a second.

    As in torchpack, a step is one batch, whether or not gradients are accumulated.
    """

    def __init__(self, *, samples_per_step: int | None = None) -> None:
        self.samples_per_step = samples_per_step
        self._meter = ThroughputMeter(samples_per_step)

    def on_train_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        log(trainer, self._meter.end_epoch(), trainer.global_step)


class GPUUtilizationTracker(_EpochTracker):
    """Logs each epoch's mean GPU utilisation, in percent.

    `devices` holds indices or UUIDs, as CUDA_VISIBLE_DEVICES does, which is the default.
    """

    def __init__(self, *, devices: Sequence[int | str] | None = None) -> None:
        self.devices = devices
        self._meter: callbacks.UtilizationMeter = _utilization.make_meter(devices)

    def on_train_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        log(trainer, _utilization.end_epoch(self._meter), trainer.global_step)

    def on_train_end(self, trainer: Any, pl_module: Any) -> None:
        self._meter.stop()

    def on_exception(self, trainer: Any, pl_module: Any, exception: BaseException) -> None:
        self._meter.stop()
