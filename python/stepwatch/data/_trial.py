"""One trial of the tuner, as its runner carries it out."""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch.utils.data import DataLoader

from .._core import tuner
from . import _batches, _fork
from ._watchdog import Watchdog


def clone_loader(loader: DataLoader[Any], setting: tuner.Setting, **changes: Any) -> DataLoader[Any]:
    """A plain DataLoader with all of `loader`'s parts. A subclass might reach for workers that are the caller's."""
    clone = DataLoader.__new__(DataLoader)
    vars(clone).update(
        vars(loader),
        num_workers=setting.workers,
        prefetch_factor=setting.prefetch or None,
        persistent_workers=setting.persistent,
        pin_memory=setting.pinned,
        timeout=loader.timeout if setting.workers else 0,
        _iterator=None,
        **changes,
    )
    return _fork.never_free(clone)


class _Rotated:
    """A sampler whose first epoch starts some way in, and ends with what it skipped."""

    def __init__(self, sampler: Iterable[Any], skipped: int) -> None:
        self._sampler = sampler
        rest = iter(sampler)
        next(itertools.islice(rest, skipped, skipped), None)
        self._first_epoch: Iterator[Any] | None = itertools.chain(rest, self._start(skipped))

    def _start(self, length: int) -> Iterator[Any]:
        yield from itertools.islice(self._sampler, length)

    def __iter__(self) -> Iterator[Any]:
        # As a generator, this takes the first epoch only when it is read: a loader calls iter() twice to begin with.
        first_epoch, self._first_epoch = self._first_epoch, None
        yield from self._sampler if first_epoch is None else first_epoch


def run(loader: DataLoader[Any], plan: tuner.TrialPlan, watchdog: Watchdog) -> Iterator[bytes]:
    collating_s = 0.0

    def timed_collate(samples: Any) -> Any:
        nonlocal collating_s
        before = time.thread_time()
        batch = loader.collate_fn(samples)
        collating_s += time.thread_time() - before
        return batch

    changes: dict[str, Any] = {} if plan.setting.workers else {"collate_fn": timed_collate}
    if plan.first_batch > 0:
        name = "sampler" if loader.batch_sampler is None else "batch_sampler"
        changes[name] = _Rotated(getattr(loader, name), plan.first_batch)
    clone = clone_loader(loader, plan.setting, **changes)
    if plan.to_device:
        _copy_to_device(torch.zeros(1))  # CUDA takes a while to start.
    sizes = None
    meter = tuner.TrialMeter(plan)
    while not meter.is_done():
        batches = iter(clone)
        meter.workers = [worker.pid for worker in getattr(batches, "_workers", [])]
        for batch in batches:
            sizes = sizes or _batches.sizes(batch)
            if plan.to_device:
                _copy_to_device(batch)
            meter.on_batch()
            watchdog.heartbeat()
            if meter.is_done():
                break
        else:
            meter.on_epoch_end()
    yield meter.result(*sizes or (0, 0), collating_s)


def _copy_to_device(batch: Any) -> None:
    for leaf in _batches.leaves(batch):
        if torch.is_tensor(leaf):
            leaf.to("cuda", non_blocking=True)
    torch.cuda.synchronize()


def probe_gpu() -> Iterator[bool]:
    """Whether a fork of the caller can use the GPU."""
    try:
        _copy_to_device(torch.zeros(1))
    except (RuntimeError, AssertionError):
        yield False
    else:
        yield True
