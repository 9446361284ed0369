"""What the hooks have in common."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch

from .. import _containment, _core, _torch_compile
from .._import_callbacks import when_imported

Function = Callable[..., Any]

NO_SOURCE = -1

# Every hook needs it, and without it there is no torch.compile that we could hide from.
is_dynamo_compiling: Callable[[], bool] = getattr(getattr(torch, "compiler", None), "is_dynamo_compiling", bool)


def timed(original: Function, activity: int, **options: Any) -> Function:
    """`original`, with its calls recorded. bindings/hook.cpp explains the options, and why it is done this way."""
    hook = _core.hook(activity, original, **options)

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if is_dynamo_compiling():
            return original(*args, **kwargs)
        return hook(*args, **kwargs)

    _core.bypass(wrapper)
    return functools.wraps(original)(wrapper)


def time_calls(owner: object, name: str, activity: int, **options: Any) -> Function:
    wrapper = timed(getattr(owner, name), activity, **options)
    setattr(owner, name, wrapper)
    return wrapper


def call_after(cls: type, name: str, callback: Callable[[Any], None], *, phase: str) -> None:
    """Has a method that returns nothing pass its object to `callback` when it is done."""
    original = getattr(cls, name)

    @functools.wraps(original)
    def method(self: object, /, *args: Any, **kwargs: Any) -> None:
        original(self, *args, **kwargs)
        if not is_dynamo_compiling():
            with _containment.contained_hook("torch", phase):
                callback(self)

    setattr(cls, name, method)


def call_before_next(cls: type, name: str, callback: Callable[[Any], None], *, phase: str) -> None:
    """Has the next call of a method pass its object to `callback`. Later calls cost nothing."""
    original = getattr(cls, name)

    @functools.wraps(original)
    def method(self: object, /, *args: Any, **kwargs: Any) -> Any:
        if not is_dynamo_compiling() and getattr(cls, name) is method:
            setattr(cls, name, original)
            with _containment.contained_hook("torch", phase):
                callback(self)
        return original(self, *args, **kwargs)

    setattr(cls, name, method)


def hook_library(
    name: str, hook: Callable[[ModuleType], None], *, phase: str, before: Callable[[], None] | None = None
) -> None:
    """Runs `hook` on a module, if and when the job imports it."""

    def contained_hook(module: ModuleType) -> None:
        with _containment.contained_hook(name, phase):
            hook(module)

    when_imported(name, contained_hook, before)


_torch_compile.never_compile(globals())
