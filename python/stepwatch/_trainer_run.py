"""What the StepwatchCallbacks share: the recording of one `fit()` or `train()`, and its recent figures."""

from __future__ import annotations

import itertools
import json
import os
import sys
import time
from pathlib import Path

from . import _containment, _core, _recent, _recording, _torch_distributed
from ._core import callbacks

# Every rank trains as often as the others, so the count names the same training run on all of them.
_runs_begun = itertools.count()


def _holds_another_run(directory: str, run_id: str) -> bool:
    id_file = Path(directory, "run.id")
    return id_file.is_file() and id_file.read_bytes() not in (b"", os.fsencode(run_id) + b"\n")


def _choose_run(directory: str | None, run_id: str | None) -> tuple[str | None, str]:
    """A directory, or None for the one named after the id, and the id."""
    run_id = run_id or os.environ.get("SLURM_JOB_ID") or f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_{os.urandom(3).hex()}"
    chosen, copy = directory, 1
    while chosen is not None and _holds_another_run(chosen, run_id):
        copy += 1
        chosen = f"{directory}_{copy}"
    return chosen, run_id


def _agree_on(run: tuple[str | None, str]) -> tuple[str | None, str]:
    """The choice of the first rank to get here. No rank waits for another, which may not have the callback."""
    key = f"stepwatch/run/{next(_runs_begun)}"
    if (distributed := _torch_distributed.if_initialized()) is not None:
        with _containment.contained("cannot agree with the other ranks on a run, so each records its own"):
            store = distributed.distributed_c10d._get_default_store()
            directory, run_id = json.loads(store.compare_set(key, "", json.dumps(run)))
            return directory, run_id
    return run


class TrainerRun:
    def __init__(self, directory: str | os.PathLike[str] | None, run_id: str | None) -> None:
        # Absolute, because the job may change its directory, and so that a suffix lands on the last name.
        self._wanted_directory = os.path.abspath(os.fsdecode(directory)) if directory else None
        self._run_id = run_id
        self._own_recording: _recording.Recording | None = None
        self._steps = callbacks.RecentSteps()
        self.directory: Path | None = None

    def begin(self, *, announce: bool) -> None:
        """Starts recording, or joins the recording that is under way."""
        recording = _recording.current()
        if recording is None and not _core.is_disabled():
            recording = _recording.start() if _recording.is_under_launcher() else self._start(announce)
            self._own_recording = recording
        self.directory = None if recording is None else recording.directory
        self._steps.start_now()

    def _start(self, announce: bool) -> _recording.Recording | None:
        directory, run_id = _agree_on(_choose_run(self._wanted_directory, self._run_id))
        try:
            recording = _recording.start(directory, run_id=run_id)
        except _core.Error as error:
            if self._wanted_directory is not None:
                raise
            _core.warn_once(f"{error}; the job goes on unrecorded")  # It didn't choose that place.
            return None
        if announce and recording.directory is not None:
            print(f"stepwatch: recording into {recording.directory}", file=sys.stderr)
        return recording

    def resume_after(self, steps: int) -> None:
        if steps > 0:
            callbacks.number_next_step(steps + 1)

    def figures(self) -> dict[str, float]:
        """Of the steps since the last call."""
        return {f"stepwatch/{name}": value for name, value in _recent.figures_from(self._steps).items()}

    def end(self, error: BaseException | None = None) -> None:
        """A recording that was joined goes on."""
        recording, self._own_recording = self._own_recording, None
        if recording is not None:
            recording.__exit__(None, error, None)
