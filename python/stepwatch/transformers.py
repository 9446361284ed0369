"""A callback for the Trainer of transformers. docs/reference/callbacks.md describes it."""

from __future__ import annotations

import inspect
import os
from pathlib import Path
from typing import Any

from . import _core, _optional
from ._trainer_run import TrainerRun

__all__ = ["StepwatchCallback"]

(_callbacks,) = _optional.import_installed("transformers.trainer_callback", needed_by=__name__)

# These would print every figure at every logging step.
_CONSOLE_CALLBACKS = {"PrinterCallback", "ProgressCallback", "NotebookProgressCallback"}

# No callback hears of an exception, so a run that raised is still open when the next one begins.
_open_run: TrainerRun | None = None


class _UnfinishedTrainingError(Exception):
    """How the log says that such a run ended."""


def _calling_handler() -> Any:
    """A callback is given neither the Trainer nor its other callbacks, but their handler is its caller."""
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_code.co_name == "call_event":
            caller = frame.f_locals.get("self")
            if isinstance(caller, _callbacks.CallbackHandler):
                return caller
        frame = frame.f_back
    return None


def _is_logger(callback: object) -> bool:
    is_console = any(cls.__name__ in _CONSOLE_CALLBACKS for cls in type(callback).__mro__)
    return not is_console and not isinstance(callback, StepwatchCallback)


class StepwatchCallback(_callbacks.TrainerCallback):  # type: ignore[misc, name-defined]
    """Records each `train()`, and adds step time, throughput and phase shares to what the Trainer reports.

    `directory` and `run_id` are those of `stepwatch.start`. A recording that is under way is joined instead.
    """

    def __init__(self, directory: str | os.PathLike[str] | None = None, *, run_id: str | None = None) -> None:
        self._run = TrainerRun(directory, run_id)

    @property
    def directory(self) -> Path | None:
        """The run of the latest `train()`."""
        return self._run.directory

    def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        global _open_run
        if _open_run is not None:
            _open_run.end(_UnfinishedTrainingError())
        _open_run = self._run
        self._run.begin(announce=state.is_world_process_zero)
        self._run.resume_after(state.global_step)

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **kwargs: Any) -> None:
        if _open_run is not self._run or not state.is_world_process_zero or not (figures := self._run.figures()):
            return
        if state.log_history:
            state.log_history[-1].update(figures)
        # Adding to `logs` would be too late: the integrations of `report_to` have had their turn.
        if (handler := _calling_handler()) is None:
            _core.warn_once("cannot find the Trainer's loggers in this version of transformers; see state.log_history")
            return
        for callback in filter(_is_logger, handler.callbacks):
            callback.on_log(args, state, control, logs=dict(figures), **kwargs)

    def on_train_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        global _open_run
        _open_run = None
        self._run.end()
