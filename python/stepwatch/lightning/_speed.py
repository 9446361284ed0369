from __future__ import annotations

import time
from typing import Any

from ._base import Callback, is_logging_step, log, step_under_way


class _Times:
    """Each is None while there is nothing to measure from it."""

    epoch_begin_ns: int | None = None
    batch_begin_ns: int | None = None
    batch_end_ns: int | None = None
    max_unlogged_ms = 0.0

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(self), ()  # They mean nothing in another process.


class SpeedMonitor(Callback):
    """Logs the time within batches, between batches and of epochs. `verbose` prints every batch's time."""

    def __init__(
        self, intra_step_time: bool = True, inter_step_time: bool = True, epoch_time: bool = True, verbose: bool = False
    ) -> None:
        self.verbose = verbose
        self._logs_intra_step, self._logs_inter_step, self._logs_epoch = intra_step_time, inter_step_time, epoch_time
        self._is_logging_step = False
        self._times = _Times()

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        self._times.batch_end_ns = None

    def on_train_epoch_start(self, trainer: Any, pl_module: Any) -> None:
        self._times.epoch_begin_ns = time.monotonic_ns()
        self._times.batch_end_ns = None

    def on_train_batch_start(self, trainer: Any, pl_module: Any, batch: Any, batch_idx: int) -> None:
        self._is_logging_step = is_logging_step(trainer, step_under_way(trainer))
        times = self._times
        times.batch_begin_ns = time.monotonic_ns()
        end_ns, times.batch_end_ns = times.batch_end_ns, None
        if self._logs_inter_step and self._is_logging_step and end_ns is not None:
            log(trainer, {"time/inter_step (ms)": (times.batch_begin_ns - end_ns) / 1e6}, trainer.global_step)

    def on_train_batch_end(self, trainer: Any, pl_module: Any, outputs: Any, batch: Any, batch_idx: int) -> None:
        times = self._times
        times.batch_end_ns = time.monotonic_ns()
        begin_ns, times.batch_begin_ns = times.batch_begin_ns, None
        if not self._logs_intra_step or begin_ns is None:
            return
        batch_ms = (times.batch_end_ns - begin_ns) / 1e6
        max_ms = max(times.max_unlogged_ms, batch_ms)
        times.max_unlogged_ms = 0.0 if self._is_logging_step else max_ms
        if self._is_logging_step:
            log(trainer, {"time/intra_step (ms)": batch_ms, "time/intra_step_max (ms)": max_ms}, trainer.global_step)
        if self.verbose:
            pl_module.print(f"time/intra_step (ms): {batch_ms}")

    def on_train_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        begin_ns, self._times.epoch_begin_ns = self._times.epoch_begin_ns, None
        if self._logs_epoch and begin_ns is not None:
            log(trainer, {"time/epoch (s)": (time.monotonic_ns() - begin_ns) / 1e9}, trainer.global_step)

    def on_validation_start(self, trainer: Any, pl_module: Any) -> None:
        self._times.batch_end_ns = None

    def on_test_start(self, trainer: Any, pl_module: Any) -> None:
        self._times.batch_end_ns = None
