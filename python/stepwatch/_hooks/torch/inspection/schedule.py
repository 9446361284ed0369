"""When the job is looked at. Most of it is done once, in the first steps; the rest at ever longer intervals.

Each of these functions gets the count of the call that is about to be made, from 1 in each recording, and that call's
first argument. It returns the gap to its next turn, 0 if this call doesn't count, or None for no more.
"""

from __future__ import annotations

from collections.abc import Callable

import torch

from .... import _containment, _core, _torch_compile
from . import autocast, graph, leaks, memory, setup, state, statements

_MAX_FIRST_FORWARDS = 256  # A model whose `forward` is called directly shows up part by part.
_MIN_GAP = 8  # In backward passes.

_guard = _containment.contained("cannot describe the job's setup and memory in this version of PyTorch")
_has_updated = False
_seeks_batch_lines = True


def _look_at_input(model: object) -> None:
    """Without a loader, the loop's own code makes the batches, unless the model acts and so makes them itself."""
    global _seeks_batch_lines
    if torch.is_grad_enabled():
        _core.set_time_first(any(vars(each).get("batch_first") is False for each in state.modules()))
    if torch.is_grad_enabled() and not _core.has_iterators():
        statements.record_batch_lines()
    _seeks_batch_lines = not torch.is_grad_enabled() and not getattr(model, "training", False)


def _before_forward(count: int, source: object) -> int | None:
    global _has_updated, _seeks_batch_lines
    _has_updated &= count > 1
    _seeks_batch_lines |= count == 1
    model = getattr(source, "__dict__", {}).get("_lightning_module", source)
    if isinstance(model, torch.nn.Module):
        state.add_model(model)
    if _seeks_batch_lines:
        _look_at_input(model)
    if count == 1:  # It may not live to see a backward pass.
        memory.record_resident()
        memory.record_parameters()
        setup.record_formats()
        autocast.begin_watch()
    if count == _MAX_FIRST_FORWARDS or _has_updated:
        autocast.end_watch()
        return None
    autocast.look()
    return 1


def _before_gradient(count: int, roots: object) -> None:
    if not state.optimizers():
        statements.record_update_lines()


def _before_backward(count: int, roots: object) -> int:
    setup.record_debug_switches(is_first=count == 1)
    leaks.count_hooks(is_first=count == 1)
    if count == 1:
        leaks.begin_recording()
        first_graph = graph.read(roots)
        setup.record_formats()
        setup.record_model(first_graph)
        setup.record_loader()
        _before_gradient(count, roots)
        memory.record_parameters()
        memory.record_activations(first_graph)
        _core.set_property("graph_nodes", str(first_graph.nodes))
        if first_graph.embedded_tokens:
            _core.set_property("embedded_tokens", str(first_graph.embedded_tokens))
    else:
        memory.record_denormals()
        leaks.look()
    return max(_MIN_GAP, count // 4)


def _before_update(count: int, optimizer: object) -> int | None:
    """A second or third optimizer has its state by the eighth update."""
    global _has_updated
    _has_updated = True
    if isinstance(optimizer, torch.optim.Optimizer):
        state.add_optimizer(optimizer)
    if count > 1:
        memory.record_optimizer_state()
    memory.record_gradients()
    return {1: 1, 2: 6}.get(count)


_TURNS: dict[int, Callable[[int, object], int | None]] = {
    _core.GRADIENT: _before_gradient,
    _core.FORWARD: _before_forward,
    _core.BACKWARD: _before_backward,
    _core.UPDATE: _before_update,
}


def _inspect(activity: int, count: int, argument: object) -> int | None:
    """The job's modes and tensor subclasses see none of it, and torch.compile compiles nothing that it calls."""
    if activity not in _TURNS:
        return None
    if torch._C._is_tracing():  # torch.jit.trace would record our operations as the model's.
        return 0
    with _guard, torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch(), _torch_compile.uncompiled():
        return _TURNS[activity](count, argument)
    return None


def install(module: object) -> None:
    _core.set_inspector(_inspect)


_torch_compile.never_compile(globals())
