"""Waiting for other ranks in torch.distributed's functions. None of it enters a collective."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from ... import _containment, _properties
from ..._core import COMMUNICATION, LAUNCH
from ..wrapping import NO_SOURCE, time_calls, time_functions, timed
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


def _inner_cell(collective: Any) -> Any:
    """The cell from which a decorator, such as PyTorch's for logging, calls the real function.

    A hook in there leaves the public function itself: torch.compile knows it, and the job may have imported it.
    """
    return collective.__closure__[collective.__code__.co_freevars.index("func")]


def _hook_collective(cell: Any, activity: int) -> None:
    parameters = list(inspect.signature(cell.cell_contents).parameters)
    async_op = parameters.index("async_op") if "async_op" in parameters else -1
    time_calls(cell, "cell_contents", activity, source=NO_SOURCE, async_op=async_op)


def _hook_coalescing(cell: Any) -> None:
    """The collectives within `with _coalescing_manager(...)` are launched as it is left, and may return no `Work`."""
    manage = contextlib.contextmanager(cell.cell_contents)
    leave = timed(contextlib.ExitStack.close, LAUNCH, source=NO_SOURCE)
    position = list(inspect.signature(manage).parameters).index("async_ops")

    @functools.wraps(cell.cell_contents)
    def coalesce(*args: Any, **kwargs: Any) -> Iterator[object]:
        with contextlib.ExitStack() as stack:
            yield stack.enter_context(manage(*args, **kwargs))
            if not (args[position] if position < len(args) else kwargs.get("async_ops")):
                leave(stack)

    cell.cell_contents = coalesce


def hook_functional_collectives(module: ModuleType) -> None:
    """DTensor's. They are waited for when their result is first used or, in a backward pass, at once."""
    time_functions(module, COMMUNICATION, "wait_tensor")


def _note_ranks(c10d: Any) -> None:
    """mp.spawn tells a process its rank only through the group, and a job may fail before its first step."""
    update_group = c10d._update_default_pg

    @functools.wraps(update_group)
    def update_and_describe(*args: Any, **kwargs: Any) -> None:
        update_group(*args, **kwargs)
        _properties.describe_process()

    c10d._update_default_pg = update_and_describe


def install(torch: ModuleType) -> None:
    distributed = torch.distributed
    if not distributed.is_available():
        return
    with _containment.contained("cannot see ranks being assigned in this version of PyTorch"):
        _note_ranks(distributed.distributed_c10d)
    # What may be missing comes first. With only some of the waits timed, a slow rank would hide in the others.
    collectives = [
        (_inner_cell(getattr(distributed, name)), activity)
        for names, activity in ((_LAUNCHING, LAUNCH), (_BLOCKING, COMMUNICATION))
        for name in names
        if hasattr(distributed, name)
    ]
    coalescing = _inner_cell(distributed._coalescing_manager)
    ddp.install(distributed)
    for cell, activity in collectives:
        _hook_collective(cell, activity)
    _hook_coalescing(coalescing)
    time_functions(distributed.Work, COMMUNICATION, "wait")
    time_functions(distributed.ProcessGroup, COMMUNICATION, "monitored_barrier")
