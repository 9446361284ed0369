"""Real jobs that hang or crash. tests/cpp/failures_test.cpp has the rules."""

import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import drivers
import pytest
from support import PROGRAM, ROOT, assert_refused, cli, execute, launch, report, script, wait_until, with_environment

TORCHRUN = ["-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", "2"]

# Ranks that need no torch. Each argument is what one of them does in the forward pass of step 4.
RANKS = """
    import ctypes, os, signal, subprocess, sys, time, stepwatch

    def forward(action):
        exec(action)

    if "RANK" not in os.environ:
        size = len(sys.argv) - 1
        places = [{"RANK": str(rank), "WORLD_SIZE": str(size)} for rank in range(size)]
        ranks = [subprocess.Popen([sys.executable, *sys.argv], env=os.environ | place) for place in places]
        sys.exit(any([rank.wait() for rank in ranks]))
    for _ in range(3):
        stepwatch.step()
    time.sleep(0.3)
    action = sys.argv[1 + int(os.environ["RANK"])]
    with stepwatch.scope("communication" if action == "wait" else "forward"):
        time.sleep(600) if action == "wait" else forward(action)
    stepwatch.step()
"""


def first_finding(summary):
    finding = summary["findings"][0]
    assert summary["verdict"] == finding["cause"]
    return finding["cause"], finding["ranks"], finding["step"], finding["phase"]


@contextmanager
def running(*command, **options):
    """Yields the process, and a function that returns its stderr so far."""
    with open("stderr", "w") as stderr, subprocess.Popen(command, stderr=stderr, **options) as job:
        try:
            yield job, Path("stderr").read_text
        finally:
            job.kill()


@pytest.mark.parametrize(("loop", "options"), [("lightning", ["--hang-after", "3"]), ("plain", []), ("hf", [])])
def test_the_planted_hang_is_named_and_the_timeout_is_its_evidence(loop, options):
    job = [*TORCHRUN, ROOT / "examples/faults.py", "--fault", "hang", "--loop", loop]
    result = cli("run", "--dir", "run", *options, "--", sys.executable, *job, check=False)
    summary = report()
    assert first_finding(summary) == ("hang", [1], 60, "forward")
    assert "faults.py" in summary["findings"][0]["where"]
    assert re.search("Timed out|timeout caused pair closure", summary["findings"][0]["evidence"])
    assert "crash" not in [finding["cause"] for finding in summary["findings"]]
    assert all(rank["stacks"][0]["is_stepping"] for rank in summary["per_rank"])
    assert ("stepwatch: hang: Rank 1 hung in step 60, in forward" in result.stderr) == bool(options)


def test_stacks_are_saved_with_the_gil_held_and_the_gpu_stuck_and_survive_a_kill():
    job = script("""
        import ctypes, threading, time, stepwatch
        from drivers import Gpu

        def hold_the_gil():
            ctypes.PyDLL(None).sleep(600)

        def idle():
            time.sleep(600)

        gpu = Gpu()
        threading.Thread(target=idle, daemon=True).start()
        stepwatch.start("run")
        stepwatch.step()
        gpu.driver.stand_in_cuda_block_queries(True)
        with stepwatch.scope("forward", device=True):
            hold_the_gil()
    """)
    environment = with_environment(STEPWATCH_HANG_AFTER=1, **drivers.ENVIRONMENT)
    with running(sys.executable, job, env=environment) as (process, stderr):
        wait_until(lambda: "in hold_the_gil" in stderr())
        assert (report()["status"], report()["verdict"]) == ("running", "hang")
        assert process.poll() is None
    summary = report()
    assert first_finding(summary) == ("hang", [0], 2, "forward")
    innermost = [stack["frames"][-1].split()[-1] for stack in summary["per_rank"][0]["stacks"]]
    assert innermost == ["hold_the_gil", "idle"]


def test_a_stall_that_ends_is_no_hang():
    job = script("""
        import sys, stepwatch
        with stepwatch.start("run"):
            stepwatch.step()
            sys.stdin.readline()
            stepwatch.step()
            sys.stdin.readline()
    """)
    environment = with_environment(STEPWATCH_HANG_AFTER=0.5)
    with running(sys.executable, job, env=environment, stdin=subprocess.PIPE, bufsize=0) as (process, stderr):
        wait_until(lambda: "possible hang" in stderr())
        process.stdin.write(b"\n")
        wait_until(lambda: "the stall is over" in stderr())
        process.stdin.close()
        assert process.wait() == 0
    assert report()["verdict"] not in ("hang", "crash")
    assert report()["per_rank"][0]["stacks"] == []


