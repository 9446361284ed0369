"""Where a stuck fetch is."""

from __future__ import annotations

import faulthandler
import os
import re
import signal
import time
from pathlib import Path

SIGNAL = signal.SIGURG  # Processes that have no handler ignore it.
_POLL_S = 0.01
_DUMP_TIMEOUT_S = 2  # A process that has ended, or is stuck in the kernel, never answers.
# A dump is written piece by piece, innermost frame first, and has no end mark. What matters of it is there once it
# reaches the start of its process or thread, or the line that cuts a deep stack short.
_WHOLE_STACK = re.compile(r" in _bootstrap$|^  \.\.\.$", re.MULTILINE)


def dump_on_request(folder: str) -> None:
    """Has this process and its forks each write their stack to a file of their own."""

    def register() -> None:
        file = os.open(os.path.join(folder, str(os.getpid())), os.O_WRONLY | os.O_CREAT)
        faulthandler.register(SIGNAL, file, all_threads=False)

    register()
    os.register_at_fork(after_in_child=register)


def stuck_frame(folder: str) -> str | None:
    """The innermost frame of a process that isn't just waiting for another."""
    deadline = time.monotonic() + _DUMP_TIMEOUT_S
    unread = sorted(Path(folder).iterdir())
    while unread and time.monotonic() < deadline:
        time.sleep(_POLL_S)
        for file in unread.copy():
            stack = file.read_text(errors="replace")
            if not _WHOLE_STACK.search(stack):
                continue
            unread.remove(file)
            frame = re.search(r'File "(.*)", line (\d+) in (.*)', stack)
            if frame and "multiprocessing/queues.py" not in stack:
                return f"{frame[1]}:{frame[2]} in {frame[3]}"
    return None
