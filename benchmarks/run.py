"""Runs the benchmarks, or those named, and prints one Markdown table. docs/reference/performance.md has the methods."""

from __future__ import annotations

import argparse
import importlib
import tempfile
from pathlib import Path

BENCHMARKS = (
    "scope_cost",
    "timer_cost",
    "recent_cost",
    "step_overhead",
    "start_and_stop",
    "memory",
    "crash_loss",
    "top_cost",
    "scale",
    "columns",
    "long_faults",
    "tuning",
    "html_page",
    "comparison",
    "peers",
    "lines",
    "scoreboard",
    "predictions",
    "pipelines",
    "trials",
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the CMake build directory")
    parser.add_argument("names", nargs="*", metavar="name", help=", ".join(BENCHMARKS))
    arguments = parser.parse_args()
    print("| What | Measured | Control | Target |\n|---|---|---|---|")
    for name in arguments.names or BENCHMARKS:
        # Beside the build, not in /tmp, which may be memory: logs should go to a real disk.
        with tempfile.TemporaryDirectory(dir=arguments.build) as scratch:
            for row in importlib.import_module(name).measure(Path(scratch), arguments.build):
                verdict = {None: "", True: ": met", False: ": **missed**"}[row.met]
                print(f"| {row.what} | {row.figure} | {row.control} | {row.target}{verdict} |", flush=True)


if __name__ == "__main__":
    main()
