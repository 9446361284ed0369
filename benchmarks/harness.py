"""What the benchmarks share. Each one yields rows: a figure beside its control and its target."""

from __future__ import annotations

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

JOBS = Path(__file__).parent / "jobs"
TWO_RANKS = ("-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", "2")


@dataclass(frozen=True)
class Row:
    what: str
    figure: str
    control: str = ""
    target: str = ""
    met: bool | None = None


def ratio_row(what: str, ours_ns: float, control: str, control_ns: float, limit: float | None) -> Row:
    ratio = ours_ns / control_ns
    figure, beside = f"{ours_ns:.1f} ns, {ratio:.2f}x", f"{control}: {control_ns:.1f} ns"
    return Row(what, figure, beside) if limit is None else Row(what, figure, beside, f"{limit}x", ratio <= limit)


def job_command(name: str, *arguments: object, launched_into: Path | None = None) -> list[str]:
    launcher = [] if launched_into is None else ["stepwatch", "run", "--dir", str(launched_into), "--"]
    return [*launcher, sys.executable, str(JOBS / name), *map(str, arguments)]


def run_job(name: str, *arguments: object, launched_into: Path | None = None) -> Any:
    """Runs a script of jobs/ in a process of its own, and returns the JSON that it prints."""
    command = job_command(name, *arguments, launched_into=launched_into)
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise RuntimeError(f"{name} failed:\n{result.stderr}")
    return json.loads(result.stdout)
