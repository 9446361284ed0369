"""The planted faults, with their right verdicts, and how to record one."""

from __future__ import annotations

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import JOBS, TWO_RANKS

FAULTS = Path(__file__).parents[1] / "examples/faults.py"
LOOPS = ("plain", "lightning", "hf")


@dataclass(frozen=True)
class Case:
    """It is right if the findings are exactly `causes`, and the first has the given ranks, phase and so on."""

    fault: str
    causes: tuple[str, ...] = ()
    function: str | None = None
    ranks: tuple[int, ...] | None = None
    phase: str | None = None
    step: int | None = None

    def is_right(self, report: dict[str, Any]) -> bool:
        findings = report["findings"]
        if not findings or sorted(finding["cause"] for finding in findings) != sorted(self.causes):
            return not self.causes and report["verdict"] == "healthy"
        first = findings[0]
        return (
            (self.function is None or (first["where"] or "").endswith(f" in {self.function}"))
            and (self.ranks is None or first["ranks"] == list(self.ranks))
            and self.phase in (None, first["phase"])
            and self.step in (None, first["step"])
        )


ONE_PROCESS = (
    Case("slow_decode", ("input_cpu",)),
    Case("slow_storage", ("input_io",)),
    Case("worker_restart", ("input_startup",)),
    Case("gc_pauses", ("gc",)),
    Case("checkpoint_stall", ("checkpoint",)),
    Case("slow_logging", ("host_code",), function="log_weights"),
    Case("slow_optimizer", ("optimizer",)),
    Case("drift", ("drift",)),
    Case("memory_leak", ("memory_growth",)),
    Case("thread_oversubscription", ("cpu_contention",)),
    *map(Case, ("none", "healthy_slow_first_step", "healthy_grad_accum", "healthy_validation")),
)
ON_TWO_RANKS = (
    Case("compute_straggler", ("straggler",), ranks=(1,), phase="forward"),
    Case("input_straggler", ("straggler",), ranks=(1,), phase="data"),
    Case("rotating_straggler", ("imbalance",)),
    Case("hang", ("hang",), ranks=(1,), phase="forward", step=60),
    Case("healthy_ddp"),
)
DENOISER = (
    Case("median_filter", ("input_cpu",)),
    Case("object_store", ("input_io",)),
    Case("reconnect", ("input_startup",)),
    Case("catalogue", ("gc",)),
    Case("snapshots", ("checkpoint",)),
    Case("upload", ("host_code",), function="upload"),
    Case("precondition", ("optimizer",)),
    Case("full_validation", ("evaluation",)),
    Case("stage_names", ("recompile",)),
    Case("history", ("drift",), function="record"),
    Case("previews", ("memory_growth",)),
    Case("many_threads", ("cpu_contention",)),
    Case("object_store upload previews", ("input_io", "host_code", "memory_growth")),
    *map(
        Case, ("healthy", "healthy_two_optimizers", "healthy_filling_cache", "healthy_final_save", "healthy_compiled")
    ),
)


def fault_arguments(case: Case, loop: str) -> list[str]:
    return [*(TWO_RANKS if case in ON_TWO_RANKS else ()), str(FAULTS), "--fault", case.fault, "--loop", loop]


def denoiser_arguments(case: Case) -> list[str]:
    return [str(JOBS / "denoiser.py"), *case.fault.split()]


def record(run: Path, arguments: list[str]) -> dict[str, Any]:
    """Returns the report. A run that is there already is only analysed again."""
    if not run.exists():
        command = ["stepwatch", "run", "--dir", str(run), "--", sys.executable, *arguments]
        subprocess.run(command, capture_output=True, check=False)
    result = subprocess.run(["stepwatch", "report", "--format", "json", str(run)], capture_output=True, check=True)
    return json.loads(result.stdout)
