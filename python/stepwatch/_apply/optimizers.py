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

    for name in _CLASSES:
        _patching.wrap_when_imported(f"torch.optim:{name}.__init__", construct, "fuse updates")


_torch_compile.never_compile(globals())
