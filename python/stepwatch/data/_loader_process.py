"""Runs a loader where it can harm nothing, and can always be stopped.

    caller -> supervisor -> runner -> the loader's workers

The runner is a fork, so nothing has to be pickled, and whatever it does to samplers, datasets and random generators
is lost with it. It leads a process group. The supervisor ends that group and reaps it, also if the caller is killed.
"""

from __future__ import annotations

import multiprocessing
import random
import re
import signal
import tempfile
import traceback
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection, wait
from typing import Any, Generic, TypeVar

from .._core import Error
from . import _fork, _stacks, _supervisor
from ._progress import REDRAW_S
from ._watchdog import Watchdog

_Value = TypeVar("_Value")

_CLEANUP_TIMEOUT_S = 5  # Only a process that is stuck in the kernel takes this long to die.


class LoaderError(Error):
    """The user's code raised."""


class OutOfTimeError(Error):
    """The time limit came while the loader was still at work."""


class _RemoteTracebackError(Exception):
    pass


class LoaderProcess(Generic[_Value]):
    """Runs the generator `job` up to its next value at each `receive`. `what` names it in errors."""

    def __init__(
        self, what: str, job: Callable[[], Iterator[_Value]], watchdog: Watchdog, on_poll: Callable[[], None]
    ) -> None:
        self._what = what
        self._job = job
        self._watchdog = watchdog
        self._on_poll = on_poll
        self._is_idle = True

    def __enter__(self) -> LoaderProcess[_Value]:
        context = multiprocessing.get_context("fork")
        self._runner, runner_end = context.Pipe()
        self._supervisor, supervisor_end = context.Pipe()
        self._folder = tempfile.TemporaryDirectory(prefix="stepwatch-")
        start_method, random_state = multiprocessing.get_start_method(allow_none=True), random.getstate()

        def run() -> None:
            _fork.init_runner(start_method, random_state)
            _stacks.dump_on_request(self._folder.name)
            _serve(self._job, runner_end)

        self._process = context.Process(target=_supervisor.supervise, args=(run, supervisor_end))
        with runner_end, supervisor_end:
            self._process.start()
        return self

    def receive(self, *, finish_late: bool = False) -> _Value:
        """With `finish_late`, a fetch that is slow but not stuck may outlast the time limit."""
        self._watchdog.resume()
        self._is_idle = False
        try:
            self._runner.send(True)
            while not wait([self._runner, self._supervisor], REDRAW_S / 2):
                self._on_poll()
                if self._watchdog.is_stuck:
                    self._supervisor.send(_supervisor.DUMP_STACKS)
                    raise self._watchdog.stuck_error(self._what, _stacks.stuck_frame(self._folder.name))
                if self._watchdog.is_expired and not finish_late:
                    raise OutOfTimeError(f"{self._what}: time ran out; raise max_time_seconds")
            if not self._runner.poll():
                raise EOFError
            failure, value = self._runner.recv()
        except (EOFError, ConnectionError):
            raise Error(f"{self._what}: the process that ran the loader {self._exit_reason()}") from None
        self._is_idle = True
        if failure is not None:
            raise LoaderError(f"{self._what}: {failure}") from _RemoteTracebackError(f"\n{value}")
        result: _Value = value
        return result

    def _exit_reason(self) -> str:
        try:
            status = self._supervisor.recv() if self._supervisor.poll(_CLEANUP_TIMEOUT_S) else None
        except (EOFError, ConnectionError):
            status = None
        if status is None:
            return "was lost"
        return f"exited with status {status}" if status >= 0 else f"was killed by {signal.Signals(-status).name}"

    def __exit__(self, *exception: object) -> None:
        with self._runner, self._supervisor, self._folder:
            try:
                if self._is_idle:
                    self._runner.send(False)
                self._supervisor.send(_supervisor.LET_FINISH if self._is_idle else _supervisor.KILL)
            except ConnectionError:
                pass  # They have ended already.
            self._process.join(_CLEANUP_TIMEOUT_S)
            self._process.kill()
            self._process.join()


def _serve(job: Callable[[], Iterator[Any]], caller: Connection) -> None:
    values = _fork.never_free(job())
    try:
        while caller.recv():
            caller.send((None, next(values)))
    except BaseException as error:
        _fork.never_free(error)
        _fork.ignore_worker_exits()
        caller.send((_summary(error), traceback.format_exc()))
    _fork.kill_workers()


def _summary(error: BaseException) -> str:
    if isinstance(error, Error):
        return str(error)
    text = f"{type(error).__name__}: {error}"
    # PyTorch puts a worker's whole traceback into the message. Its last unindented lines are the exception.
    in_worker = re.search(r'Original Traceback.*\n  File "[^\n]*\n(?: [^\n]*\n)*(.*)', text, re.DOTALL)
    return (
        f"{'a worker' if in_worker else 'the loader'} raised {' '.join((in_worker[1] if in_worker else text).split())}"
    )
