"""Tuning a DataLoader. src/tuner/search.hpp chooses the trials, and this runs them."""

from __future__ import annotations

import functools
import json
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch.utils.data import DataLoader, IterableDataset, IterDataPipe

from .. import _arguments, _torch_distributed
from .._core import Error, tuner
from . import _ranks, _sharding, _trial
from ._loader_process import LoaderError, LoaderProcess, OutOfTimeError
from ._progress import Progress
from ._watchdog import Watchdog

_Value = TypeVar("_Value")


@dataclass(frozen=True)
class Trial:
    """One measurement. docs/reference/loader-tuner.md explains the fields."""

    kwargs: dict[str, Any]
    batches_per_s: float
    samples_per_s: float | None
    batches: int
    startup_s: float | None
    seconds: float
    whole_epochs: bool
    to_device: bool
    stale: bool


class TuneResult:
    """What `tune` found. Printing it gives the report."""

    def __init__(self, text: str, json_text: str) -> None:
        self._text = text
        self._json = json_text
        summary = self.summary()
        self.kwargs: dict[str, Any] = summary["kwargs"]
        self.bottleneck: str = summary["bottleneck"]
        self.warnings: list[str] = summary["warnings"]
        self.trials = [Trial(**trial) for trial in summary["trials"]]

    def summary(self) -> dict[str, Any]:
        """The JSON report."""
        summary: dict[str, Any] = json.loads(self._json)
        return summary

    def __str__(self) -> str:
        return self._text.rstrip("\n")

    __repr__ = __str__


def tune(
    loader: DataLoader[Any],
    *,
    step_time: float | None = None,
    max_time_seconds: float = 60,
    local_ranks: int | None = None,
) -> TuneResult:
    """Finds the cheapest DataLoader arguments within 5% of the best rate. `loader` is left as it is.

    With `step_time`, the seconds that training spends on a batch, it finds the cheapest that keep up with that.
    `local_ranks` is how many ranks will share this host: by default, as many as the launcher started here.
    """
    loader = getattr(loader, "base_dataloader", loader)  # Accelerate wraps the real one.
    if not isinstance(loader, DataLoader):
        raise TypeError(f"tune takes a torch.utils.data.DataLoader, not {type(loader).__name__}")
    if isinstance(loader.dataset, IterDataPipe) and _torch_distributed.if_initialized():
        raise Error("a DataPipe's loader enters collectives, which trials can't; tune it before init_process_group")
    step_s = _arguments.seconds("step_time", step_time) if step_time else 0.0
    watchdog = Watchdog(_arguments.seconds("max_time_seconds", max_time_seconds))
    if local_ranks is not None:
        local_ranks = _arguments.count("local_ranks", local_ranks, 1)

    with Progress() as progress:
        trials = _TrialBackend(loader, watchdog, progress)
        tuning = tuner.tune(
            run=trials.run_trial,
            given=_setting_of(loader),
            step_s=step_s,
            budget_s=watchdog.limit_s,
            deadline_s=watchdog.deadline,
            epoch_batches=_epoch_batches(loader),
            batch_size=_batch_size(loader),
            sharding=trials.sharding(),
            gpu=trials.gpu(),
            local_ranks=local_ranks,
            likely_local_ranks=_likely_local_ranks(),
        )
    if trials.failure_without_workers is not None:
        tuning.add_note(f"The loader works only with workers. With {trials.failure_without_workers}")
    if tuning.workers == 0 and loader.num_workers > 0:
        if loader.timeout or loader.multiprocessing_context:
            tuning.add_note("Without workers, DataLoader takes no timeout or multiprocessing_context.")
        if loader.worker_init_fn:
            tuning.add_note("Without workers, worker_init_fn isn't called.")
    result = TuneResult(tuning.text(), tuning.json())
    for warning in result.warnings:
        warnings.warn(warning, stacklevel=2)
    return result


class _TrialBackend:
    """Runs one loader in processes of its own, under one time limit."""

    def __init__(self, loader: DataLoader[Any], watchdog: Watchdog, progress: Progress) -> None:
        self._loader = loader
        self._watchdog = watchdog
        self._progress = progress
        self._has_run_trial = False
        self.failure_without_workers: LoaderError | None = None

    def run_trial(self, plan: tuner.TrialPlan) -> bytes | None:
        if plan.setting.workers == 0 and self.failure_without_workers is not None:
            return None
        is_first, self._has_run_trial = not self._has_run_trial, True
        try:
            return self._run(str(plan.setting), functools.partial(_trial.run, self._loader, plan, self._watchdog))
        except OutOfTimeError:
            return None
        except LoaderError as error:
            # The dataset may rely on worker_init_fn. If it is just broken, the next trial fails on the same samples.
            if not (is_first and self._loader.num_workers > 0):
                raise
            self.failure_without_workers = error
            return None

    def sharding(self) -> tuner.Sharding:
        if not isinstance(self._loader.dataset, IterableDataset):
            return tuner.Sharding.MAP_STYLE
        return tuner.detect_sharding(_sharding.reader(self._loader, self._watchdog, self._show))

    def gpu(self) -> tuner.GpuState:
        if torch.cuda.device_count() == 0:  # Unlike is_available(), this doesn't spoil CUDA for forks.
            return tuner.GpuState.ABSENT
        return tuner.GpuState.USABLE if self._run("looking at the GPU", _trial.probe_gpu) else tuner.GpuState.TAKEN

    def _show(self, what: str) -> None:
        self._progress.show(what, self._watchdog.share_spent)

    def _run(self, what: str, job: Callable[[], Iterator[_Value]]) -> _Value:
        with LoaderProcess(what, job, self._watchdog, functools.partial(self._show, what)) as process:
            return process.receive()


def _setting_of(loader: DataLoader[Any]) -> tuner.Setting:
    workers = loader.num_workers
    prefetch = (loader.prefetch_factor or 2) if workers else 0
    return tuner.Setting(workers, prefetch, bool(workers and loader.persistent_workers), bool(loader.pin_memory))


def _epoch_batches(loader: DataLoader[Any]) -> int | None:
    try:
        if not isinstance(loader.dataset, IterableDataset):
            return DataLoader.__len__(loader) or None
        # len(loader) would be noted in the loader.
        return -(-len(loader.dataset) // (loader.batch_size or 1)) or None  # type: ignore[arg-type]
    except (TypeError, NotImplementedError, OverflowError):
        return None


def _batch_size(loader: DataLoader[Any]) -> int | None:
    size = getattr(loader.batch_sampler, "batch_size", None)
    return size if isinstance(size, int) else None


def _likely_local_ranks() -> int:
    """For launchers that don't say, such as mp.spawn: one rank for each GPU, or else all of them."""
    return min(_ranks.world_size(), torch.cuda.device_count() or _ranks.world_size())
