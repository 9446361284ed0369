"""DistributedDataParallel: its wait for the gradients, and what else it exchanges."""

from __future__ import annotations

import weakref
from typing import Any

import torch

from ... import _containment, _core, _process_groups, _torch_compile
from ..._core import COMMUNICATION, LAUNCH
from ..calls import NO_SOURCE, Observation, call_after, observe_calls, time_calls, time_functions
from .inspection import state

_guard = _containment.contained_hook("torch", "communication")


class _FinalWait:
    """What bindings/final_wait.cpp needs to time the wait for the gradients."""

    def __init__(self, autograd: Any) -> None:
        # These fail now rather than in a backward pass.
        self._run_backward = autograd._engine_run_backward
        self._queue_callback = autograd.Variable._execution_engine.queue_callback
        self._carrier = torch.empty(0, device="cpu")
        self._ddp: weakref.ref[Any] | None = None  # The latest.

    def watch(self, ddp: Any) -> None:
        """Only from the first DDP on, so that other jobs pay nothing."""
        if self._ddp is None:
            _core.hook_final_wait(self._run_backward)
        state.add_model(ddp)
        _process_groups.assign_role(ddp.process_group, "data")
        is_alone = self._ddp is None or self._ddp() in (None, ddp)  # Of several, any may be the one that is waited for.
        size = sum(each.nbytes for each in ddp._module_parameters if each.requires_grad) if is_alone else 0
        # A communication hook makes calls that are named by themselves.
        all_reduce = 0 if getattr(ddp, "_comm_hooks", None) else _core.collective("all_reduce", ddp.process_group, size)
        self._ddp = weakref.ref(ddp)
        activity = LAUNCH if _waits_on_stream(ddp) else COMMUNICATION
        _core.watch_final_wait(activity, all_reduce, self._ddp, self._queue_callback, self._carrier)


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

    for name in ("_ddp_init_helper", "register_comm_hook"):
        call_after(ddp_class, name, final_wait.watch, _guard)
    if distributed.is_initialized():
        observe_calls(ddp_class, "_pre_forward", find_older_ddp, called_directly=False)
    # What DDP exchanges outside backward: shapes, parameters and buffers, and the order of its buckets.
    time_functions(distributed, COMMUNICATION, "_verify_params_across_processes")
    time_calls(distributed, "_broadcast_coalesced", COMMUNICATION, source=NO_SOURCE, starts="broadcast")
    time_functions(distributed.Reducer, COMMUNICATION, "_rebuild_buckets")


_torch_compile.never_compile(globals())
