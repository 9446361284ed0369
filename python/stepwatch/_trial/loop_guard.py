"""Ends a trial whose training loop ends first. That takes a trace function, so such a trial is not timed."""

from __future__ import annotations

import inspect
import sys
import traceback
from collections.abc import Callable
from types import FrameType
from typing import Any

from .. import _frames, _torch_compile


def install(end: Callable[[BaseException | None], None]) -> None:
    """From within the loop. `end` gets the exception that has ended it, if one has."""
    if (loop := _frames.training_loop()) is None:
        return
    loop_frame, lines = loop
    yields = bool(loop_frame.f_code.co_flags & inspect.CO_GENERATOR)  # Each of which is a "return".
    error: BaseException | None = None

    def follow(frame: FrameType, event: str, argument: Any) -> Any:
        nonlocal error
        if event == "exception":
            error = None if issubclass(argument[0], (StopIteration, SystemExit)) else argument[1]
            if error is not None:
                error.__traceback__ = argument[2]
        elif (event == "return" and not yields) or frame.f_lineno not in lines:
            if error is not None:
                traceback.print_exception(error)
            end(error)
        elif frame.f_lineno == lines.start:
            error = None  # It was handled.
        return follow

    loop_frame.f_trace = follow
    sys.settrace(lambda *event: None)


_torch_compile.never_compile(globals())
