"""Ends a trial whose training loop ends first.

That takes a trace function, which slows Python. So a trial that is timed has it only where loops usually end: after
its first step, and from the end of a pass over a loader to the next pass or step.
"""

from __future__ import annotations

import inspect
import sys
import threading
import traceback
from collections.abc import Callable
from types import FrameType
from typing import Any

from .. import _frames, _patching, _step_listeners, _torch_compile


def _ignore_call(*event: object) -> None:
    pass


class LoopGuard:
    def __init__(self, end: Callable[[BaseException | None], None], *, is_always_on: bool) -> None:
        """`end` gets the exception that has ended the loop, if one has."""
        self._end = end
        self._is_always_on = is_always_on
        self._thread: int | None = None
        self._lines = range(0)
        self._error: BaseException | None = None

    def install(self) -> None:
        _step_listeners.add(self._on_step)
        for target, wrapper in (
            ("_BaseDataLoaderIter.__next__", self._fetch),
            ("DataLoader.__iter__", self._begin_pass),
        ):
            _patching.wrap_when_imported(f"torch:utils.data.dataloader.{target}", wrapper, "follow epochs")

    def _switch(self, is_on: bool) -> None:
        if threading.get_ident() == self._thread and (sys.gettrace() is _ignore_call) != (is_on or self._is_always_on):
            sys.settrace(_ignore_call if is_on else None)

    def _on_step(self, steps: int) -> bool:
        is_first = self._thread is None
        if is_first:
            if (loop := _frames.training_loop()) is None:
                return False
            loop[0].f_trace, self._lines, self._thread = self._follow, loop[1], threading.get_ident()
        self._switch(is_first)
        return True

    def _fetch(self, original: Callable[..., Any], iterator: object) -> Any:
        try:
            return original(iterator)
        except StopIteration:
            self._switch(True)
            raise

    def _begin_pass(self, original: Callable[..., Any], loader: object) -> Any:
        self._switch(False)
        return original(loader)

    def _follow(self, frame: FrameType, event: str, argument: Any) -> Any:
        has_returned = event == "return" and not frame.f_code.co_flags & inspect.CO_GENERATOR
        if event == "exception":
            is_failure = not issubclass(argument[0], (StopIteration, SystemExit))
            self._error = argument[1].with_traceback(argument[2]) if is_failure else None
        elif has_returned or frame.f_lineno not in self._lines:
            if self._error is not None:
                traceback.print_exception(self._error)
            self._end(self._error)
        elif frame.f_lineno == self._lines.start:
            self._error = None  # It was handled.
        return self._follow


_torch_compile.never_compile(globals())
