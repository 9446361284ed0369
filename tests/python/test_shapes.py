"""Ordinary jobs get no false finding, and evidence is of what was measured. tests/cpp/shapes_test.cpp has the rules."""

import subprocess
import sys
import time

import pytest
from support import JOBS, assert_adds_up, causes, execute, launcher, report, script, share, with_environment

import stepwatch


def says(summary, words):
    return any(words in note for note in summary["notes"])


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    directory = tmp_path_factory.mktemp("shapes")
    result = execute(sys.executable, JOBS / "shapes.py", cwd=directory)
    assert "stepwatch: warning" not in result.stderr
    return directory


@pytest.mark.idle_cores
class TestShapes:
    @pytest.mark.parametrize(
        ("name", "cause", "note"),
        [
            ("sweep", "drift", "began anew 5 times with a new optimizer, first in step 31"),
            ("curriculum", "drift", "their inputs grew"),
            ("curriculum_by_keyword", "drift", "their inputs grew"),
            ("allocated_buffer", "memory_growth", "as when a buffer is filled"),
            ("bounded_deque", "memory_growth", "as memory filled. That has a fixed size"),
            ("timer_left_running", "evaluation", "began in step 6 and stayed open"),
            ("console", "host_code", "between cells"),
            ("first_compile", "recompile", "The first compiles take"),
        ],
    )
    def test_it_gets_a_note_and_no_finding(self, runs, name, cause, note):
        summary = report(runs / name)
        assert cause not in causes(summary)
        assert says(summary, note), summary["notes"]

    def test_a_new_optimizer_for_the_same_model_is_no_new_segment(self, runs):
        assert not says(report(runs / "optimizer_each_epoch"), "began anew")

    def test_a_models_own_loss_method_is_no_host_code(self, runs):
        summary = report(runs / "loss_method")
        assert share(summary, "other") > 0.15
        assert causes(summary) == []

    def test_gradients_that_are_only_returned_count_as_backward(self, runs):
        summary = report(runs / "autograd_grad")
        assert share(summary, "backward") > share(summary, "other")
        assert (summary["steps"], summary["samples"]) == (40, 40 * 256)

    @pytest.mark.parametrize("name", ["trials_in_turn", "trials_at_once"])
    def test_trials_on_threads_keep_their_phases(self, runs, name):
        summary = report(runs / name)
        assert (summary["steps"], summary["samples"]) == (45, 45)
        assert share(summary, "forward") > 0.6
        assert not says(summary, "another thread")
        assert_adds_up(summary, stepwatch.load(runs / name).steps())

    @pytest.mark.parametrize("name", ["rare_stall", "rare_stall_in_worker"])
    def test_rare_stalls_of_a_loader_are_seen_to_be_sleep(self, runs, name):
        finding = report(runs / name)["findings"][0]
        assert finding["cause"] == "input_io"
        assert "time.sleep" in finding["source"]
        assert finding["change"] is None
        assert finding["speedup_is_bound"]

    def test_a_tensor_dataset_is_told_to_slice_and_not_to_decode(self, runs):
        finding = next(each for each in report(runs / "tensor_dataset")["findings"] if each["cause"] == "input_cpu")
        assert "slicing tensors" in finding["advice"]
        assert finding["speedup_is_bound"]

    def test_compiles_before_and_in_the_first_step_are_lost_to_compiling(self, runs):
        summary = report(runs / "first_compile")
        assert summary["lost_s"]["compile"] >= 1
        assert summary["lost_s"]["startup"] <= summary["startup_s"] - 0.5


def test_time_at_ipythons_prompt_is_left_out_of_the_steps(tmp_path):
    source = """
        import stepwatch

        def epoch():
            for _ in range(20):
                stepwatch.step(samples=1)
            print("trained", flush=True)
        """
    script(source, "cells.py")
    command = launcher("-m", "IPython", "--simple-prompt", "--no-banner")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, **pipes, text=True, env=with_environment(IPYTHONDIR=tmp_path)) as session:
        print("import cells; cells.epoch()", file=session.stdin, flush=True)
        assert any("trained" in line for line in session.stdout)
        time.sleep(1)
        session.communicate("cells.epoch()\nexit\n")
    summary = report()
    assert summary["steps"] == 40
    assert summary["lost_s"]["idle"] >= 1
    stepping_s = sum(stepwatch.load("run").steps()["step_ms"]) / 1e3
    assert stepping_s == pytest.approx(summary["wall_s"] - summary["lost_s"]["idle"], abs=1e-6)