def test_a_stopped_rank_is_named_few_ranks_speak_and_all_are_killed_if_asked():
    actions = ["wait"] * 5 + ["os.kill(os.getpid(), signal.SIGSTOP)"]
    options = ["--dir", "run", "--hang-after", 2, "--kill-on-hang"]
    result = cli("run", *options, "--", sys.executable, script(RANKS), *actions, check=False)
    assert result.stderr.count("possible hang") == 1
    assert "stepwatch: hang: Rank 5 got stopped" in result.stderr
    assert first_finding(report()) == ("hang", [5], 4, "forward")


@pytest.mark.parametrize(
    ("action", "ended_by"),
    [
        ("ctypes.string_at(0)", "SIGSEGV"),
        ("os.abort()", "SIGABRT"),
        ("os.kill(os.getpid(), 9)", "SIGKILL"),
        ("os._exit(3)", "exit status 3"),
        ("raise ValueError('\\x1b[2J\\udc80' + 'x' * 10**6 + ' the end')", "the end"),
    ],
)
def test_a_crash_of_a_rank_that_is_not_our_child_is_named(action, ended_by):
    result = execute(
        "sh", "-c", 'ulimit -c 0; exec "$@"', "sh", PROGRAM, "run", "--dir", "run", "--",
        sys.executable, script(RANKS), "pass", action, check=False,
    )  # fmt: skip
    summary = report()
    assert first_finding(summary) == ("crash", [1], 4, "forward")
    assert summary["per_rank"][1]["ended_by"].endswith(ended_by)
    assert len(summary["findings"][0]["evidence"]) < 600
    assert "\x1b" not in result.stderr[result.stderr.rindex("stepwatch: 2 ranks") :]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_interrupting_a_healthy_job_is_no_crash(number):
    job = script("""
        import pathlib, signal, time, stepwatch
        signal.signal(signal.SIGINT, signal.default_int_handler)
        while True:
            stepwatch.step()
            pathlib.Path("stepped").touch()
            time.sleep(0.01)
    """)
    with running(PROGRAM, "run", "--dir", "run", "--", sys.executable, job) as (process, _):
        wait_until(lambda: os.path.exists("stepped"))
        process.send_signal(number)
        process.wait()
    assert report()["verdict"] not in ("hang", "crash")


def test_the_rank_that_raised_is_blamed_and_not_the_one_whose_collective_failed():
    job = script("""
        import torch, torch.distributed as dist

        dist.init_process_group("gloo")
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(3, 1))
        optimizer = torch.optim.SGD(model.parameters())
        for step in range(1, 10):
            model(torch.ones(2, 4 if (dist.get_rank(), step) == (1, 5) else 3)).sum().backward()
            optimizer.step()
    """)
    launch(*TORCHRUN, job, check=False)
    summary = report()
    assert first_finding(summary) == ("crash", [1], 5, "forward")
    assert summary["findings"][0]["where"].endswith("job.py:8 in <module>")
    assert "shapes cannot be multiplied" in summary["findings"][0]["evidence"]


def test_a_bad_limit_is_refused_before_the_job_starts():
    assert_refused(cli("run", "--hang-after", "soon", "--", "true", check=False), "--hang-after", "seconds")
    result = cli("run", "--", "true", check=False, env=with_environment(STEPWATCH_HANG_AFTER=-1))
    assert_refused(result, "STEPWATCH_HANG_AFTER")


def test_a_hang_without_stacks_says_why_it_has_none():
    job = script("""
        import ctypes, errno, platform, struct, time, stepwatch

        # A seccomp filter, as some containers have.
        process_vm_readv = {"x86_64": 310, "aarch64": 270}[platform.machine()]
        load, jump_if_equal, give, fail, allow = 0x20, 0x15, 0x06, 0x50000 | errno.EPERM, 0x7FFF0000
        rules = [(load, 0, 0, 0), (jump_if_equal, 0, 1, process_vm_readv), (give, 0, 0, fail), (give, 0, 0, allow)]
        code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
        prctl, set_no_new_privs, set_seccomp = ctypes.CDLL(None).prctl, 38, 22
        assert prctl(set_no_new_privs, *map(ctypes.c_ulong, (1, 0, 0, 0))) == 0
        assert prctl(set_seccomp, ctypes.c_ulong(2), struct.pack("HP", len(rules), ctypes.addressof(code))) == 0

        stepwatch.step()
        with stepwatch.scope("forward"):
            time.sleep(600)
    """)
    cli("run", "--dir", "run", "--hang-after", "0.5", "--kill-on-hang", "--", sys.executable, job, check=False)
    summary = report()
    assert (summary["verdict"], summary["per_rank"][0]["stacks"]) == ("hang", [])
    assert "no Python stacks: this system refuses process_vm_readv" in summary["findings"][0]["evidence"]
