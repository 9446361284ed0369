"""Reading a recorded run."""

from __future__ import annotations

import os
from typing import Any

from . import _arguments, _core, _recording
from ._flops import dtype_name
from ._optional import import_installed


class Run:
    """A run as it stood when it was loaded. Printing it gives the text report, and a notebook shows the HTML one."""

    def __init__(self, loaded: _core.LoadedRun) -> None:
        self._loaded = loaded

    def summary(self) -> dict[str, Any]:
        """The JSON report."""
        import json  # Every recorded process imports this module, and few need json.

        report: dict[str, Any] = json.loads(self._loaded.json())
        return report

    def steps(self) -> dict[str, list[Any]]:
        """Columns of equal length, with a row for each rank and step. `pandas.DataFrame` takes them as they are."""
        return self._loaded.steps()

    def arrays(self) -> dict[str, Any]:
        """The columns of `steps` as NumPy arrays, for large runs. Counts are floats, and NaN where unknown."""
        (numpy,) = import_installed("numpy", needed_by="Run.arrays()")
        return self._loaded.arrays(numpy.empty)

    def __str__(self) -> str:
        return self._loaded.text()

    def __repr__(self) -> str:
        return f"<{str(self).splitlines()[0]}>"

    def _repr_html_(self) -> str:
        import html

        # A sandboxed frame has an origin of its own, so neither page can style or script the other.
        return (
            '<iframe title="stepwatch report" sandbox="allow-scripts" '
            'style="width: 100%; height: 800px; border: 0; resize: vertical" '
            f'srcdoc="{html.escape(self._loaded.html())}"></iframe>'
        )


def load(
    *directories: str | os.PathLike[str],
    warmup: int | None = None,
    data_parallel: int | None = None,
    flops_per_step: float | None = None,
    dtype: object = None,
    peak_tflops: float | None = None,
) -> Run:
    """Analyse a finished, live or killed run: by default the latest in `stepwatch-runs/`.

    Several directories, as from several hosts, are read as one run. `warmup` is the number of leading steps
    to leave out of rates and phases, and `data_parallel` the number of ranks with batches of their own.
    The other three are those of `set_flops`, and override what the job set.
    """
    _core.flush()
    paths = [os.fspath(directory) for directory in directories] or _recording.default_runs()
    if warmup is not None:
        warmup = _arguments.count("warmup", warmup)
    if data_parallel is not None:
        data_parallel = _arguments.count("data_parallel", data_parallel, 1)
    name = None if dtype is None else dtype_name(dtype)
    return Run(_core.load(paths, warmup, data_parallel, flops_per_step, name, peak_tflops))
