"""Holds the speed-up that `stepwatch try` reports against that of whole runs with `--apply`."""

from __future__ import annotations

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness import JOBS, Row

PAIRS = 2
MAX_ERROR = 0.15


def _stepwatch(folder: Path, *arguments: object) -> str:
    folder.mkdir(exist_ok=True)
    command = ["stepwatch", *map(str, arguments)]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout


def _whole_runs(scratch: Path, command: list[str], changes: list[str]) -> Any:
    """Each in a folder of its own, so that none resumes from another's checkpoint.

    A traced step can change how malloc treats a job for good, and so make the control quicker than the plain job is.
    """
    runs: dict[str, list[Path]] = {"base": [], "new": []}
    for pair in range(PAIRS):
        for side, options in (("base", []), ("new", ["--apply", *changes])):
            runs[side].append(scratch / f"{side}-{pair}/run")
            _stepwatch(runs[side][-1].parent, "run", "--dir", "run", "--no-report", "--no-detail", *options, *command)
    return json.loads(_stepwatch(scratch, "compare", "--format", "json", *runs["base"], "--to", *runs["new"]))


def job_row(job: Path, scratch: Path) -> Row:
    command = ["--", sys.executable, str(job)]
    found = json.loads(_stepwatch(scratch, "try", "--yes", "--format", "json", *command))
    what = f"`{job.stem}`, {found['trials']} trials in {found['wall_s']:.0f} s"
    if job.stem == "healthy" or not found["apply"]:
        kept = " ".join(found["apply"]) or "Nothing kept"
        return Row(what, kept, "", "Nothing, if it is healthy", job.stem == "healthy" and not found["apply"])
    whole = _whole_runs(scratch, command, found["apply"])["speedup"]
    error = found["speedup"] / whole - 1
    figure = f"`{' '.join(found['apply'])}`: {found['speedup']:.2f}x, {error:+.0%}"
    return Row(what, figure, f"Whole runs: {whole:.2f}x", f"{MAX_ERROR:.0%}", abs(error) <= MAX_ERROR)


def measure(scratch: Path, build: Path) -> Iterator[Row]:
    for job in sorted((JOBS / "untuned").glob("*.py")):
        yield job_row(job.resolve(), scratch.resolve() / job.stem)
