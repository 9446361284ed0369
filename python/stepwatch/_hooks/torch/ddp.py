"""DistributedDataParallel: its wait for the gradients, and what else it exchanges."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

import torch

from ... import _containment, _core, _torch_compile
from ..._core import COMMUNICATION, LAUNCH
from .. import wrapping
from ..wrapping import call_after, call_before_next, time_functions

_guard = _containment.contained_hook("torch", "communication")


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

    @functools.wraps(run_backward)
    def run(roots: Sequence[Any], /, *args: Any, **kwargs: Any) -> Any:
        if (
            wrapping.is_dynamo_compiling()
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
        with _guard:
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


def install(distributed: Any) -> None:
    autograd: Any = torch.autograd
    runners = {kind: _with_final_wait(autograd._engine_run_backward, kind) for kind in (COMMUNICATION, LAUNCH)}

    def watch_backward(ddp: Any) -> None:
        kind = LAUNCH if _waits_on_stream(ddp) else COMMUNICATION
        autograd._engine_run_backward = autograd.graph._engine_run_backward = runners[kind]

    # Only from the first DDP on, so that other jobs pay nothing.
    ddp_class = torch.nn.parallel.DistributedDataParallel
    call_after(ddp_class, "_ddp_init_helper", watch_backward, _guard)
    if distributed.is_initialized():  # There may be one already.
        call_before_next(ddp_class, "_pre_forward", watch_backward, _guard)
    # What DDP exchanges outside backward: shapes, parameters and buffers, and the order of its buckets.
    time_functions(distributed, COMMUNICATION, "_verify_params_across_processes", "_broadcast_coalesced")
    time_functions(distributed.Reducer, COMMUNICATION, "_rebuild_buckets")


_torch_compile.never_compile(globals())
