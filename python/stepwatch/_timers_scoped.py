"""Timers for one block or function, which log its time."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, TypeVar, cast

from . import _torch_compile, _torch_cuda
from ._core import scope
from ._decorator import within
from ._timers import log_info
from ._torch_compile import is_traced

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _is_true(variable: str, default: str) -> bool:
    return os.environ.get(variable, default).lower() == "true"


_ENABLED = _is_true("ENABLE_PERFORMANCE_TIMING", "true")
_SYNCHRONIZE = _is_true("ENABLE_CUDA_SYNC_IN_TIMER", "false")


class ScopeTimerContext:
    """Logs `<msg> took 1.234 ms to execute` at INFO when its block ends. In a recording, it is also a scope."""

    def __new__(cls, *args: Any, **kwargs: Any) -> ScopeTimerContext:
        # With any other context manager, a graph break in the block would leave the whole function uncompiled.
        return cast("ScopeTimerContext", nullcontext()) if is_traced() else super().__new__(cls)

    def __init__(self, msg: object) -> None:
        self.msg = msg
        self._entries: list[tuple[str, int]] = []  # One object may be entered again from within its block.

    def __enter__(self) -> ScopeTimerContext:
        if _ENABLED and not is_traced():
            if _SYNCHRONIZE:
                _torch_cuda.synchronize()
            name = str(self.msg)
            scope(name).__enter__()
            self._entries.append((name, time.monotonic_ns()))
        return self

    def __exit__(self, *exception: Any) -> None:
        if not _ENABLED or is_traced() or not self._entries:
            return
        name, start_ns = self._entries.pop()
        try:
            if _SYNCHRONIZE:
                _torch_cuda.synchronize()
            ms = (time.monotonic_ns() - start_ns) / 1e6
        finally:
            scope(name).__exit__(*exception)
        log_info(f"{self.msg} took {ms:.3f} ms to execute")


ScopeTimer = ScopeTimerContext


def timer(func: _Function, msg: object = None) -> _Function:
    """Wrap a function in a ScopeTimer, whose message is the function's name and then `msg`.

    A coroutine or a generator is timed from its start to its end, not just while it is being created.
    """
    if not callable(func):
        raise TypeError(f"timer wraps a function, not {type(func).__name__}; write @timer or timer(function, msg)")
    if not _ENABLED:
        return func
    name = getattr(func, "__name__", type(func).__name__)
    return cast("_Function", within(ScopeTimer, name if msg is None else f"{name} {msg}", func))


_torch_compile.never_compile(globals())
