"""The process between the caller and a runner. It outlives the runner and all that this started."""

from __future__ import annotations

import contextlib
import multiprocessing
import multiprocessing.util
import os
import signal
import time
from collections.abc import Callable
from multiprocessing.connection import Connection, wait

from .._core import tuner
from . import _fork, _stacks

DUMP_STACKS, LET_FINISH, KILL = range(3)

_POLL_S = 0.002
_COMMAND_POLL_S = 0.05
_FINISH_TIMEOUT_S = 1.0
_SIGTERM_TIMEOUT_S = 0.2  # For multiprocessing's resource tracker, which outlasts SIGTERM to remove semaphores.
_SIGKILL_TIMEOUT_S = 60  # For a process that is stuck in the kernel.


def supervise(run: Callable[[], None], caller: Connection) -> None:
    os.setpgid(0, 0)  # Ctrl-C is for the caller, who passes it on as a command.
    _fork.detach_from_caller()
    tuner.become_subreaper()
    multiprocessing.util.get_temp_dir()  # Descendants inherit it, so it is removed even if they are killed.
    runner = multiprocessing.get_context("fork").Process(target=run)
    runner.start()
    group = runner.pid
    assert group is not None
    with contextlib.suppress(OSError):
        os.setpgid(group, group)  # The runner does so too: either may come first.
    try:
        if _await_command(caller, runner, group) == LET_FINISH:
            _wait_for(lambda: not runner.is_alive(), _FINISH_TIMEOUT_S)
        if not runner.is_alive():
            with contextlib.suppress(ConnectionError):
                caller.send(runner.exitcode)
    finally:
        _kill_group(group)


def _await_command(caller: Connection, runner: multiprocessing.process.BaseProcess, group: int) -> int:
    parent = os.getppid()
    # Pipes can't tell of either's death, since other forks hold their ends too.
    while runner.is_alive() and os.getppid() == parent:
        if wait([caller], _COMMAND_POLL_S):
            command: int = caller.recv()
            if command != DUMP_STACKS:
                return command
            _signal_group(group, _stacks.SIGNAL)
    return KILL


def _kill_group(group: int) -> None:
    ended = [group]

    def reap() -> bool:
        try:
            while pid := os.waitpid(-group, os.WNOHANG)[0]:
                ended.append(pid)
        except ChildProcessError:
            return True
        return False

    _signal_group(group, signal.SIGTERM)
    if not _wait_for(reap, _SIGTERM_TIMEOUT_S):
        _signal_group(group, signal.SIGKILL)
        _wait_for(reap, _SIGKILL_TIMEOUT_S)
    _fork.remove_shared_tensors(ended)


def _signal_group(group: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(group, number)


def _wait_for(condition: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() >= deadline:
            return False
        time.sleep(_POLL_S)
    return True
