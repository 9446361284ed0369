"""DataLoader: starting a pass, and the wait for each batch. bindings/fetch.cpp does the work of every fetch."""

from __future__ import annotations

from collections import UserDict
from types import ModuleType
from typing import Any

from torch.utils.data import dataloader

from ... import _containment, _core
from ..wrapping import tag_iterator, time_calls


def _batch_size(sampler: object) -> int | None:
    size = getattr(sampler, "batch_size", None)
    return size if type(size) is int and size >= 0 else None


def _pids(iterator: object) -> tuple[int, ...]:
    return tuple(worker.pid for worker in getattr(iterator, "_workers", ()))


def _tag_stray_iterator(iterator: Any) -> object:
    """For one that was made before the recording began, or by a subclass's own `__iter__`."""
    sampler = getattr(iterator, "_index_sampler", iterator)
    return tag_iterator(iterator, sampler, _batch_size(sampler), getattr(iterator, "_num_workers", 0), _pids(iterator))


def install(torch: ModuleType) -> None:
    original_iter = dataloader.DataLoader.__iter__

    def begin_pass(loader: Any) -> Any:
        had_workers = getattr(loader, "_iterator", None) is not None
        iterator: Any = original_iter(loader)
        with _containment.contained("cannot describe a loader"):
            batch_size, workers = _batch_size(loader.batch_sampler), loader.num_workers
            tag_iterator(iterator, loader, batch_size, workers, _pids(iterator))
            if not loader.persistent_workers:  # Then it would be a cycle.
                iterator._stepwatch_owner = loader  # Or the next loader could get its id while this pass goes on.
            _core.describe_loader(workers, workers > 0 and not had_workers, batch_size)
        return iterator

    _core.configure_fetch(torch.Tensor, UserDict, _tag_stray_iterator)
    time_calls(dataloader._BaseDataLoaderIter, "__next__", _core.FETCH)
    time_calls(dataloader.DataLoader, "__iter__", _core.ITER, recorded=begin_pass)
