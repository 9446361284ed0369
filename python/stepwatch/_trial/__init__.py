"""A process's side of a trial of `stepwatch try`. src/cli/trial_launcher.cpp is the other.

A trial trains for some steps, says that it has ended, and waits to be killed. So no more of the job's code runs.
"""

from __future__ import annotations

import json
import os
import sys
import time
from pathlib import Path
from typing import NoReturn

from .. import _recording, _step_listeners, _torch_compile, _torch_distributed
from . import losses, savers, trackers
from .files import FileGuard
from .journal import Journal
from .loop_guard import LoopGuard

_POLL_S = 0.2


class _Trial:
    def __init__(self, plan: str) -> None:
        fields = json.loads(plan)
        self.folder = Path(os.environ["STEPWATCH_DIR"]).parent
        self.began: float = fields["began"]  # Of all trials, by the wall clock.
        self._steps: int = fields["steps"]
        self._seconds: float = fields["seconds"]
        self._min_steps: int = fields["min_steps"]
        self._max_seconds: float = fields["max_seconds"]
        self.is_first: bool = fields["is_first"]
        self._first_step_end: float | None = None

    def on_step(self, steps: int) -> bool:
        self._first_step_end = self._first_step_end or time.monotonic()
        seconds = time.monotonic() - self._first_step_end
        has_enough = steps >= self._steps and seconds >= self._seconds
        if has_enough or (steps >= self._min_steps and seconds >= self._max_seconds):
            self.end()
        return True

    def on_end_of_loop(self, error: BaseException | None) -> None:
        self.end(error or (None if self.is_first else RuntimeError("the training loop ended sooner than at first")))

    def end(self, error: BaseException | None = None) -> NoReturn:
        try:
            sys.settrace(None)
            text = losses.text()  # It waits for the GPU.
            _recording.close(error)
            sys.stderr.flush()
            if error is None:
                ranks = _torch_distributed.if_initialized()
                draft = self.folder / f"draft-{os.getpid()}"
                draft.write_text(text)
                draft.rename(self.folder / f"ended-{ranks.get_rank() if ranks else 0:07}")
                while self.folder.is_dir():
                    time.sleep(_POLL_S)
        finally:
            os._exit(1)


def _share_temporary_folder(folder: Path) -> None:
    """A loader's workers would each leave one of their own behind when they are killed."""
    from multiprocessing import process

    process.current_process()._config.setdefault("tempdir", str(folder))  # type: ignore[attr-defined]


def install(plan: str) -> None:
    trial = _Trial(plan)
    trackers.switch_off(trial.folder)
    guard = FileGuard(trial.folder, Journal(trial.folder.with_name("journal"), trial.began))
    guard.install()
    savers.install(guard)
    losses.install()
    _share_temporary_folder(trial.folder)
    LoopGuard(trial.on_end_of_loop, is_always_on=trial.is_first).install()
    _step_listeners.add(trial.on_step)


_torch_compile.never_compile(globals())
