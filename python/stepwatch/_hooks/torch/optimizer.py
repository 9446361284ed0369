"""Optimizer updates, which end steps.

Each class's `step` is wrapped. PyTorch's own step hooks would go silent under torch.compile, and miss the end
of a step that raises.
"""

from __future__ import annotations

from types import ModuleType

from torch.optim.optimizer import Optimizer

from ... import _containment, _properties
from ..._core import UPDATE, note_new_optimizer
from ..wrapping import call_after, time_calls
from .forward import search


def _wrap_class(cls: type[Optimizer]) -> None:
    step = cls.step
    if hasattr(step, "_stepwatch"):
        return
    # PyTorch has wrapped `step` already. Inside that wrapper is the better place: a scheduler that is older than
    # the recording has a copy of the wrapper, and the call in there isn't one that Python 3.11 inlines.
    if step.__code__.co_freevars == ("func",) and step.__closure__:
        time_calls(step.__closure__[0], "cell_contents", UPDATE)
    else:
        step = time_calls(cls, "step", UPDATE)
    vars(step)["_stepwatch"] = True


def _kind_of(optimizer: Optimizer) -> str:
    """What could make its update quicker."""
    if not type(optimizer).step.__module__.startswith("torch.optim."):
        return "custom"
    defaults = getattr(optimizer, "defaults", {})
    return "fusable" if "fused" in defaults and not defaults["fused"] else "stock"


def _on_new_optimizer(optimizer: Optimizer) -> None:
    _wrap_class(type(optimizer))
    note_new_optimizer()
    _properties.describe_optimizer(type(optimizer).__name__, _kind_of(optimizer))
    search.start()  # It may well have a new model.


def _wrap_classes_in_use(base: type[Optimizer]) -> None:
    if getattr(base.step, "hooked", False):  # PyTorch marks it when it makes the first instance.
        _wrap_class(base)
    for subclass in base.__subclasses__():
        _wrap_classes_in_use(subclass)


def install(torch: ModuleType) -> None:
    for constructor in ("__init__", "__setstate__"):
        call_after(Optimizer, constructor, _on_new_optimizer, _containment.contained_hook("torch", "optimizer"))
    _wrap_classes_in_use(Optimizer)
    # After an overflow the scaler leaves the optimizer out, but the step is over all the same.
    time_calls(torch.amp.GradScaler, "step", UPDATE, source=1)
