"""A progress bar on stderr, if that is a terminal."""

from __future__ import annotations

import os
import sys
import time

from .._core import tuner

REDRAW_S = 0.1
_ERASE_LINE = "\r\x1b[K"


class Progress:
    def __init__(self) -> None:
        try:
            self._columns = os.get_terminal_size(sys.stderr.fileno()).columns or 80
        except (AttributeError, OSError, ValueError):
            self._columns = 0
        self._next_draw = 0.0

    def show(self, label: str, share: float) -> None:
        if self._columns and time.monotonic() >= self._next_draw:
            self._next_draw = time.monotonic() + REDRAW_S
            print(_ERASE_LINE + tuner.progress_line(label, share, self._columns), end="", file=sys.stderr, flush=True)

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._next_draw:
            print(_ERASE_LINE, end="", file=sys.stderr, flush=True)
