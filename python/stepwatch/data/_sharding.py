"""Reads an iterable dataset with some workers, for src/tuner/sharding.hpp to judge."""

from __future__ import annotations

import functools
import random
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils.data import DataLoader, get_worker_info

from .._core import Error, tuner
from . import _batches, _fork, _trial
from ._loader_process import LoaderProcess
from ._watchdog import Watchdog

_MIN_BATCHES = 4  # Workers take turns, so this is two batches of each.
_MIN_READING_S = 0.25  # From the first batch, so that the end of a short stream is seen.
_MAX_CHECK_S = 30
_REPEATED_SAMPLES = 8

# The digests of the samples that each worker gave first, and whether the dataset ended.
Reading = tuple[list[list[int]], bool]


def _read(
    loader: DataLoader[Any], watchdog: Watchdog, workers: int, same_seed: bool, min_samples: int
) -> Iterator[Reading]:
    clone = _trial.clone_loader(
        loader,
        tuner.Setting(workers, 2, False, False),
        collate_fn=functools.partial(_digests, loader.batch_sampler is not None),
        worker_init_fn=functools.partial(_set_same_seed, loader.worker_init_fn) if same_seed else loader.worker_init_fn,
        drop_last=False,
        in_order=True,
    )
    streams: list[list[int]] = [[] for _ in range(workers)]
    begun = None
    for count, (worker, digests) in enumerate(_fork.never_free(iter(clone)), 1):
        watchdog.heartbeat()
        streams[worker] += digests
        begun = begun or time.monotonic()
        has_enough = count >= _MIN_BATCHES and sum(map(len, streams)) >= min_samples
        if has_enough and time.monotonic() - begun >= _MIN_READING_S:
            yield streams, False
            return
    yield streams, True


def reader(
    loader: DataLoader[Any], watchdog: Watchdog, on_poll: Callable[[str], None]
) -> Callable[[int, bool, int], Reading]:
    """For `tuner.detect_sharding`. Each reading has a process of its own, and `on_poll` is told what that does."""

    def read(workers: int, same_seed: bool, min_samples: int) -> Reading:
        what = f"checking the sharding with num_workers={workers}"
        job = functools.partial(_read, loader, watchdog, workers, same_seed, min_samples)
        with LoaderProcess(what, job, watchdog, functools.partial(on_poll, what)) as process:
            return process.receive()

    return read


def is_surely_sharded(loader: DataLoader[Any]) -> bool:
    """Workers that differ prove nothing if the stream is another each time, as from a generator without a seed."""
    read = reader(loader, Watchdog(_MAX_CHECK_S), lambda what: None)

    def first_samples() -> list[int]:
        return read(1, True, _REPEATED_SAMPLES)[0][0][:_REPEATED_SAMPLES]

    try:
        return tuner.detect_sharding(read) == tuner.Sharding.SHARDED and first_samples() == first_samples()
    except Error:
        return False


def _digests(is_batch: bool, fetched: Any) -> tuple[int, list[int]]:
    worker = get_worker_info()
    assert worker is not None
    return worker.id, [_batches.digest(sample) for sample in (fetched if is_batch else [fetched])]


def _set_same_seed(user_init: Callable[[int], None] | None, worker: int) -> None:
    """So that shuffling and augmentation don't pass for sharding."""
    if user_init is not None:
        user_init(worker)
    random.seed(0)
    torch.manual_seed(0)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(0)
