"""DataLoader: starting a pass, and the wait for each batch. bindings/fetch.cpp and batch.cpp do the work."""

from __future__ import annotations

import functools
import weakref
from collections import UserDict
from types import ModuleType
from typing import Any

from torch.utils.data import BatchSampler, dataloader

from ... import _containment, _core
from ..calls import Observation, tag_iterator, time_calls
from .inspection import setup

_guard = _containment.contained("cannot describe a loader")
_known_loaders: dict[int, weakref.ref[object]] = {}


def _batch_size(sampler: object) -> int | None:
    size = getattr(sampler, "batch_size", None)
    return size if type(size) is int and size >= 0 else None


def _pids(iterator: object) -> tuple[int, ...]:
    return tuple(worker.pid for worker in getattr(iterator, "_workers", ()))


def _loader_id(sampler: object, dataset: object) -> int:
    """A pass keeps these two alive. It doesn't keep its loader, whose own id the next loader could get."""
    return id(sampler) * 31 + id(dataset)


def _forget_batches(loader_id: int, sampler: object, collate: object) -> None:
    _core.forget_batches(loader_id, collate is dataloader.default_collate, type(sampler) is BatchSampler)


def _forget_if_new(loader: Any, loader_id: int) -> None:
    """It may have the `loader_id` of one that is gone, or that collates in another way.

    No WeakSet: within compiled code, torch.compile would count that one's frames as the job's.
    """
    if (key := id(loader)) not in _known_loaders:
        _known_loaders[key] = weakref.ref(loader, functools.partial(_known_loaders.pop, key))
        _forget_batches(loader_id, loader.batch_sampler, loader.collate_fn)


def _tag_stray_iterator(iterator: Any) -> None:
    """For one that was made before the recording began, or by a subclass's own `__iter__`."""
    sampler = getattr(iterator, "_index_sampler", iterator)
    loader_id = _loader_id(sampler, getattr(iterator, "_dataset", None))
    _forget_batches(loader_id, sampler, getattr(iterator, "_collate_fn", None))
    tag_iterator(iterator, loader_id, _batch_size(sampler), getattr(iterator, "_num_workers", 0), _pids(iterator))


def begin_pass(loader: Any) -> Observation:
    with _guard:
        had_workers = loader.persistent_workers and getattr(loader, "_iterator", None) is not None
        loader_id = _loader_id(loader._index_sampler, loader.dataset)
        _forget_if_new(loader, loader_id)
        setup.note_pass(loader)
        iterator = yield loader_id
        batch_size, workers = _batch_size(loader.batch_sampler), loader.num_workers
        tag_iterator(iterator, loader_id, batch_size, workers, _pids(iterator))
        _core.describe_loader(workers, workers > 0 and not had_workers, batch_size)


def install(torch: ModuleType) -> None:
    _core.configure_batches(torch, UserDict)
    _core.learn_tensor_layout(torch.empty(3, 7, 0, 11, device="cpu"))  # No other member looks like these sizes.
    _core.configure_fetch(_tag_stray_iterator)
    time_calls(dataloader._BaseDataLoaderIter, "__next__", _core.FETCH)
    time_calls(dataloader.DataLoader, "__iter__", _core.ITER, observer=begin_pass)
