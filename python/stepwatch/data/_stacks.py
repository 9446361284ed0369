"""Where a stuck fetch is."""

from __future__ import annotations

import faulthandler
import os
import re
import signal
import time
from pathlib import Path

SIGNAL = signal.SIGURG  # Processes that have no handler ignore it.
_DUMP_WAIT_S = 0.05


def dump_on_request(folder: str) -> None:
    """Has this process and its forks each write their stack to a file of their own."""

    def register() -> None:
        file = os.open(os.path.join(folder, str(os.getpid())), os.O_WRONLY | os.O_CREAT)
        faulthandler.register(SIGNAL, file, all_threads=False)

    register()
    os.register_at_fork(after_in_child=register)


def stuck_frame(folder: str) -> str | None:
    """The innermost frame of a process that isn't just waiting for another."""
    time.sleep(_DUMP_WAIT_S)
    for file in sorted(Path(folder).iterdir()):
        stack = file.read_text(errors="replace")
        frame = re.search(r'File "(.*)", line (\d+) in (.*)', stack)
        if frame and "multiprocessing/queues.py" not in stack:
            return f"{frame[1]}:{frame[2]} in {frame[3]}"
    return None
