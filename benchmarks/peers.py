"""stepwatch beside the tools that people use now."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from harness import Row, run_job


def measure(scratch: Path, build: Path) -> Iterator[Row]:
    results = run_job("side_by_side.py", scratch)
    for name, tool in results.items():
        server = f" and {tool['server_mb']:.0f} MB of server" if tool["server_mb"] else ""
        yield Row(
            name,
            f"{tool['step_us']:+.1f} µs a step; "
            f"scope {tool['hot_ns']:,.0f} ns hot, {tool['cold_ns']:,.0f} ns in a step; "
            f"start and stop {tool['start_s']:.2f} s; {tool['job_mb']:+.1f} MB{server} after {tool['steps']:,} steps; "
            f"{tool['bytes']:,.0f} bytes a step; {tool['saved']} of {tool['finished']} steps survive a kill",
            f"Unrecorded: {tool['plain_us']:.0f} µs",
        )
    ours = results.pop("stepwatch")["step_us"]
    best_us, best = min((tool["step_us"], name) for name, tool in results.items() if tool["has_steps"])
    control = f"{best}: {best_us:.1f} µs"
    yield Row(
        "Added time a step, against the best peer with steps",
        f"{ours / best_us:.3f}x",
        control,
        "0.05x",
        ours <= best_us / 20,
    )
