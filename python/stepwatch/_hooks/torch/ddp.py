"""DistributedDataParallel: its wait for the gradients, and what else it exchanges."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any

import torch

from ... import _containment, _core, _process_groups, _torch_compile
from ..._core import COMMUNICATION, LAUNCH
from ..calls import NO_SOURCE, Observation, call_after, observe_calls, time_calls, time_functions
from .inspection import state
from .tracing import is_autograd_compiled

_guard = _containment.contained_hook("torch", "communication")


class _FinalWait:
    """DDP waits for its gradients in a callback that the engine runs when the rest of a backward pass is done.

    Callbacks run in the order of their queueing, so one that is queued as the pass begins runs just before DDP's.
    This is below the `backward` hook, and so sees nested passes too: DDP's wait may end a reentrant checkpoint's.
    """

    def __init__(self, autograd: Any) -> None:
        # These two fail now rather than in a backward pass.
        self._run_backward = autograd._engine_run_backward
        self._queue_callback = autograd.Variable._execution_engine.queue_callback
        # A node takes hooks from a tensor, as in `Tensor.register_hook`, in a fraction of `register_prehook`'s time.
        self._carrier: Any = torch.empty(0, device="cpu")
        self._activity: int | None = None
        self._ddp: weakref.ref[Any] | None = None  # The latest.
        self._all_reduce = 0

    def watch(self, ddp: Any) -> None:
        """Only from the first DDP on, so that other jobs pay nothing."""
        if self._activity is None:
            _core.hook(self._run_backward, None, observer=self._observe)
        state.add_model(ddp)
        self._activity = LAUNCH if _waits_on_stream(ddp) else COMMUNICATION
        _process_groups.assign_role(ddp.process_group, "data")
        is_alone = self._ddp is None or self._ddp() in (None, ddp)  # Of several, any may be the one that is waited for.
        size = sum(each.nbytes for each in ddp._module_parameters if each.requires_grad) if is_alone else 0
        self._ddp, self._all_reduce = weakref.ref(ddp), _core.collective("all_reduce", ddp.process_group, size)

    def _collective(self) -> int:
        """Zero under `no_sync()`, and where a communication hook makes calls that are named by themselves."""
        ddp = self._ddp and self._ddp()
        return 0 if ddp is not None and (ddp._comm_hooks or not ddp.require_forward_param_sync) else self._all_reduce

    def _observe(self, roots: Sequence[Any], /, *args: object, **kwargs: object) -> Observation:
        activity = self._activity
        if not (activity and kwargs.get("accumulate_grad") and _core.wants(COMMUNICATION)) or is_autograd_compiled():
            return  # Compiled collectives are part of the graph.
        is_waiting, raised = False, True

        def begin_wait() -> None:
            nonlocal is_waiting
            is_waiting = True
            _core.begin_final_wait(activity, self._collective())

        def queue_once(gradient: object) -> None:
            hooks.clear()
            self._queue_callback(begin_wait)

        hooks = {0: queue_once}
        with _guard:
            for root in roots:
                if (node := getattr(root, "grad_fn", None)) is not None:
                    self._carrier._backward_hooks = hooks
                    node._register_hook_dict(self._carrier)
        try:
            yield None
            raised = False
        finally:
            hooks.clear()
            if is_waiting:
                _core.end_final_wait(activity, raised)


def _waits_on_stream(ddp: Any) -> bool:
    """To find unused parameters, the host has to read what the other ranks have used."""
    backends = torch.distributed.distributed_c10d._world.pg_backend_config.get(ddp.process_group, "")
    return f"{ddp.device_type}:nccl" in backends and not ddp.find_unused_parameters


def install(distributed: Any) -> None:
    final_wait = _FinalWait(torch.autograd)
    ddp_class = torch.nn.parallel.DistributedDataParallel

    def find_older_ddp(ddp: Any, /, *args: object, **kwargs: object) -> Observation:
        with _guard:
            _core.unhook(ddp_class._pre_forward)
            final_wait.watch(ddp)
        yield None

    call_after(ddp_class, "_ddp_init_helper", final_wait.watch, _guard)
    if distributed.is_initialized():
        observe_calls(ddp_class, "_pre_forward", find_older_ddp, called_directly=False)
    # What DDP exchanges outside backward: shapes, parameters and buffers, and the order of its buckets.
    time_functions(distributed, COMMUNICATION, "_verify_params_across_processes")
    time_calls(distributed, "_broadcast_coalesced", COMMUNICATION, source=NO_SOURCE, starts="broadcast")
    time_functions(distributed.Reducer, COMMUNICATION, "_rebuild_buckets")


_torch_compile.never_compile(globals())
