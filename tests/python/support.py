"""Running the product as a user does."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import textwrap
import time
from collections import defaultdict
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
JOBS = Path(__file__).parent / "jobs"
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
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def torchrun(*options):
    """Python's arguments for it, on loopback."""
    return ["-m", "torch.distributed.run", "--master-addr=127.0.0.1", f"--master-port={free_port()}", *options]


def report(*arguments):
    return json.loads(cli("report", "--format", "json", *(arguments or ["run"])).stdout)


def own_findings(summary):
    """Without the one that other tests' processes can cause."""
    return [finding for finding in summary["findings"] if finding["cause"] != "cpu_contention"]


def own_verdict(summary):
    findings = own_findings(summary)
    return findings[0]["cause"] if findings else summary["verdict"].replace("cpu_contention", "healthy")


def last_json(result):
    return json.loads(result.stdout.splitlines()[-1])


def rings():
    return os.listdir(os.environ["STEPWATCH_SHM_DIR"])


def with_environment(**variables):
    return {**os.environ, **{name: str(value) for name, value in variables.items()}}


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


def assert_adds_up(summary):
    phases = summary["phases"].values()
    assert sum(phase["share"] for phase in phases) == pytest.approx(1)
    assert sum(phase["seconds"] for phase in phases) + summary["warmup_s"] == pytest.approx(summary["wall_s"])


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
