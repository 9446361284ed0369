"""DataLoader: starting a pass, and the wait for each batch. bindings/fetch.cpp does the work of every fetch."""

from __future__ import annotations

from collections import UserDict
from types import ModuleType
from typing import Any

from torch.utils.data import dataloader

from ... import _containment, _core
from ..wrapping import time_calls


def _tag(iterator: Any, loader: object, sampler: object, workers: int) -> tuple[int, int | None, int, object]:
    """An iterator doesn't refer to its loader, so it is given what each fetch needs to know."""
    size = getattr(sampler, "batch_size", None)
    pids = tuple(worker.pid for worker in getattr(iterator, "_workers", ()))
    tag = iterator._stepwatch_loader = (id(loader), size if type(size) is int and size >= 0 else None, workers, pids)
    return tag


def _tag_stray_iterator(iterator: Any) -> object:
    """For one that was made before the recording began, or by a subclass's own `__iter__`."""
    sampler = getattr(iterator, "_index_sampler", iterator)
    return _tag(iterator, sampler, sampler, getattr(iterator, "_num_workers", 0))


def install(torch: ModuleType) -> None:
    original_iter = dataloader.DataLoader.__iter__

    def begin_pass(loader: Any) -> Any:
        had_workers = getattr(loader, "_iterator", None) is not None
        iterator: Any = original_iter(loader)
        with _containment.contained("cannot describe a loader"):
            _, batch_size, workers, _ = _tag(iterator, loader, loader.batch_sampler, loader.num_workers)
            if not loader.persistent_workers:  # Then it would be a cycle.
                iterator._stepwatch_owner = loader  # Or the next loader could get its id while this pass goes on.
            _core.describe_loader(workers, workers > 0 and not had_workers, batch_size)
        return iterator

    _core.configure_fetch(torch.Tensor, UserDict, _tag_stray_iterator)
    time_calls(dataloader._BaseDataLoaderIter, "__next__", _core.FETCH)
    time_calls(dataloader.DataLoader, "__iter__", _core.ITER, recorded=begin_pass)
