"""Optimizer updates, which end steps.

Each class's `step` is hooked. PyTorch's own step hooks would go silent under torch.compile, and miss the end
of a step that raises.
"""

from __future__ import annotations

from types import ModuleType

from torch.optim.optimizer import Optimizer

from ... import _containment, _frames, _properties
from ..._core import UPDATE, at_next_backward, expect_updates, note_new_optimizer
from ..calls import call_after, time_calls
from .inspection import state


def _hook_class(cls: type[Optimizer]) -> None:
    time_calls(cls, "step", UPDATE, called_directly=False)


def _kind_of(optimizer: Optimizer) -> str:
    """What could make its update quicker."""
    if not type(optimizer).step.__module__.startswith("torch.optim."):
        return "custom"
    defaults = getattr(optimizer, "defaults", {})
    return "fusable" if "fused" in defaults and not defaults["fused"] else "stock"


def _on_new_optimizer(optimizer: Optimizer) -> None:
    _hook_class(type(optimizer))
    _frames.note_setup()
    note_new_optimizer(optimizer, not state.is_for_new_model(optimizer))
    state.add_optimizer(optimizer)
    _properties.describe_optimizer(type(optimizer).__name__, _kind_of(optimizer))
    at_next_backward(_properties.describe_process)  # By then the job is under way, and ranks have been assigned.


def _hook_classes_in_use(base: type[Optimizer]) -> None:
    if getattr(base.step, "hooked", False):  # PyTorch marks it when it makes the first instance.
        _hook_class(base)
        expect_updates()
    for subclass in base.__subclasses__():
        _hook_classes_in_use(subclass)


def install(torch: ModuleType) -> None:
    for constructor in ("__init__", "__setstate__"):
        call_after(Optimizer, constructor, _on_new_optimizer, _containment.contained_hook("torch", "optimizer"))
    _hook_classes_in_use(Optimizer)
    # After an overflow the scaler leaves the optimizer out, but the step is over all the same.
    time_calls(torch.amp.GradScaler, "step", UPDATE, source=1)
