"""What zero-code recording adds to a very short training step."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from statistics import fmean, median, quantiles
from typing import Any

from harness import Row, run_job

import stepwatch

PROCESSES = 5


def added_time(what: str, results: list[Any], limit: float) -> Row:
    pairs = [pair for result in results for pair in result["pairs"]]
    plain_us = median(plain for plain, _ in pairs)
    low, added, high = quantiles((recorded / plain - 1 for plain, recorded in pairs), n=4)
    in_sum = fmean(recorded for _, recorded in pairs) / fmean(plain for plain, _ in pairs) - 1
    figure = f"{added * plain_us:+.1f} µs, {added:+.1%} (quartiles {low:+.1%}, {high:+.1%}; in sum {in_sum:+.1%})"
    control = f"unrecorded: {plain_us:.0f} µs"
    return Row(what, figure, control, f"{limit:.0%}", added <= limit)


def measure(scratch: Path, build: Path) -> Iterator[Row]:
    results = [run_job("paired_steps.py", scratch / str(i)) for i in range(PROCESSES)]
    yield added_time("Zero-code recording of a short step", results, 0.05)

    reports = [stepwatch.load(scratch / str(i)).summary() for i in range(PROCESSES)]
    taken, seen = sum(result["steps"] for result in results), sum(report["steps"] for report in reports)
    dropped = sum(report["dropped_events"] for report in reports)
    whole = seen == taken and dropped == 0
    yield Row("Steps in the log", f"{seen:,}; {dropped} events dropped", f"taken: {taken:,}", "all", whole)
    size = sum(log.stat().st_size for log in scratch.glob("*/*.swlog")) / seen
    yield Row("Log", f"{size:.0f} bytes a step", "", "128", size <= 128)

    under_ddp = [run_job("paired_steps.py", scratch / f"ddp {i}", "ddp") for i in range(PROCESSES)]
    yield added_time("The same step under DDP, with one rank", under_ddp, 0.05)

    ns = run_job("scope_in_step.py", scratch / "scopes")
    yield Row(
        "Python scope inside that step",
        f"{ns['scope']:.0f} ns",
        f"two `perf_counter()` calls: {ns['control']:.0f} ns",
    )
