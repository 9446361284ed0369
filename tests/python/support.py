"""Running the product as a user does."""

import contextlib
import json
import os
import random
import re
import shutil
import socket
import statistics
import subprocess
import sys
import textwrap
import time
from collections import defaultdict
from pathlib import Path

import pytest

import stepwatch

ROOT = Path(__file__).parents[2]
JOBS = Path(__file__).parent / "jobs"
STACKS = JOBS / "stacks"
PROGRAM = str(Path(sys.executable).with_name("stepwatch"))
TIMEOUT_S = 600
BUILD_TIMEOUT_S = 1800


def execute(*command, check=True, timeout=TIMEOUT_S, **options):
    result = subprocess.run(
        list(map(str, command)),
        capture_output=True,
        text=True,
        errors="replace",
        timeout=timeout,
        **options,
    )
    assert not check or result.returncode == 0, result.stdout + result.stderr
    return result


def cli(*arguments, **options):
    return execute(PROGRAM, *arguments, **options)


def script(source, name="job.py"):
    Path(name).write_text(textwrap.dedent(source))
    return name


def launcher(*arguments, run="run"):
    return [PROGRAM, "run", "--dir", run, "--", sys.executable, *map(str, arguments)]


def launch(*arguments, run="run", **options):
    """Runs Python with these arguments under `stepwatch run`."""
    return execute(*launcher(*arguments, run=run), **options)


def free_port():
    """Below the ports that Linux hands out by itself: another test's job could get one of those first."""
    while True:
        port = random.SystemRandom().randrange(10_000, 32_768)  # Tests seed the usual generator.
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def torchrun(*options):
    """Python's arguments for it, on loopback."""
    return ["-m", "torch.distributed.run", "--master-addr=127.0.0.1", f"--master-port={free_port()}", *options]


def report(*arguments):
    return json.loads(cli("report", "--format", "json", *(arguments or ["run"])).stdout)


def _own_findings(summary):
    """A busy machine may add a true `cpu_contention` to any."""
    return [finding for finding in summary["findings"] if finding["cause"] != "cpu_contention"]


def causes(summary):
    return [finding["cause"] for finding in _own_findings(summary)]


def findings_of(summary):
    """By cause, in their order."""
    return {finding["cause"]: finding for finding in _own_findings(summary)}


def share(summary, phase):
    return summary["phases"][phase]["share"]


def record_stack(name, *arguments, ranks=1):
    """The report and the output of a job in `STACKS`."""
    result = launch(*(torchrun("--nproc-per-node", ranks) if ranks > 1 else []), STACKS / f"{name}.py", *arguments)
    assert "stepwatch: warning" not in result.stderr
    return report(), result


def last_json(result):
    return json.loads(result.stdout.splitlines()[-1])


def rings():
    return os.listdir(os.environ["STEPWATCH_SHM_DIR"])


def with_environment(**variables):
    return {**os.environ, **{name: str(value) for name, value in variables.items()}}


def borrowing_objects(mode):
    """The variable that lets a build take its objects from `make install`'s, which saves minutes."""
    return {"CMAKE_CXX_COMPILER_LAUNCHER": f"{JOBS / 'borrow_object.sh'};{ROOT / 'build/dev'};{mode}"}


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)


def assert_refused(result, *words):
    assert result.returncode == 2
    assert result.stdout == ""
    (line,) = result.stderr.splitlines()
    assert line.startswith("stepwatch: ")
    for word in words:
        assert word in line


def assert_adds_up(summary, steps=None):
    """The phases tile every step, the steps tile the run, and the report is their sum.

    The report's phases are scaled to fit its time, so only the columns of `Run.steps()` can show a gap or an overlap.
    Takes the summary of a job without restarts, or one rank's. The columns are those of "run", unless given.
    """
    steps = stepwatch.load("run").steps() if steps is None else steps
    rows = [dict(zip(steps, cells, strict=True)) for cells in zip(*steps.values(), strict=True)]
    ranks = summary.get("per_rank", [summary])
    for rank in ranks:
        assert_rank_adds_up(rank, [row for row in rows if row["rank"] == rank["rank"]])
    seconds = {name: statistics.mean(rank["phases"][name]["seconds"] for rank in ranks) for name in summary["phases"]}
    for name, phase in summary["phases"].items():
        assert phase["seconds"] == rounded(seconds[name]), f"the job's {name} is not the mean of its ranks'"
        assert phase["share"] == rounded(seconds[name] / sum(seconds.values())), f"the share of {name} is wrong"
    assert summary["wall_s"] == rounded(max(rank["wall_s"] for rank in ranks)), "the job's time is not its ranks'"


def assert_rank_adds_up(rank, rows):
    assert len(rows) == rank["steps"], "the report has another number of steps"
    end_s = 0
    for row in rows:
        phases_ms = [row[f"{name}_ms"] for name in rank["phases"]]
        assert min(phases_ms) >= 0, f"a phase is negative: {row}"
        assert sum(phases_ms) == rounded(row["step_ms"]), f"the phases don't tile the step: {row}"
        assert row["start_s"] == rounded(end_s), f"a step doesn't begin where the last one ended: {row}"
        end_s = row["start_s"] + row["step_ms"] / 1e3
    assert rank["wall_s"] == rounded(end_s), "the steps don't tile the run"
    warmup_s = sum(row["step_ms"] for row in rows if row["warmup"]) / 1e3
    assert rank["warmup_s"] == rounded(warmup_s), "the report's warm-up is not that of the steps"
    for name, phase in rank["phases"].items():
        seconds = sum(row[f"{name}_ms"] for row in rows if not row["warmup"]) / 1e3
        assert phase["seconds"] == rounded(seconds), f"the report's {name} is not that of the steps"


def rounded(value):
    """Steps keep their phases in single precision."""
    return pytest.approx(value, rel=1e-6, abs=1e-9)


def unavailable(reason):
    """Skips the test, except in CI, which installs everything."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def read_metrics(text):
    if not shutil.which("promtool"):
        unavailable("promtool is not installed (Debian: prometheus)")
    execute("promtool", "check", "metrics", input=text)
    metrics = defaultdict(dict)
    for name, labels, value in re.findall(r"^stepwatch_(\w+)\{(.*)\} (\S+)$", text, re.MULTILINE):
        run, *others = (json.loads(v, strict=False) for v in re.findall(r'=("(?:[^"\\]|\\.)*")', labels))
        assert run == "run"
        metrics[name][tuple(others)] = float(value)
    return metrics
