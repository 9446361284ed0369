"""What following 8 ranks with `stepwatch top` takes, on a short run and on a long one, and how soon it joins."""

from __future__ import annotations

import os
import re
import select
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from harness import Row, job_command

RANKS = 8
MEASURED_S = 20
# Steps before top joins, and the length of those that follow. Each head start fills the window.
CASES = ((2_000, 50), (500_000, 50), (2_000, 5))
# Ranks and steps of the finished runs that it joins.
JOINED = ((1, 1_000_000), (1, 10_000_000), (1024, 10_000))
JOIN_TARGET_S = 2


@contextmanager
def _running(command: list[str], **options) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def _job(run: Path, head_start: int, step_ms: int) -> Iterator[None]:
    command = job_command("sleeping_rank.py", run, head_start, step_ms)
    with ExitStack() as stack:
        environments = (os.environ | {"RANK": str(rank), "WORLD_SIZE": str(RANKS)} for rank in range(RANKS))
        ranks = [stack.enter_context(_running(command, stdout=subprocess.PIPE, env=env)) for env in environments]
        for rank in ranks:
            assert rank.stdout is not None
            rank.stdout.readline()
        time.sleep(3)
        yield


def _cpu_s(pid: int) -> float:
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


def _peak_mb(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def _count_updates(terminal: int, seconds: float) -> int:
    updates = 0
    deadline = time.monotonic() + seconds
    while select.select([terminal], [], [], max(deadline - time.monotonic(), 0))[0]:
        updates += os.read(terminal, 65536).count(b"\x1b[1;1H")
    return updates


@contextmanager
def _top(program: Path, run: Path) -> Iterator[tuple[int, int]]:
    """Its process id and its terminal."""
    ours, theirs = os.openpty()
    environment = os.environ | {"TERM": "xterm", "LC_ALL": "C.UTF-8"}
    with _running([str(program), "top", str(run)], stdin=theirs, stdout=theirs, env=environment) as top:
        yield top.pid, ours
    os.close(ours)
    os.close(theirs)


def _wait_for_totals(terminal: int) -> tuple[float, float]:
    """When the first figures were shown, and when the step's number was."""
    shown = b""
    while b"Window" not in shown:
        shown += os.read(terminal, 65536)
    first = time.monotonic()
    while not re.search(rb" step \d[\d,]* \xc2\xb7", shown):
        shown = shown[-100:] + os.read(terminal, 65536)
    return first, time.monotonic()


def _follow(program: Path, run: Path) -> tuple[float, str]:
    """The share of a core, and the other figures."""
    with _top(program, run) as (pid, terminal):
        _wait_for_totals(terminal)
        joined_s = _cpu_s(pid)
        updates = _count_updates(terminal, MEASURED_S)
        share = (_cpu_s(pid) - joined_s) / MEASURED_S
        return share, f"{updates} updates in {MEASURED_S} s, {_peak_mb(pid):.1f} MB; {joined_s:.2f} s to the totals"


def _report_cost(program: Path, run: Path) -> str:
    report = subprocess.Popen([program, "report", run], stdout=subprocess.DEVNULL)
    usage = os.wait4(report.pid, 0)[2]
    return f"one report: {usage.ru_utime + usage.ru_stime:.2f} s"


def _join_row(program: Path, run: Path, shape: str) -> Row:
    begin = time.monotonic()
    with _top(program, run) as (_, terminal):
        first_s, totals_s = (moment - begin for moment in _wait_for_totals(terminal))
    begin = time.monotonic()
    subprocess.run([program, "report", run], stdout=subprocess.DEVNULL, check=True)
    return Row(
        f"`top` joins {shape}",
        f"first figures after {first_s:.2f} s, totals after {totals_s:.1f} s",
        f"one report: {time.monotonic() - begin:.1f} s",
        f"first figures in {JOIN_TARGET_S} s",
        first_s <= JOIN_TARGET_S,
    )


def measure(scratch: Path, build: Path) -> Iterator[Row]:
    program = build / "bin" / "stepwatch"
    for head_start, step_ms in CASES:
        run = scratch / f"{head_start}-{step_ms}"
        with _job(run, head_start, step_ms):
            share, rest = _follow(program, run)
            control = _report_cost(program, run)
        what = f"`top` on {RANKS} ranks with steps of {step_ms} ms, from step {head_start:,}"
        yield Row(what, f"{share:.2%} of a core, {rest}", control, "2%", share < 0.02)
    run = scratch / "generated"
    for ranks, steps in JOINED:
        subprocess.run([build / "benchmarks" / "generate_run", f"--ranks={ranks}", f"--steps={steps}", run], check=True)
        yield _join_row(program, run, f"{ranks:,} x {steps:,} steps")
        shutil.rmtree(run)
