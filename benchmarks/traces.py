"""Imports the traces of real GPU jobs, and checks each report against what is known of the job.

docs/reference/performance.md says where the traces come from. The exit status is 1 if a report is wrong.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple


class Job(NamedTuple):
    verdict: str
    steps: int
    known: str  # What the publisher gives, or what the trace's own events add up to.
    measured: Callable[[Any], str]
    holds: Callable[[Any], bool] = lambda _: True
    ranks: list[int] | None = None


def _data(report: Any) -> str:
    return f"{report['phases']['data']['share']:.2%} data"


def _gain(report: Any) -> str:
    return ", ".join(f"{finding['speedup']:.2f}x" for finding in report["findings"] if finding["speedup"])


def _balanced(report: Any) -> str:
    return f"{report['balanced_speedup']:.3f}x if balanced"


def _is_balanced_as(published: float) -> Callable[[Any], bool]:
    return lambda report: abs(report["balanced_speedup"] / published - 1) <= 0.03


def _busy(report: Any) -> str:
    return f"{report['gpus'][0]['utilization']:.0%} busy"


def _longest(report: Any) -> str:
    return f"at most {report['step_ms']['max']:.0f} ms"


def _lines(report: Any) -> str:
    return f"{len(report['lines'] or [])} lines, {len(report['modules'] or [])} modules"


def _shows_the_copy_and_no_lag(report: Any) -> bool:
    is_shown = any("cudaMemcpyAsync" in note and "71% of the run" in note for note in report["notes"])
    return is_shown and report["step_ms"]["max"] < 220


def _blames_the_exchange(report: Any) -> bool:
    evidence = report["findings"][0]["evidence"]
    return '"## sparse_data_dist ##"' in evidence and "forward:" not in evidence


JOBS = {
    "resnet50-workers-0.pt.trace.json.gz": Job("input_wait", 6, "177.6 ms, 33.37% data", _data),
    "resnet50-workers-4.pt.trace.json.gz": Job("healthy", 6, "141.1 ms, 0.84% data", _data),
    "slow-worker": Job("straggler", 44, "46,650 ms, 1.973x", _balanced, _is_balanced_as(1.973), ranks=[0]),
    "heavy-last-stage": Job("straggler", 32, "2,214 ms, 1.179x", _balanced, _is_balanced_as(1.179), ranks=[3, 7]),
    "idle-a100.json.gz": Job("gpu_starved", 3, "222 ms, 24% busy", _busy),
    "gpu-runs-behind.json.gz": Job("healthy", 5, "210-216 ms, 71% in a copy", _longest, _shows_the_copy_and_no_lag),
    "nested-annotations.json.gz": Job("host_code", 1, "sparse_data_dist is in no phase", _gain, _blames_the_exchange),
    "no-profiler-steps.json.gz": Job("input_wait", 30, "51% data, with the warm-up", _data),
    "with-python-stacks.json.gz": Job(
        "too_short", 3, "it has stacks", _lines, lambda report: bool(report["lines"] and report["modules"])
    ),
}


def _report(traces: Path) -> Any:
    with tempfile.TemporaryDirectory() as run:
        subprocess.run(["stepwatch", "import", traces, "--dir", run], capture_output=True, check=True)
        return json.loads(subprocess.check_output(["stepwatch", "report", run, "--format", "json"]))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help=f"it holds {', '.join(JOBS)}")
    folder = parser.parse_args().folder
    print("| Job | Verdict | Measured | Known |\n|---|---|---|---|")
    wrong = 0
    for name, job in JOBS.items():
        report = _report(folder / name)
        first = next(iter(report["findings"]), {"ranks": None})
        is_right = (report["verdict"], first["ranks"], report["steps"]) == (job.verdict, job.ranks, job.steps)
        is_right = is_right and job.holds(report)
        wrong += not is_right
        named = report["verdict"] + (f" {first['ranks']}" if first["ranks"] else "")
        figures = f"{report['step_ms']['mean']:,.1f} ms, {job.measured(report)}"
        print(f"| {name} | {named}: {'right' if is_right else '**wrong**'} | {figures} | {job.known} |")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
