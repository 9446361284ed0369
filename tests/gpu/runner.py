"""Runs each job in processes of its own and against the clock, so that no crash or hang takes another job with it."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
from outcome import Outcome

JOBS = Path(__file__).parent / "jobs"
# After SIGTERM, for the job to print its stacks and for `stepwatch run` to save its last events.
GRACE_S = 3
REPORT_LIMIT_S = 8
# CI shares its cores, and no one is waiting for them.
REHEARSAL_PATIENCE = 10
REPORTS = {
    "report.txt": ("report", "run"),
    "report.json": ("report", "run", "--format", "json"),
    "steps.csv": ("export", "run", "--format", "csv"),
}


def run_within(limit_s, command, **options):
    """The exit status, or None if time ran out. Nothing that the command started outlives it."""
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True, **options)
    try:
        return process.wait(limit_s)
    except subprocess.TimeoutExpired:
        return None
    finally:
        for how in (signal.SIGTERM, signal.SIGKILL):
            with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(process.pid, how)
                process.wait(GRACE_S)  # Never for ever: a process that is stuck in the driver ignores even SIGKILL.


class Runner:
    def __init__(self, device, seconds):
        self.device = device
        self.on_gpu = device == "cuda"
        self.patience = 1 if self.on_gpu else REHEARSAL_PATIENCE
        self.deadline = time.monotonic() + seconds * self.patience

    def environment(self, scratch):
        variables = {
            "SUITE_DEVICE": self.device,
            "PYTHONFAULTHANDLER": "1",
            "PYTHONUNBUFFERED": "1",
            "TORCHINDUCTOR_CACHE_DIR": scratch,  # A warm cache would leave nothing to compile.
            "GLOO_SOCKET_IFNAME": "lo",  # The host may have no other, and no name that resolves.
            "NCCL_SOCKET_IFNAME": "lo",
            "NCCL_DEBUG": "WARN",
        }
        if not self.on_gpu:
            variables |= {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}
        return os.environ | variables

    def stepwatch(self, folder, output, *arguments):
        with open(folder / output, "w") as stdout, open(folder / "report-errors.txt", "a") as stderr:
            limit_s = REPORT_LIMIT_S * self.patience
            return run_within(limit_s, ["stepwatch", *arguments], cwd=folder, stdout=stdout, stderr=stderr)

    def limit(self, limit_s):
        limit_s = min(limit_s * self.patience, self.deadline - time.monotonic())
        if limit_s <= 0:
            pytest.fail("not run, because the suite's time is used up; run it again with ONLY=", pytrace=False)
        return limit_s

    def try_settings(self, script, budget_s):
        """What `stepwatch try` finds."""
        budget_s = self.limit(budget_s)
        command = ["stepwatch", "try", "--yes", "--format=json", f"--budget={budget_s}", "--", sys.executable]
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch, tempfile.TemporaryFile() as stdout:
            options = {"cwd": scratch, "env": self.environment(scratch), "stdout": stdout}
            assert run_within(budget_s + GRACE_S, [*command, JOBS / script], **options) == 0
            stdout.seek(0)
            return json.load(stdout)

    def run(self, folder, script, *arguments, launcher=None, limit_s=60, status=0, environment=None):
        """Runs a job in `folder`, under `stepwatch run` if `launcher` lists that command's options."""
        limit_s = self.limit(limit_s)
        command = [sys.executable, JOBS / script, *arguments]
        if launcher is not None:
            command = ["stepwatch", "run", "--dir", "run", *launcher, "--", *command]
        folder.mkdir()
        with (
            tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
            open(folder / "stdout.txt", "w") as stdout,
            open(folder / "stderr.txt", "w") as stderr,
        ):
            variables = self.environment(scratch) | (environment or {})
            ending = run_within(limit_s, command, cwd=folder, env=variables, stdout=stdout, stderr=stderr)
        # Also after a failure, which is when they are needed most.
        reports = REPORTS if (folder / "run").exists() else {}
        unwritten = [name for name, words in reports.items() if self.stepwatch(folder, name, *words) != 0]

        outcome = Outcome(folder, self.on_gpu)
        errors = outcome.read("stderr.txt")
        if ending != status:
            how = f"was stopped after {limit_s:.0f} s" if ending is None else f"ended with {ending}, not {status}"
            pytest.fail(f"{script} {how}. The end of its stderr.txt:\n{errors[-1500:]}", pytrace=False)
        if warnings := [line for line in errors.splitlines() if "stepwatch: warning" in line]:
            pytest.fail("\n".join(warnings), pytrace=False)
        if unwritten:
            pytest.fail(f"no {', '.join(unwritten)}: {outcome.read('report-errors.txt')}", pytrace=False)
        return outcome
