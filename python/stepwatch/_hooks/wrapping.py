"""The ways to wrap a function, which the hooks of all frameworks share. It imports none of them."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any

from .. import _core, _torch_compile
from .._containment import contained
from .._import_callbacks import when_imported

Function = Callable[..., Any]

# For the option `source`, which is by default 0: the position of the argument that is the loader, model or optimizer.
NO_SOURCE = -1

# It is replaced when PyTorch is imported, so other files must read it as `wrapping.is_dynamo_compiling`.
is_dynamo_compiling: Callable[[], bool] = bool


def _use_dynamos_check(torch: ModuleType) -> None:
    """Without one, there is no torch.compile that we could hide from."""
    global is_dynamo_compiling
    is_dynamo_compiling = getattr(getattr(torch, "compiler", None), "is_dynamo_compiling", bool)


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


def time_functions(owner: object, activity: int, *names: str) -> None:
    """For functions whose first argument is no loader, model or optimizer."""
    for name in names:
        time_calls(owner, name, activity, source=NO_SOURCE)


def tag_iterator(iterator: Any, loader: object, batch_size: int | None, workers: int, pids: tuple[int, ...]) -> object:
    """An iterator doesn't refer to its loader, so it is given what each `FETCH` needs to know."""
    tag = iterator._stepwatch_loader = (id(loader), batch_size, workers, pids)
    return tag


def call_after(cls: type, name: str, callback: Callable[[Any], None], guard: contained) -> None:
    """Has a method that returns nothing pass its object to `callback` when it is done, within `guard`."""
    original = getattr(cls, name)

    @functools.wraps(original)
    def method(self: object, /, *args: Any, **kwargs: Any) -> None:
        original(self, *args, **kwargs)
        if not is_dynamo_compiling():
            with guard:
                callback(self)

    setattr(cls, name, method)


def call_before_next(cls: type, name: str, callback: Callable[[Any], None], guard: contained) -> None:
    """Has the next call of a method pass its object to `callback`, within `guard`. Later calls cost nothing."""
    original = getattr(cls, name)

    @functools.wraps(original)
    def method(self: object, /, *args: Any, **kwargs: Any) -> Any:
        if not is_dynamo_compiling() and getattr(cls, name) is method:
            setattr(cls, name, original)
            with guard:
                callback(self)
        return original(self, *args, **kwargs)

    setattr(cls, name, method)


when_imported("torch", _use_dynamos_check)
_torch_compile.never_compile(globals())
