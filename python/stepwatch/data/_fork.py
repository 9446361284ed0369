"""What a fork must do so that it neither disturbs its parent nor trips over what it inherited."""

from __future__ import annotations

import contextlib
import fcntl
import gc
import multiprocessing
import os
import random
import signal
import stat
import sys
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeVar

import torch

from .. import _core, _hooks

_Object = TypeVar("_Object")
_kept: list[object] = []


def detach_from_caller() -> None:
    gc.freeze()  # The caller's garbage has finalisers that remove its files and stop its workers.
    _stop_recording()
    signal.set_wakeup_fd(-1)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, signal.SIG_DFL)  # A job's handler might save a checkpoint.


def init_runner(start_method: str | None, random_state: tuple[Any, ...]) -> None:
    os.setpgid(0, 0)
    _stop_recording()
    _unshare_file_positions()
    # A fork changes both. With the caller's random state, every trial's sampler gives the same order.
    multiprocessing.set_start_method(start_method, force=True)
    random.setstate(random_state)
    if forkserver := sys.modules.get("multiprocessing.forkserver"):
        forkserver._forkserver._forkserver_pid = None  # The caller's is no child of ours.
    torch.set_num_threads(1)  # OpenMP would wait for ever for the threads that the fork left behind.
    warnings.filterwarnings("ignore", "This DataLoader will create")


def _stop_recording() -> None:
    os.environ["STEPWATCH_DISABLE"] = "1"
    _hooks.enable(False)
    _core.open_later(None)


def _unshare_file_positions() -> None:
    """Or a dataset that holds a file open would move the caller's position in it."""
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError):
            flags = fcntl.fcntl(descriptor, fcntl.F_GETFL)
            if flags & os.O_ACCMODE == os.O_RDONLY and stat.S_ISREG(os.fstat(descriptor).st_mode):
                position = os.lseek(descriptor, 0, os.SEEK_CUR)
                own = os.open(f"/proc/self/fd/{descriptor}", flags & ~os.O_NOFOLLOW)
                os.lseek(own, position, os.SEEK_SET)
                os.dup2(own, descriptor, inheritable=os.get_inheritable(descriptor))
                os.close(own)


def never_free(value: _Object) -> _Object:
    """Freeing a loader's iterator waits for its workers to finish their batches. `kill_workers` doesn't."""
    _kept.append(value)
    return value


def ignore_worker_exits() -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # PyTorch's handler raises.


def kill_workers() -> None:
    ignore_worker_exits()
    workers = multiprocessing.active_children()
    for worker in workers:
        worker.kill()
    for worker in workers:
        worker.join()
    remove_shared_tensors(worker.pid for worker in workers)


def remove_shared_tensors(pids: Iterable[int | None]) -> None:
    """Those that were on their way when these processes ended. PyTorch names them after their producer."""
    prefixes = tuple(f"torch_{pid}_" for pid in pids)
    with contextlib.suppress(OSError):
        for name in os.listdir("/dev/shm"):
            if name.startswith(prefixes):
                Path("/dev/shm", name).unlink(missing_ok=True)
