from __future__ import annotations

import os
import time
import warnings
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from .. import _containment
from . import _dllogger
from ._base import Callback
from ._latency import LatencyMeter
from ._profiler import CudaProfiler


class _LogFile:
    """Replaces what the file held when this was made, and keeps what any copy of this has written since.

    Under ddp_spawn, `fit()` and `test()` each work on a fresh copy.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = Path(path).absolute()
        self._old_version = self._version()

    def _version(self) -> tuple[int, int] | None:
        if not self._path.is_file():
            return None
        status = self._path.stat()
        return status.st_mtime_ns, status.st_size

    def prepare(self) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._path.open("w" if self._version() == self._old_version else "a").close()

    def append(self, line: str) -> None:
        with _containment.contained(f"cannot write {self._path}"), self._path.open("a") as file:
            file.write(line + "\n")


def _last_saves(trainer: Any) -> list[object]:
    """Changes when a ModelCheckpoint saves. If it saves only weights, no callback is told."""
    return [getattr(callback, "_last_global_step_saved", None) for callback in trainer.checkpoint_callbacks]


class PerformanceLoggingCallback(Callback):
    """Logs throughput and latency as DLLogger lines, to `log_file` and to stdout.

    `global_batch_size` is the samples in one batch of all ranks. The first `warmup_steps` batches of training, and of
    testing, are left out. `profile` runs the CUDA profiler from then on.
    """

    def __init__(
        self, log_file: str | os.PathLike[str], global_batch_size: int, warmup_steps: int = 0, profile: bool = False
    ) -> None:
        self.global_batch_size = global_batch_size
        self.warmup_steps = warmup_steps
        self.profile = profile
        self._training = LatencyMeter(global_batch_size, warmup_steps)
        self._testing = LatencyMeter(global_batch_size, warmup_steps)
        self._file = _LogFile(log_file)
        self._profiler = CudaProfiler()
        self._created = datetime.now(timezone.utc)
        self._saves: list[object] = []

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        if trainer.is_global_zero and stage in ("fit", "test"):
            self._file.prepare()

    def on_train_batch_start(self, trainer: Any, pl_module: Any, batch: Any, batch_idx: int) -> None:
        if (saves := _last_saves(trainer)) != self._saves:
            self._saves = saves
            self._training.interrupt()
        self._begin_batch(self._training)

    def on_train_batch_end(self, trainer: Any, pl_module: Any, outputs: Any, batch: Any, batch_idx: int) -> None:
        self._training.end_batch(time.monotonic_ns())

    def on_validation_start(self, trainer: Any, pl_module: Any) -> None:
        self._training.interrupt()

    def on_save_checkpoint(self, trainer: Any, pl_module: Any, checkpoint: Any) -> None:
        self._training.interrupt()

    def on_train_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        if trainer.is_global_zero:
            self._log(self._training)

    def on_train_end(self, trainer: Any, pl_module: Any) -> None:
        self._finish(trainer, self._training, "training")

    def on_test_batch_start(
        self, trainer: Any, pl_module: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        self._begin_batch(self._testing)

    def on_test_end(self, trainer: Any, pl_module: Any) -> None:
        self._finish(trainer, self._testing, "testing")

    def on_exception(self, trainer: Any, pl_module: Any, exception: BaseException) -> None:
        self._stop()

    def _begin_batch(self, meter: LatencyMeter) -> None:
        if self.profile and meter.is_warm():
            self._profiler.start()
        meter.begin_batch(time.monotonic_ns())

    def _stop(self) -> None:
        self._profiler.stop()
        self._training.interrupt()
        self._testing.interrupt()

    def _finish(self, trainer: Any, meter: LatencyMeter, activity: str) -> None:
        self._stop()
        if trainer.is_global_zero and not self._log(meter):
            warnings.warn(
                f"PerformanceLoggingCallback has nothing to log: {activity} had fewer than two batches after the "
                f"{self.warmup_steps} of warm-up",
                stacklevel=1,
            )

    def _log(self, meter: LatencyMeter) -> bool:
        if not (metrics := meter.metrics()):
            return False
        now = datetime.now(timezone.utc)
        self._file.append(_dllogger.file_line(metrics, now, self._created))
        print(_dllogger.stdout_line(metrics, now), flush=True)
        return True
