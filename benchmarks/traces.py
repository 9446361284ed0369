"""Imports the traces of four real GPU jobs, and prints the verdicts and figures beside the published ones.

docs/reference/performance.md says where the traces come from.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

# The right verdict and ranks, and what the publishers give.
JOBS = {
    "resnet50-workers-0.pt.trace.json.gz": ("input_wait", None, "177.6 ms, 33.37% data"),
    "resnet50-workers-4.pt.trace.json.gz": ("healthy", None, "141.1 ms, 0.84% data"),
    "slow-worker": ("straggler", [0], "46,650 ms, 1.97x"),
    "heavy-last-stage": ("straggler", [3, 7], "2,214 ms, 1.18x"),
}


def _report(traces: Path) -> Any:
    with tempfile.TemporaryDirectory() as run:
        subprocess.run(["stepwatch", "import", traces, "--dir", run], capture_output=True, check=True)
        return json.loads(subprocess.check_output(["stepwatch", "report", run, "--format", "json"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help=f"it holds {', '.join(JOBS)}")
    folder = parser.parse_args().folder
    print("| Job | Verdict | Measured | Published |\n|---|---|---|---|")
    for name, (verdict, ranks, published) in JOBS.items():
        report = _report(folder / name)
        finding = next(iter(report["findings"]), {"ranks": None})
        named = report["verdict"] + (f" {finding['ranks']}" if finding["ranks"] else "")
        is_right = (report["verdict"], finding["ranks"]) == (verdict, ranks)
        cost = f"{finding['speedup']:.2f}x" if finding["ranks"] else f"{report['phases']['data']['share']:.2%} data"
        figures = f"{report['step_ms']['mean']:,.1f} ms, {cost}"
        print(f"| {name} | {named}: {'right' if is_right else '**wrong**'} | {figures} | {published} |")


if __name__ == "__main__":
    main()
