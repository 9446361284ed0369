"""When this process's log opens and closes."""

from __future__ import annotations

import atexit
import os
import sys
from typing import TYPE_CHECKING

from . import _containment, _core, _exit_exception, _hooks, _import_callbacks, _properties, _torch_compile

if TYPE_CHECKING:
    from pathlib import Path
    from types import TracebackType

_under_launcher = _core.is_under_launcher() and not _core.is_disabled()
_launcher_run = os.environ.get("STEPWATCH_DIR", "")
_current: Recording | None = None
_latest_is_launchers = False  # Whether the latest `start` had no run but the launcher's.


class Recording:
    """What `start` returns. As a context manager, it stops at the end of the block."""

    def __init__(self, directory: Path | None) -> None:
        self._directory = directory

    @property
    def directory(self) -> Path | None:
        """The run that is being written, or None if recording is turned off or the disk has failed."""
        return self._directory

    def __enter__(self) -> Recording:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if _current is self:
            _stop(error)


def start(
    directory: str | os.PathLike[str] | None = None, *, auto: bool = True, run_id: str | None = None
) -> Recording:
    """Record this process into `directory`: by default a new one in `stepwatch-runs/`.

    With `auto`, PyTorch's loaders, models and optimizers are timed and steps are detected. Processes with the
    same `run_id` share a directory. Under `stepwatch run`, that run is recorded too; without a `directory` or
    `run_id`, it is the only one.
    """
    global _current, _latest_is_launchers
    if _core.is_disabled() or _is_loader_worker() or _is_importing_parents_main():
        return Recording(None)
    if _current is not None:
        raise _core.Error("this process is being recorded already; stop that recording first")
    run = _open(os.fspath(directory or ""), run_id or (_siblings_id() if directory else ""))
    if run is None:
        return Recording(None)
    _latest_is_launchers = _under_launcher and os.path.normpath(run) == os.path.normpath(_launcher_run)
    _hooks.enable(auto)
    _current = Recording(run)
    return _current


def stop() -> None:
    """End the recording that `start` began, if any. That of a `stepwatch run` goes on to the end."""
    if _current is not None:
        _stop(None)


def is_under_launcher() -> bool:
    return _under_launcher


def current() -> Recording | None:
    return _current


def default_runs() -> list[str]:
    """What `load()` reads. If this is empty, that is the latest in `stepwatch-runs/`."""
    return [_launcher_run] if _latest_is_launchers else []


def _stop(error: BaseException | None) -> None:
    global _current
    _current = None
    if _under_launcher:
        _hooks.enable(True)
        _core.close_second(*_describe_ending(error))
        _core.flush()
    else:
        close(error)


def _open(directory: str | os.PathLike[str], run_id: str) -> Path | None:
    run = _core.start(directory, run_id)
    _core.open_later(None)
    _core.restart_inspection()
    _properties.describe_process()
    if _is_multiprocessing_child():
        from multiprocessing.util import Finalize

        # Its forked children skip atexit, and all of them hide their exception from it.
        Finalize(None, lambda: close(sys.exc_info()[1]), exitpriority=-100)
    return run


def close(error: BaseException | None) -> None:
    _hooks.enable(False)
    _core.open_later(None)
    _core.close(*_describe_ending(error))


def _describe_ending(error: BaseException | None) -> tuple[bool, str]:
    """Logs the exception. Returns whether the recording has failed, and with what."""
    error = _exit_exception.cause_of_exit(error)
    if error is not None and _core.is_open():
        with _containment.contained("cannot describe the exception"):
            _exit_exception.describe(error)
    return error is not None, type(error).__name__ if error is not None else ""


def _is_multiprocessing_child() -> bool:
    multiprocessing = sys.modules.get("multiprocessing")
    return multiprocessing is not None and multiprocessing.parent_process() is not None


def _siblings_id() -> str:
    """mp.spawn tells its ranks nothing through the environment. What they have in common is their parent."""
    has_launcher = "WORLD_SIZE" in os.environ or "SLURM_JOB_ID" in os.environ
    return f"children-of-{_core.parent_token()}" if _is_multiprocessing_child() and not has_launcher else ""


def _is_loader_worker() -> bool:
    data = sys.modules.get("torch.utils.data")
    return data is not None and data.get_worker_info() is not None


def _is_importing_parents_main() -> bool:
    """A spawned child runs the top level of the parent's script again, with any `start` that stands there."""
    multiprocessing = sys.modules.get("multiprocessing")
    return multiprocessing is not None and getattr(multiprocessing.current_process(), "_inheriting", False)


def _join_launcher() -> None:
    with _containment.contained("cannot record"):
        if _is_loader_worker():
            _hooks.enable(False)
            _core.forget_startup()
        else:
            _open(_launcher_run, "")


def _after_fork() -> None:
    global _current
    _current = None
    _core.forget_open_activities()
    _core.open_later(_join_launcher if _under_launcher else None)


def _at_exit() -> None:
    close(_exit_exception.uncaught())


def _change_job() -> None:
    """Only if the launcher asks for it: see src/cli/python_boot.hpp."""
    if request := os.environ.get("_STEPWATCH_APPLY"):
        from . import _apply

        _apply.install(request)
    if plan := os.environ.get("_STEPWATCH_TRIAL"):
        from . import _trial

        _trial.install(plan)


def install() -> None:
    atexit.register(_at_exit)
    os.register_at_fork(after_in_child=_after_fork)
    if _under_launcher:
        _core.open_later(_join_launcher)
        _import_callbacks.before_import["torch"] = _core.sample_startup  # Other scripts get no thread of ours.
        _hooks.enable(True)
        _change_job()


_torch_compile.never_compile(globals())
