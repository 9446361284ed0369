"""Waiting for other ranks in torch.distributed's functions. None of it enters a collective."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from ... import _containment, _core, _properties
from ..._core import COMMUNICATION, LAUNCH
from ..calls import NO_SOURCE, Observation, observe_calls, time_calls, time_functions
from . import ddp

# A version of PyTorch needn't have them all. Under NCCL these only launch; under gloo they go on to `Work.wait`.
_LAUNCHING = (
    *("all_reduce", "all_reduce_coalesced", "reduce", "broadcast", "gather", "scatter", "send", "recv"),
    *("all_gather", "all_gather_single", "all_gather_into_tensor", "all_gather_coalesced"),
    *("reduce_scatter", "reduce_scatter_single", "reduce_scatter_tensor", "all_to_all", "all_to_all_single"),
)
# These block the host under any back end.
_BLOCKING = (
    *("barrier", "all_gather_object", "gather_object", "broadcast_object_list", "scatter_object_list"),
    *("send_object_list", "recv_object_list"),
)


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


def hook_functional_collectives(module: ModuleType) -> None:
    """DTensor's. They are waited for when their result is first used or, in a backward pass, at once."""
    time_functions(module, COMMUNICATION, "wait_tensor")


def _note_ranks(*args: object, **kwargs: object) -> Observation:
    """mp.spawn tells a process its rank only through the group, and a job may fail before its first step."""
    yield None
    _properties.describe_process()


def install(torch: ModuleType) -> None:
    distributed = torch.distributed
    if not distributed.is_available():
        return
    with _containment.contained("cannot see ranks being assigned in this version of PyTorch"):
        observe_calls(distributed.distributed_c10d, "_update_default_pg", _note_ranks)
    # What may be missing comes first. With only some of the waits timed, a slow rank would hide in the others.
    ddp.install(distributed)
    _hook_coalescing(distributed._coalescing_manager)
    for names, activity in ((_LAUNCHING, LAUNCH), (_BLOCKING, COMMUNICATION)):
        for name in names:
            if collective := getattr(distributed, name, None):
                time_calls(distributed, name, activity, source=NO_SOURCE, async_op=_async_op(collective))
    time_functions(distributed.Work, COMMUNICATION, "wait")
    time_functions(distributed.ProcessGroup, COMMUNICATION, "monitored_barrier")
