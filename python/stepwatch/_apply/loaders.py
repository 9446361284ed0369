"""The arguments of every DataLoader. They are set once it is made, so its subclasses need not take them."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

from .. import _containment, _patching, _torch_compile
from .edits import Change

_CONSTRUCTORS = (
    "torch.utils.data.dataloader:DataLoader.__init__",
    "torchdata.stateful_dataloader.stateful_dataloader:StatefulDataLoader.__init__",
)
_NEED_WORKERS = ("persistent_workers", "prefetch_factor")
_WITHOUT_WORKERS = {"persistent_workers": False, "prefetch_factor": None, "timeout": 0}
_DEFAULT_PREFETCH = 2

_changes: list[Change] = []
_sharding: dict[int, tuple[weakref.ref[object], bool]] = {}  # By dataset. A job may make a loader for each epoch.


def _may_repeat_samples(loader: Any, workers: int) -> bool:
    dataset = loader.dataset
    if not isinstance(dataset, _patching.torch().utils.data.IterableDataset) or workers <= max(loader.num_workers, 1):
        return False
    from ..data._sharding import is_surely_sharded

    known = _sharding.get(id(dataset))
    if known is None or known[0]() is not dataset:
        known = _sharding[id(dataset)] = weakref.ref(dataset), is_surely_sharded(loader)
    return not known[1]


def _why_not(change: Change, loader: Any) -> str | None:
    if change.setting in _NEED_WORKERS and loader.num_workers == 0:
        return "the loader has no workers"
    if change.setting == "num_workers" and _may_repeat_samples(loader, change.value):
        return f"each worker might give all the samples of the IterableDataset {type(loader.dataset).__name__}"
    return None


def _set(change: Change, loader: Any) -> None:
    if getattr(loader, change.setting) == change.value:
        return
    if reason := _why_not(change, loader):
        change.note_refused(reason)
        return
    vars(loader)[change.setting] = change.value  # DataLoader refuses to set some.
    change.note_made(f"{change.setting}={change.value}", call=type(loader).__name__)
    if loader.num_workers > 0:
        loader.prefetch_factor = loader.prefetch_factor or _DEFAULT_PREFETCH
        return
    for name, value in _WITHOUT_WORKERS.items():
        if getattr(loader, name) not in (value, _DEFAULT_PREFETCH):
            change.note_made(f"{name}={value}", call=type(loader).__name__)
    vars(loader).update(_WITHOUT_WORKERS)
    loader.multiprocessing_context = None


def _construct(original: Callable[..., None], loader: Any, /, *args: Any, **kwargs: Any) -> None:
    original(loader, *args, **kwargs)
    for change in sorted(_changes, key=lambda each: each.setting in _NEED_WORKERS):
        with _containment.contained(f"cannot apply {change}"):
            _set(change, loader)


def set_argument(change: Change) -> None:
    if not _changes:
        for constructor in _CONSTRUCTORS:
            _patching.wrap_when_imported(constructor, _construct, "change loaders")
    _changes.append(change)


_torch_compile.never_compile(globals())
