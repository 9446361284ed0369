"""Context managers as decorators."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from . import _torch_compile
from ._core import scope


def decorate(name: str, device: bool, function: Callable[..., Any]) -> Callable[..., Any]:
    if not callable(function):
        raise TypeError(f"a scope can decorate a function, not {type(function).__name__}")
    return within(functools.partial(scope, device=True) if device else scope, name, function)


def within(manager: Callable[[str], Any], name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """A coroutine or a generator is timed from its start to its end, not just while it is being created."""
    import inspect  # It is slow to import.

    def timed(*args: Any, **kwargs: Any) -> Any:
        with manager(name):
            return function(*args, **kwargs)

    async def timed_coroutine(*args: Any, **kwargs: Any) -> Any:
        with manager(name):
            return await function(*args, **kwargs)

    def timed_generator(*args: Any, **kwargs: Any) -> Any:
        with manager(name):
            return (yield from function(*args, **kwargs))

    if inspect.iscoroutinefunction(function):
        return functools.wraps(function)(timed_coroutine)
    return functools.wraps(function)(timed_generator if inspect.isgeneratorfunction(function) else timed)


_torch_compile.never_compile(globals())
