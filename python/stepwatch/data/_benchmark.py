"""A loader's stages, one by one."""

from __future__ import annotations

import itertools
import logging
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from torch.utils.data import BatchSampler, DataLoader, IterableDataset

from .. import _arguments
from .._core import tuner
from . import _fork, _pipeline, _ranks
from ._loader_process import LoaderProcess
from ._progress import Progress
from ._timing import Timing, time_items, timing_of
from ._watchdog import Watchdog

_logger = logging.getLogger("stepwatch.data")

# From the indices to read, to the items to time.
_Items = Callable[[Iterator[Any]], Iterable[object]]


@dataclass(frozen=True)
class StageReport:
    """What `run_all` found. Printing it gives the table."""

    limiting_stage: str
    timings: list[Timing]
    _text: str = field(repr=False)

    def __str__(self) -> str:
        return self._text.rstrip("\n")


class DataLoaderBenchmark:
    """Times the stages of a loader that reads `dataset`, applies `mapper` and makes lists of the samples.

    Each method logs its figures at INFO to the logger `stepwatch.data`, and returns them. `max_time_seconds`
    limits each measurement. `total_batch_size` is over all ranks.
    """

    def __init__(
        self,
        dataset: Any,
        *,
        mapper: Callable[[Any], Any],
        sampler: Iterable[Any] | None = None,
        total_batch_size: int,
        num_workers: int = 0,
        max_time_seconds: float = 90,
    ) -> None:
        if isinstance(dataset, IterableDataset) or not hasattr(dataset, "__getitem__"):
            raise TypeError("the dataset must be a list or map-style; stepwatch.data.tune takes iterable ones")
        if (sampler is None or hasattr(dataset, "__len__")) and len(dataset) == 0:
            raise ValueError("the dataset is empty")
        self.dataset = _pipeline.SerialisedList(dataset) if isinstance(dataset, list) else dataset
        self.mapper = mapper
        self.sampler = sampler
        self.total_batch_size = _arguments.count("total_batch_size", total_batch_size, 1)
        self.num_workers = _arguments.count("num_workers", num_workers)
        self.max_time_seconds = _arguments.seconds("max_time_seconds", max_time_seconds, allow_inf=True)
        self.per_gpu_batch_size, rest = divmod(self.total_batch_size, _ranks.world_size())
        if rest:
            raise ValueError(f"total_batch_size {total_batch_size} does not divide among {_ranks.world_size()} ranks")
        self._samples_read = 0

    def benchmark_dataset(self, num_iter: int, warmup: int = 5) -> Timing:
        """Raw samples."""
        return self._time("Dataset Alone", lambda indices: (self.dataset[i] for i in indices), num_iter, warmup)

    def benchmark_mapper(self, num_iter: int, warmup: int = 5) -> Timing:
        """Samples and the mapper, in one process."""
        mapped = _pipeline.Mapped(self.dataset, self.mapper)
        label = "Single Process Mapper (sec/sample)"
        return self._time(label, lambda indices: (mapped[i] for i in indices), num_iter, warmup)

    def benchmark_workers(self, num_iter: int, warmup: int = 10) -> list[Timing]:
        """Loaders of 0, 1 and `num_workers` workers."""
        return [
            self._time(self._label(workers), self._loader(workers), num_iter, warmup, workers)
            for workers in sorted({0, 1, self.num_workers})
        ]

    def benchmark_IPC(self, num_iter: int, warmup: int = 10) -> Timing:  # noqa: N802
        """Workers that do the work and send nothing back."""
        loader = self._loader(self.num_workers, _pipeline.as_nothing)
        return self._time(f"{self._label(self.num_workers)} w/o comm", loader, num_iter, warmup, self.num_workers)

    def benchmark_distributed(self, num_iter: int, warmup: int = 10) -> list[Timing]:
        """Every rank at once. All must call it, and each gets the timings of all."""
        workers = self.num_workers
        label = f"DataLoader ({_ranks.world_size()} GPUs x {workers} workers, total bs={self.total_batch_size})"
        num_iter, warmup = _counts(num_iter, warmup, workers)
        watchdog = Watchdog(self.max_time_seconds)

        def job() -> Iterator[Any]:
            indices = self._unread_indices()
            begun = time.monotonic()
            batches = _fork.never_free(iter(self._loader(workers)(indices)))
            next(batches)
            watchdog.heartbeat()
            yield (paused := time.monotonic()) - begun
            deadline = watchdog.deadline + time.monotonic() - paused
            yield time_items(batches, num_iter, warmup, deadline, watchdog.heartbeat)

        def start() -> tuple[float, float]:
            startup_s = process.receive(finish_late=True)
            _logger.info("Dataloader startup time: %.2f seconds", startup_s)
            return startup_s, time.monotonic()

        def on_poll() -> None:
            progress.show(label, watchdog.heartbeats / (num_iter + warmup + 1))

        with Progress() as progress, LoaderProcess(label, job, watchdog, on_poll) as process:
            starts = _ranks.gather(start)  # This is the barrier.
            watchdog.postpone(time.monotonic() - starts[_ranks.rank()][1])
            times = _ranks.gather(lambda: process.receive(finish_late=True))
        self._count_as_read(watchdog.heartbeats, workers)
        timings = [timing_of(f"GPU{rank} {label}", each, starts[rank][0]) for rank, each in enumerate(times)]
        if _ranks.rank() == 0:
            for timing in timings:
                _logger.info("%s", timing)
        return timings

    def run_all(self, num_iter: int = 100, warmup: int = 10) -> StageReport:
        """Runs every benchmark, and prints one table on rank 0. All ranks must call it. The counts are batches."""
        _arguments.count("num_iter", num_iter, 1)
        samples = num_iter * self.per_gpu_batch_size

        def on_this_rank() -> list[Timing]:
            return [
                self.benchmark_dataset(samples, warmup),
                self.benchmark_mapper(samples, warmup),
                *self.benchmark_workers(num_iter, warmup),
                self.benchmark_IPC(num_iter, warmup),
            ]

        timings = _ranks.gather(on_this_rank)[0]  # So that all ranks come to one verdict.
        ranks = self.benchmark_distributed(num_iter, warmup)
        dataset, mapper, *loaders, without_transfer = map(_stage, timings)
        limiting_stage, text = tuner.report_stages(
            dataset=dataset,
            mapper=mapper,
            loaders=loaders,
            configured=loaders[min(self.num_workers, 2)],
            without_transfer=without_transfer,
            ranks=list(map(_stage, ranks)),
            workers=self.num_workers,
            batch_size=self.per_gpu_batch_size,
        )
        report = StageReport(limiting_stage, timings + ranks, text)
        if _ranks.rank() == 0:
            print(report, flush=True)
        return report

    def _label(self, workers: int) -> str:
        return f"DataLoader ({workers} workers, bs={self.per_gpu_batch_size})"

    def _loader(self, workers: int, collate: Callable[[list[Any]], Any] = _pipeline.as_list) -> _Items:
        return lambda indices: DataLoader(
            _pipeline.Mapped(self.dataset, self.mapper),
            batch_sampler=BatchSampler(indices, self.per_gpu_batch_size, drop_last=False),
            num_workers=workers,
            collate_fn=collate,
        )

    def _unread_indices(self) -> Iterator[Any]:
        """Each stage goes on where the last stopped, so that none finds its samples in a cache."""
        if self.sampler is None:
            indices = _pipeline.shuffled_shard(len(self.dataset), _ranks.rank(), _ranks.world_size())
        else:
            indices = _pipeline.repeated(self.sampler)
        first = next(itertools.islice(indices, self._samples_read, None))  # Skipped now, before any clock runs.
        return itertools.chain([first], indices)

    def _count_as_read(self, items: int, workers: int | None) -> None:
        self._samples_read += items if workers is None else (items + 2 * workers) * self.per_gpu_batch_size

    def _time(self, label: str, items: _Items, num_iter: int, warmup: int, workers: int | None = None) -> Timing:
        """`workers` is None where the items are samples."""
        num_iter, warmup = _counts(num_iter, warmup, workers or 0)
        watchdog = Watchdog(self.max_time_seconds)

        def job() -> Iterator[list[float]]:
            iterator = _fork.never_free(iter(items(self._unread_indices())))
            yield time_items(iterator, num_iter, warmup, watchdog.deadline, watchdog.heartbeat)

        def on_poll() -> None:
            progress.show(label, watchdog.heartbeats / max(num_iter + warmup, 1))

        with Progress() as progress, LoaderProcess(label, job, watchdog, on_poll) as process:
            timing = timing_of(label, process.receive(finish_late=True))
        self._count_as_read(watchdog.heartbeats, workers)
        _logger.info("%s", timing)
        return timing


def _counts(num_iter: int, warmup: int, workers: int) -> tuple[int, int]:
    scale = max(workers, 1)
    return _arguments.count("num_iter", num_iter) * scale, _arguments.count("warmup", warmup) * scale


def _stage(timing: Timing) -> tuner.Stage:
    return tuner.Stage(timing.label, timing.mean_s, timing.p5_s, timing.p95_s)
