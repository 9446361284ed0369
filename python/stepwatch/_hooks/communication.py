"""Waiting for other ranks: in torch.distributed's functions, in DDP and in FSDP. None of it enters a collective."""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import Any

import torch

from .. import _containment, _core, _properties
from .._core import COMMUNICATION, LAUNCH
from .wrapping import NO_SOURCE, call_after, call_before_next, hook_library, is_dynamo_compiling, time_calls, timed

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


def _time(activity: int, owner: object, *names: str) -> None:
    for name in names:
        time_calls(owner, name, activity, source=NO_SOURCE)


def _inside_of(collective: Any) -> Any:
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


def _is_autograd_compiled() -> bool:
    """It would trace our hook. Its collectives are part of its graph."""
    return getattr(sys.modules.get("torch._dynamo.compiled_autograd"), "compiled_autograd_enabled", False)


def _with_final_wait(run_backward: Callable[..., Any], activity: int) -> Callable[..., Any]:
    """DDP waits for its gradients in a callback that the engine runs when the rest of a backward pass is done.

    Callbacks run in the order of their queueing, so one that is queued as the pass begins runs just before DDP's.
    This is below the `backward` hook, and so sees nested passes too: DDP's wait may end a reentrant checkpoint's.
    """
    queue_callback = torch.autograd.Variable._execution_engine.queue_callback  # To fail now, not in a backward pass.
    # A node takes hooks from a tensor, as in `Tensor.register_hook`, in a fraction of the time of `register_prehook`.
    carrier: Any = torch.empty(0, device="cpu")
    contained = _containment.contained_hook("torch", "communication")

    @functools.wraps(run_backward)
    def run(roots: Sequence[Any], /, *args: Any, **kwargs: Any) -> Any:
        if (
            is_dynamo_compiling()
            or not (kwargs.get("accumulate_grad") and _core.wants(COMMUNICATION))
            or _is_autograd_compiled()
        ):
            return run_backward(roots, *args, **kwargs)
        is_waiting, raised = False, True

        def begin_wait() -> None:
            nonlocal is_waiting
            is_waiting = True
            _core.begin_final_wait(activity)

        def queue_once(gradient: object) -> None:
            hooks.clear()
            queue_callback(begin_wait)

        hooks = {0: queue_once}
        with contained:
            for root in roots:
                if (node := getattr(root, "grad_fn", None)) is not None:
                    carrier._backward_hooks = hooks
                    node._register_hook_dict(carrier)
        try:
            result = run_backward(roots, *args, **kwargs)
            raised = False
            return result
        finally:
            hooks.clear()
            if is_waiting:
                _core.end_final_wait(activity, raised)

    return run


def _waits_on_stream(ddp: Any) -> bool:
    """To find unused parameters, the host has to read what the other ranks have used."""
    backends = torch.distributed.distributed_c10d._world.pg_backend_config.get(ddp.process_group, "")
    return f"{ddp.device_type}:nccl" in backends and not ddp.find_unused_parameters


def _hook_ddp(distributed: Any) -> None:
    autograd: Any = torch.autograd
    runners = {kind: _with_final_wait(autograd._engine_run_backward, kind) for kind in (COMMUNICATION, LAUNCH)}

    def watch_backward(ddp: Any) -> None:
        kind = LAUNCH if _waits_on_stream(ddp) else COMMUNICATION
        autograd._engine_run_backward = autograd.graph._engine_run_backward = runners[kind]

    # Only from the first DDP on, so that other jobs pay nothing.
    ddp_class = torch.nn.parallel.DistributedDataParallel
    call_after(ddp_class, "_ddp_init_helper", watch_backward, phase="communication")
    if distributed.is_initialized():  # There may be one already.
        call_before_next(ddp_class, "_pre_forward", watch_backward, phase="communication")
    # What DDP exchanges outside backward: shapes, parameters and buffers, and the order of its buckets.
    _time(COMMUNICATION, distributed, "_verify_params_across_processes", "_broadcast_coalesced")
    _time(COMMUNICATION, distributed.Reducer, "_rebuild_buckets")


# On a GPU, FSDP's collectives run on side streams. These are the places where the model's stream waits for them.
def _hook_fsdp1(runtime: ModuleType) -> None:
    _time(LAUNCH, runtime, "_pre_forward_unshard", "_pre_backward_hook", "_post_backward_final_callback")
    # The module that passes the first to its hooks may have imported it before the recording began.
    if (user := sys.modules.get("torch.distributed.fsdp.fully_sharded_data_parallel")) and hasattr(
        user, "_pre_forward_unshard"
    ):
        vars(user)["_pre_forward_unshard"] = runtime._pre_forward_unshard


def _hook_fsdp2(state: ModuleType) -> None:
    _time(LAUNCH, state.FSDPParamGroup, "wait_for_unshard", "post_backward")
    _time(LAUNCH, state.FSDPState, "_root_post_backward_final_callback")


def _hook_functional_collectives(module: ModuleType) -> None:
    """DTensor's. They are waited for when their result is first used or, in a backward pass, at once."""
    _time(COMMUNICATION, module, "wait_tensor")


def _note_ranks(c10d: Any) -> None:
    """mp.spawn tells a process its rank only through the group, and a job may fail before its first step."""
    update_group = c10d._update_default_pg

    @functools.wraps(update_group)
    def update_and_describe(*args: Any, **kwargs: Any) -> None:
        update_group(*args, **kwargs)
        _properties.describe_process()

    c10d._update_default_pg = update_and_describe


def install() -> None:
    distributed: Any = torch.distributed
    if not distributed.is_available():
        return
    with _containment.contained("cannot see ranks being assigned in this version of PyTorch"):
        _note_ranks(distributed.distributed_c10d)
    # What may be missing comes first. With only some of the waits timed, a slow rank would hide in the others.
    collectives = [
        (_inside_of(getattr(distributed, name)), activity)
        for names, activity in ((_LAUNCHING, LAUNCH), (_BLOCKING, COMMUNICATION))
        for name in names
        if hasattr(distributed, name)
    ]
    coalescing = _inside_of(distributed._coalescing_manager)
    _hook_ddp(distributed)
    for cell, activity in collectives:
        _hook_collective(cell, activity)
    _hook_coalescing(coalescing)
    _time(COMMUNICATION, distributed.Work, "wait")
    _time(COMMUNICATION, distributed.ProcessGroup, "monitored_barrier")
    for name, hook in (
        ("fsdp._runtime_utils", _hook_fsdp1),
        ("fsdp._fully_shard._fsdp_state", _hook_fsdp2),
        ("_functional_collectives", _hook_functional_collectives),
    ):
        hook_library(f"torch.distributed.{name}", hook, phase="communication")
