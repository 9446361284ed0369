"""Waiting for other ranks in torch.distributed's functions. None of it enters a collective."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import torch

from ... import _containment, _core, _process_groups, _properties, _torch_compile
from ..._core import COMMUNICATION, LAUNCH
from ..calls import NO_SOURCE, Observation, observe_calls, time_calls, time_functions
from . import ddp

# A version of PyTorch needn't have them all. Under NCCL these only launch; under gloo they go on to `Work.wait`.
_LAUNCHING = {
    "all_reduce": ("all_reduce", "all_reduce_coalesced"),
    "all_gather": ("all_gather", "all_gather_single", "all_gather_into_tensor", "all_gather_coalesced"),
    "reduce_scatter": ("reduce_scatter", "reduce_scatter_single", "reduce_scatter_tensor"),
    "all_to_all": ("all_to_all", "all_to_all_single"),
    **{name: (name,) for name in ("reduce", "broadcast", "gather", "scatter", "send", "recv")},
}
# These block the host under any back end.
_BLOCKING = {
    "barrier": ("barrier",),
    **{kind: (f"{kind}_object",) for kind in ("all_gather", "gather")},
    **{kind: (f"{kind}_object_list",) for kind in ("broadcast", "scatter", "send", "recv")},
}
# These wait for nothing.
_STARTING = {"send": ("isend",), "recv": ("irecv",)}
# DTensor's, under their names since PyTorch 2.13 or else before. Each takes its tensor first, and has a `group`.
_FUNCTIONAL = {
    "all_reduce": ("all_reduce",),
    "all_gather": ("all_gather_single", "all_gather_tensor"),
    "reduce_scatter": ("reduce_scatter_single", "reduce_scatter_tensor"),
    "all_to_all": ("all_to_all_single",),
}


def _async_op(collective: Any) -> int:
    parameters = list(inspect.signature(collective).parameters)
    return parameters.index("async_op") if "async_op" in parameters else -1


def _leave(stack: contextlib.ExitStack) -> None:
    stack.close()


def _hook_coalescing(manager: Any) -> None:
    """The collectives within `with _coalescing_manager(...)` are launched as it is left, and may return no `Work`."""
    cell = manager.__closure__[manager.__code__.co_freevars.index("func")]  # The generator that contextlib runs.
    manage = contextlib.contextmanager(cell.cell_contents)
    position = list(inspect.signature(manage).parameters).index("async_ops")
    _core.hook(_leave, LAUNCH, source=NO_SOURCE)

    @functools.wraps(cell.cell_contents)
    def coalesce(*args: Any, **kwargs: Any) -> Iterator[object]:
        with contextlib.ExitStack() as stack:
            yield stack.enter_context(manage(*args, **kwargs))
            if not (args[position] if position < len(args) else kwargs.get("async_ops")):
                _leave(stack)

    cell.cell_contents = coalesce


def _name_functional(module: Any, kind: str, name: str) -> None:
    position = list(inspect.signature(getattr(module, name)).parameters).index("group")
    guard = _containment.contained("cannot tell DTensor's collectives apart in this version of PyTorch")

    def note(*args: Any, **kwargs: Any) -> Observation:
        if not _core.wants(COMMUNICATION):  # Such as while it is compiled, when sizes may be symbols.
            return
        with guard, torch._C.DisableTorchFunction(), _torch_compile.uncompiled():
            group = args[position] if position < len(args) else kwargs["group"]
            if isinstance(group, tuple):
                group = group[0].get_group(group[1])
            elif hasattr(group, "get_group"):  # A mesh of one dimension.
                group = group.get_group()
            elif isinstance(group, str):
                group = module.c10d._resolve_process_group(group)
            if args and isinstance(group, torch.distributed.ProcessGroup):
                pieces = group.size() if kind == "all_gather" else 1
                _core.note_collective(_core.collective(kind, group, pieces * args[0].nbytes))
        yield None

    observe_calls(module, name, note)


def hook_functional_collectives(module: ModuleType) -> None:
    """DTensor's. They are waited for when their result is first used or, in a backward pass, at once."""
    time_functions(module, COMMUNICATION, "wait_tensor")
    for kind, names in _FUNCTIONAL.items():
        _name_functional(module, kind, next(name for name in names if hasattr(module, name)))


def _number_group(group: object) -> int:
    with _torch_compile.uncompiled():
        return _process_groups.number_of(group)


def _note_ranks(*args: object, **kwargs: object) -> Observation:
    """mp.spawn tells a process its rank only through the group, and a job may fail before its first step."""
    yield None
    _process_groups.forget_default()
    _properties.describe_process()


def install(module: ModuleType) -> None:
    distributed = module.distributed
    if not distributed.is_available():
        return
    with _containment.contained("cannot see ranks being assigned in this version of PyTorch"):
        observe_calls(distributed.distributed_c10d, "_update_default_pg", _note_ranks)
    _core.configure_collectives(distributed.ProcessGroup, _number_group)
    # What may be missing comes first. With only some of the waits timed, a slow rank would hide in the others.
    ddp.install(distributed)
    _hook_coalescing(distributed._coalescing_manager)
    for kinds, activity in ((_LAUNCHING, LAUNCH), (_BLOCKING, COMMUNICATION), (_STARTING, None)):
        for kind, names in kinds.items():
            for name in names:
                if function := getattr(distributed, name, None):
                    time_calls(distributed, name, activity, source=NO_SOURCE, async_op=_async_op(function), starts=kind)
    time_calls(distributed.Work, "wait", COMMUNICATION, source=NO_SOURCE, awaits="unknown")
    time_calls(distributed.ProcessGroup, "monitored_barrier", COMMUNICATION, source=NO_SOURCE, starts="barrier")
