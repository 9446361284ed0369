"""PyTorch's fused updates."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .. import _patching, _torch_compile
from .edits import Change

_CLASSES = ("Adam", "AdamW", "SGD", "Adagrad")


def fuse(change: Change) -> None:
    def construct(original: Callable[..., None], optimizer: object, /, *args: Any, **kwargs: Any) -> None:
        cls: Any = type(optimizer)
        if kwargs.get("differentiable") or not cls.step.__module__.startswith("torch.optim."):
            change.note_refused(f"this {cls.__name__} has no fused update")
        elif bool(kwargs.get("fused")) != change.value:
            change.note_made(f"fused={change.value}", call=cls.__name__)
            if kwargs.get("foreach"):
                change.note_made("foreach=None", call=cls.__name__)
            kwargs.update(fused=change.value or None, foreach=None)
        original(optimizer, *args, **kwargs)

    def load(original: Callable[..., None], optimizer: Any, /, state_dict: dict[str, Any]) -> None:
        """A checkpoint has the arguments of the optimizer that saved it."""
        groups = state_dict["param_groups"]
        if change.value and optimizer.defaults.get("fused") and not all(group.get("fused") for group in groups):
            change.note_made('before this line, set "fused" to True in each of the state\'s param_groups')
            state_dict = {**state_dict, "param_groups": [{**group, "fused": True, "foreach": None} for group in groups]}
        original(optimizer, state_dict)

    _patching.wrap_when_imported("torch.optim:Optimizer.load_state_dict", load, "fuse updates")
    for name in _CLASSES:
        _patching.wrap_when_imported(f"torch.optim:{name}.__init__", construct, "fuse updates")


_torch_compile.never_compile(globals())
