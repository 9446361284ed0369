from __future__ import annotations

from typing import Any

from .._throughput import ThroughputMeter
from ._base import Callback, log


class ThroughputTracker(Callback):
    """Logs each epoch's steps a second or, given `samples_per_step`, its samples a second.

    As in torchpack, a step is one batch, whether or not gradients are accumulated.
    """

    def __init__(self, *, samples_per_step: int | None = None) -> None:
        self.samples_per_step = samples_per_step
        self._meter = ThroughputMeter(samples_per_step)

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        self._meter.begin_epoch()  # An epoch that is resumed in the middle has no start of its own.

    def on_train_epoch_start(self, trainer: Any, pl_module: Any) -> None:
        self._meter.begin_epoch()

    def on_train_batch_end(self, trainer: Any, pl_module: Any, outputs: Any, batch: Any, batch_idx: int) -> None:
        self._meter.end_step()

    def on_train_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        log(trainer, self._meter.end_epoch(), trainer.global_step)
