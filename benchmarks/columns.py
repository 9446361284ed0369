"""What a long run's steps take as NumPy arrays, against lists."""

from __future__ import annotations

import statistics
import subprocess
from collections.abc import Iterator
from pathlib import Path

from harness import Row, run_job

STEPS = 1_000_000
ROUNDS = 3


def _cost(run: Path, method: str) -> str:
    rounds = [run_job("read_columns.py", run, method) for _ in range(ROUNDS)]
    seconds, peak_mb = (statistics.median(one[key] for one in rounds) for key in ("seconds", "peak_mb"))
    return f"{seconds:.2f} s, {peak_mb:,.0f} MB"


def measure(scratch: Path, build: Path) -> Iterator[Row]:
    run = scratch / "run"
    subprocess.run([build / "benchmarks" / "generate_run", "--ranks=1", f"--steps={STEPS}", run], check=True)
    yield Row(f"`Run.arrays()` of {STEPS:,} steps", _cost(run, "arrays"), f"`Run.steps()`: {_cost(run, 'steps')}")
