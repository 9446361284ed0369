"""The report that `stepwatch run` prints is bounded, is made once, and never changes the exit status."""

import json
import os
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pytest
from processes import children, state
from support import PROGRAM, assert_refused, cli, execute, launcher, report, rings, script, wait_until, with_environment

import stepwatch

# A named pipe among the launchers' logs holds up its reader, as a very large run or a dead disk would.
HOLDS_UP_THE_REPORT = """
    import os, sys, stepwatch
    stepwatch.step()
    os.mkfifo("run/launcher-slow.swlog")
    sys.exit(7)
"""


@contextmanager
def reporting():
    """Yields the launcher and the id of the process that makes its report."""
    command = ["env", "--default-signal", *launcher(script(HOLDS_UP_THE_REPORT))]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            wait_until(lambda: os.path.exists("run/launcher-slow.swlog") and children(process.pid, "stepwatch"))
            yield process, children(process.pid, "stepwatch")[0]
        finally:
            process.kill()


def assert_no_report(process, reason):
    (line,) = process.communicate(timeout=60)[1].splitlines()
    assert (process.returncode, reason in line, line.endswith("stepwatch report 'run'")) == (7, True, True), line


def test_the_report_leaves_no_process_for_others_to_reap():
    adopter = """
        import ctypes, os, subprocess, sys

        PR_SET_CHILD_SUBREAPER = 36
        assert ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
        subprocess.run(sys.argv[1:], check=True)
        try:
            print("adopted", os.wait())
        except ChildProcessError:
            print("none")
    """
    result = execute(sys.executable, script(adopter), *launcher("-c", "import stepwatch; stepwatch.step()"))
    assert "1 step" in result.stderr
    assert result.stdout == "none\n"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGRTMIN])
def test_a_signal_ends_the_report(number):
    with reporting() as (process, _):
        process.send_signal(number)
        assert_no_report(process, "a signal")


def test_a_report_that_crashes_costs_only_itself():
    with reporting() as (process, reporter):
        os.kill(reporter, signal.SIGKILL)
        assert_no_report(process, "failed")


def test_a_slow_report_is_given_up_and_its_memory_is_limited():
    with reporting() as (process, reporter):
        limits = Path(f"/proc/{reporter}/limits")
        wait_until(lambda: limits.read_text().partition("Max data size")[2].split()[0] != "unlimited")
        process.send_signal(signal.SIGWINCH)
        assert_no_report(process, "in 5 s")


def long_job(steps):
    return script(f"""
        import sys, stepwatch
        for step in range({steps}):
            stepwatch.step(samples=8)
            if step % 20_000 == 0:
                stepwatch._core.flush()
        sys.exit(7)
    """)


def test_a_run_whose_steps_outgrow_the_memory_is_reported_from_scratch_files():
    cli("run", "--dir", "run", "--no-report", sys.executable, long_job(4_000_000), check=False)
    small = ["prlimit", f"--data={200 << 20}", PROGRAM]
    summary = json.loads(execute(*small, "report", "--format=json", "run").stdout)
    steps = stepwatch.load("run").arrays()
    assert summary["steps"] == len(steps["step"]) == 4_000_000
    percentiles = np.percentile(steps["step_ms"][~steps["warmup"]], [50, 90, 95, 99])
    assert [summary["step_ms"][key] for key in ("p50", "p90", "p95", "p99")] == list(percentiles)
    assert "4,000,000 steps" in cli("report", "run", env=with_environment(TMPDIR="missing")).stdout
    refused = execute("prlimit", f"--fsize={1 << 20}", PROGRAM, "report", "run", check=False)
    assert_refused(refused, "File too large", "set TMPDIR")


def test_a_run_that_is_too_large_for_the_memory_says_so():
    job = long_job(1_000_000)
    small = ["prlimit", f"--data={64 << 20}:", PROGRAM]
    unlimited = ["prlimit", "--data=unlimited", sys.executable]
    with subprocess.Popen([*small, "run", "--dir", "run", *unlimited, job], stderr=subprocess.PIPE, text=True) as run:
        assert_no_report(run, "too large to analyse in the memory")
    assert_refused(execute(*small, "report", "run", check=False), "out of memory", "raise the memory limit")


def test_no_report_prints_nothing_and_still_saves_a_killed_job():
    job = "import os, stepwatch; stepwatch.step(); os.kill(os.getpid(), 9)"
    result = cli("run", "--dir", "run", "--no-report", "--", sys.executable, "-c", job, check=False)
    assert (result.returncode, result.stderr, rings()) == (-signal.SIGKILL, "", [])
    assert report()["steps"] == 1


@pytest.mark.parametrize("together", [False, True], ids=["in turn", "together"])
def test_one_of_a_jobs_launchers_reports_on_all_of_it(together):
    job = [sys.executable, "-c", "import sys, stepwatch; stepwatch.step(); print(flush=True); sys.stdin.read()"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with ExitStack() as stack:
        nodes = []
        for rank in range(3):
            environment = with_environment(RANK=rank, WORLD_SIZE=3, SLURM_JOB_ID=7)
            nodes.append(stack.enter_context(subprocess.Popen([PROGRAM, "run", *job], env=environment, **pipes)))
        for node in nodes:
            node.stdout.readline()
        for node in nodes:
            node.stdin.close()
            if not together:
                node.wait(60)
        whole, *others = sorted((node.stderr.read().decode() for node in nodes), key=len, reverse=True)
    assert "stepwatch: 3 ranks, 1 step" in whole
    assert [text.endswith("stepwatch report 'stepwatch-runs/7'\n") for text in others] == [True, True]
    assert "Verdict" in cli("run", "--run-id", 7, "true").stderr  # A later launch has a report of its own.


def test_a_launch_after_a_killed_one_has_its_report():
    launch = ["run", "--dir", "run", "--run-id", "requeued", "--"]
    with subprocess.Popen([PROGRAM, *launch, "sh", "-c", "echo; exec sleep 60"], stdout=subprocess.PIPE) as killed:
        killed.stdout.readline()
        others = children(killed.pid)
        killed.kill()
    wait_until(lambda: all(state(pid) == "Z" for pid in others))
    assert "Verdict" in cli(*launch, "true").stderr
