"""Replaces functions of the job's libraries. Unlike a hook, that changes the job, so only `--apply` and trials do."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

from . import _containment, _torch_compile
from ._import_callbacks import when_imported


def wrap(owner: object, name: str, wrapper: Callable[..., Any]) -> None:
    """Calls go to `wrapper`, with the original function before their arguments."""
    original = getattr(owner, name)

    def method(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    # A class that holds a built-in doesn't pass it `self`.
    is_builtin = not isinstance(original, FunctionType) and not isinstance(owner, type)
    replacement = functools.partial(wrapper, original) if is_builtin else method
    setattr(owner, name, functools.update_wrapper(replacement, original))


def wrap_when_imported(target: str, wrapper: Callable[..., Any], what: str) -> None:
    """`target` is "module:function" or "module:Class.method". `what` completes the warning "cannot ...".

    A function that is hooked too must be named by the module of its hook, which is then installed first.
    """
    module_name, path = target.split(":")
    *classes, name = path.split(".")

    def install(module: ModuleType) -> None:
        with _containment.contained(f"cannot {what} in this version of {module_name.partition('.')[0]}"):
            wrap(functools.reduce(getattr, classes, module), name, wrapper)

    when_imported(module_name, install)


def argument(args: tuple[Any, ...], kwargs: dict[str, Any], position: int, name: str) -> Any:
    return args[position] if position < len(args) else kwargs.get(name)


def torch() -> Any:
    """For code that runs once the job has imported it."""
    return sys.modules["torch"]


_torch_compile.never_compile(globals())
