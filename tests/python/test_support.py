"""The checks that other tests rely on fail when they should."""

import time
from pathlib import Path

import contention
import pytest
from contention import CoreWatch
from support import assert_adds_up, launch, report, script

import stepwatch


@pytest.fixture
def run():
    with stepwatch.start("run", auto=False):
        for _ in range(5):
            for phase in ("forward", "backward"):
                with stepwatch.scope(phase):
                    time.sleep(0.002)
            stepwatch.step()
    return stepwatch.load("run", warmup=1)


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({("forward_ms", 2): -0.1}, "phases don't tile the step"),
        ({("forward_ms", 2): 0.1}, "phases don't tile the step"),
        ({("forward_ms", 0): 0.1}, "phases don't tile the step"),
        ({("forward_ms", 2): 0.1, ("forward_ms", 3): -0.1}, "phases don't tile the step"),
        ({("forward_ms", 2): 0.1, ("data_ms", 2): -0.1}, "a phase is negative"),
        ({("forward_ms", 2): 0.1, ("backward_ms", 2): -0.1}, "report's forward is not that of the steps"),
        ({("start_s", 2): 0.0001}, "doesn't begin where the last one ended"),
        ({("forward_ms", 4): 0.1, ("step_ms", 4): 0.1}, "steps don't tile the run"),
        ({("warmup", 1): 1}, "warm-up is not that of the steps"),
        ({("rank", 4): 1}, "another number of steps"),
    ],
    ids=["gap", "overlap", "in_warmup", "cancelling", "negative", "moved", "late", "long", "warmup", "missing"],
)
def test_doctored_steps_do_not_add_up(run, changes, complaint):
    summary, steps = run.summary(), run.steps()
    assert_adds_up(summary, steps)
    for (column, row), change in changes.items():
        steps[column][row] += change
    with pytest.raises(AssertionError, match=complaint):
        assert_adds_up(summary, steps)


@pytest.mark.parametrize(("figure", "complaint"), [("seconds", "not the mean of its ranks"), ("share", "share of")])
def test_a_report_with_two_phases_swapped_does_not_add_up(run, figure, complaint):
    summary = run.summary()
    forward, other = summary["phases"]["forward"], summary["phases"]["other"]
    forward[figure], other[figure] = other[figure], forward[figure]
    with pytest.raises(AssertionError, match=complaint):
        assert_adds_up(summary, run.steps())


@pytest.mark.parametrize(
    ("quota", "verdict"),
    [
        ("throttled_usec 1000", "cpu_contention"),
        ("throttled_usec 1000000", "healthy"),
        ("throttled_time 1000000", "cpu_contention"),
        ("throttled_time 1000000000", "healthy"),
    ],
)
def test_contention_in_a_job_that_sleeps_stays_unless_a_quota_held_it_that_long(quota, verdict, monkeypatch):
    Path("cpu.stat").touch()
    monkeypatch.setattr(contention, "cgroup_statistics", lambda: [Path("cpu.stat")])
    source = f"""
        import pathlib, time, stepwatch

        for step in range(4):
            with stepwatch.scope("forward"):
                time.sleep(0.4)
            stepwatch.step()
            if step == 1:
                pathlib.Path("cpu.stat").write_text("{quota}")
    """
    with CoreWatch() as cores:
        launch(script(source))
    claim = {"verdict": "cpu_contention", "findings": [{"cause": "cpu_contention", "lost_share": 0.6}]}
    assert cores.verdict(report() | claim) == verdict


def test_contention_in_a_job_that_shares_its_core_is_excused():
    source = """
        import os, subprocess, time, stepwatch

        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        neighbour = subprocess.Popen(["sh", "-c", f"while [ -e /proc/{os.getpid()} ]; do :; done"])
        end = time.monotonic() + 1.5
        while time.monotonic() < end:
            with stepwatch.scope("forward"):
                sum(range(1_000_000))
            stepwatch.step()
        neighbour.kill()
    """
    with CoreWatch() as cores:
        launch(script(source))
    summary = report()
    assert "cpu_contention" in [finding["cause"] for finding in summary["findings"]]
    assert "cpu_contention" not in [finding["cause"] for finding in cores.findings(summary)]
