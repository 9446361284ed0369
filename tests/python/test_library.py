"""`start`, `scope`, `step` and `load`, without PyTorch."""

import asyncio
import contextlib
import inspect
import os
import shutil
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import assert_adds_up, cli, execute, launch, report, rings, script, with_environment

import stepwatch


def record(directory="run", **options):
    return stepwatch.start(directory, auto=False, **options)


def tree(scopes=None):
    scopes = stepwatch.load("run").summary()["scopes"] if scopes is None else scopes
    return {scope["name"]: (scope["count"], tree(scope["children"])) for scope in scopes}


def test_load_gives_the_same_report_as_the_program():
    with record() as recording:
        for _ in range(5):
            with stepwatch.scope("forward"), stepwatch.scope("attention"):
                pass
            stepwatch.step(samples=32, tokens=4096)
    run = stepwatch.load(recording.directory)
    summary = run.summary()
    assert summary == report()
    assert str(run) == cli("report", "run").stdout
    assert (summary["steps"], summary["samples"], summary["tokens"]) == (5, 160, 20480)
    assert summary["samples_source"] == "step"
    assert summary["phases"]["forward"]["seconds"] > 0
    assert tree() == {"attention": (5, {})}
    assert_adds_up(summary)
    assert rings() == []


def test_percentiles_equal_numpys_and_each_steps_phases_add_up():
    with record():
        for index in range(257):
            with stepwatch.scope("backward"):
                sum(range(index * 37 % 1000))
            stepwatch.step()
    run = stepwatch.load("run", warmup=3)
    steps, summary = run.steps(), run.summary()
    assert steps["warmup"] == [True] * 3 + [False] * 254
    for percent in (50, 90, 95, 99):
        assert summary["step_ms"][f"p{percent}"] == np.percentile(steps["step_ms"][3:], percent)
    assert np.sum([steps[f"{phase}_ms"] for phase in summary["phases"]], 0) == pytest.approx(steps["step_ms"])


def test_arrays_are_the_columns_of_steps_with_nan_for_unknown_counts():
    with record():
        for index in range(7):
            with stepwatch.scope("forward"):
                stepwatch.step(samples=index if index % 2 else None, tokens=2**40, index=2**52 + index)
    run = stepwatch.load("run", warmup=2)
    steps, arrays = run.steps(), run.arrays()
    del run
    assert list(arrays) == list(steps)
    assert steps["samples"] == [None, 1, None, 3, None, 5, None]
    for name, array in arrays.items():
        assert array.dtype == {"rank": "int64", "restart": "int64", "step": "int64", "warmup": "bool"}.get(
            name, "float64"
        )
        assert [None if np.isnan(value) else value for value in array.tolist()] == steps[name]
    frame = pd.DataFrame(arrays)
    pd.testing.assert_frame_equal(frame, pd.DataFrame(steps).astype(frame.dtypes), check_exact=True)


def test_arrays_of_a_run_without_steps_are_empty():
    with record(), stepwatch.scope("setup"):
        pass
    run = stepwatch.load("run")
    assert {name: array.tolist() for name, array in run.arrays().items()} == run.steps()


def test_arrays_says_that_it_needs_numpy_and_loading_does_not():
    with record():
        stepwatch.step()
    code = "import sys; sys.modules['numpy'] = None; import stepwatch; stepwatch.load('run').arrays()"
    assert "ImportError: Run.arrays() needs numpy" in execute(sys.executable, "-c", code, check=False).stderr


@pytest.mark.parametrize("clock", ["", "monotonic"])
def test_a_scope_lies_between_the_clock_readings_inside_and_outside_it(clock, monkeypatch):
    monkeypatch.setenv("STEPWATCH_CLOCK", clock)
    with record():
        before = time.monotonic()
        with stepwatch.scope("nap"):
            time.sleep(0.7)
        outside = time.monotonic() - before
    (scope,) = report()["scopes"]
    assert 0.7 * 0.999 <= scope["seconds"] <= outside * 1.001


@pytest.mark.idle_cores
@pytest.mark.parametrize(("wait", "cause"), [("time.sleep(0.005)", "input_io"), ("sum(range(300_000))", "input_cpu")])
def test_a_data_scope_tells_sleeping_from_computing(wait, cause):
    with record():
        for _ in range(40):
            with stepwatch.scope("data"):
                eval(wait)
            stepwatch.step()
    assert report()["verdict"] == cause


def test_a_resumed_run_keeps_its_numbers_and_counts_only_its_own_steps():
    with record():
        stepwatch.step(index=10_001)
        stepwatch.step()
    assert stepwatch.load("run").steps()["step"] == [10_001, 10_002]
    assert report()["steps"] == 2


def test_decorators_keep_the_function_and_time_all_of_it():
    @stepwatch.scope("plain")
    def plain(value, *, factor=2):
        """Scales."""
        return value * factor

    @stepwatch.scope("coroutine")
    async def coroutine():
        return plain(1)

    @stepwatch.scope("generator")
    def generator():
        yield plain(2)

    with record():
        assert (plain(3, factor=3), asyncio.run(coroutine()), list(generator())) == (9, 2, [4])
    assert (plain.__doc__, str(inspect.signature(plain))) == ("Scales.", "(value, *, factor=2)")
    inner = {"plain": (1, {})}
    assert tree() == {**inner, "coroutine": (1, inner), "generator": (1, inner)}


def test_a_scope_lets_exceptions_through_and_works_in_an_exit_stack():
    with record():
        with pytest.raises(KeyError), stepwatch.scope("raises"):
            raise KeyError
        with contextlib.ExitStack() as stack:
            stack.enter_context(stepwatch.scope("stacked"))
    assert tree() == {"raises": (1, {}), "stacked": (1, {})}


def test_other_threads_have_a_track_of_their_own():
    def work():
        for _ in range(1000):
            with stepwatch.scope("data"):
                pass

    with record():
        threads = [threading.Thread(target=work) for _ in range(8)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
            stepwatch.step()
    summary = report()
    assert [(scope["name"], scope["track"], scope["count"]) for scope in summary["scopes"]] == [
        ("data", "background", 8000)
    ]
    assert summary["phases"]["data"]["seconds"] == 0


def test_names_stay_text():
    names = ['a "b", \\c', "line\nbreak", "\x1b[31mred", "données 数据", "", "=1+1", "%s {0}", "nul\0"]
    with record():
        for name in [*names, "\udc80"]:
            with stepwatch.scope(name):
                pass
    assert set(tree()) == {*names, "\\udc80"}
    text = cli("report", "run").stdout
    assert "line\\nbreak" in text
    assert not {"\x1b", "\0"} & set(text)


def test_without_a_recording_nothing_is_written():
    with stepwatch.scope("idle"):
        stepwatch.step(samples=1)
    stepwatch.stop()
    assert (os.listdir(), rings()) == (["shm"], [])


def test_recordings_can_follow_each_other():
    for count, directory in enumerate(["a", "b é"], 1):
        record(directory)
        for _ in range(count):
            with stepwatch.scope("shared name"):
                stepwatch.step()
        stepwatch.stop()
    assert [stepwatch.load(path).summary()["scopes"][0]["count"] for path in ("a", Path("b é"))] == [1, 2]


def test_the_default_directory_is_the_latest_run():
    for count in (1, 2):
        with record(None):
            for _ in range(count):
                stepwatch.step()
    assert stepwatch.load().summary()["steps"] == 2


def test_a_run_can_be_read_while_it_records():
    with record():
        stepwatch.step()
        live = stepwatch.load("run").summary()
        stepwatch.step()
    assert (live["status"], live["steps"]) == ("running", 1)
    assert (report()["status"], report()["steps"]) == ("finished", 2)


def test_an_exception_marks_the_run_as_failed():
    with pytest.raises(KeyError), record():
        raise KeyError
    assert report()["status"] == "failed"


def test_a_recording_that_is_never_stopped_ends_with_the_process():
    execute(sys.executable, "-c", "import stepwatch; stepwatch.start('run'); stepwatch.step()")
    assert rings() == []
    assert (report()["status"], report()["steps"]) == ("finished", 1)


def test_start_without_a_place_joins_the_launchers_run():
    job = script("""
        import stepwatch
        stepwatch.step()
        with stepwatch.start() as recording:
            stepwatch.step()
        print(stepwatch.load(recording.directory).summary()["steps"], stepwatch.load().summary()["steps"])
    """)
    assert launch(job).stdout == "2 2\n"
    assert not Path("stepwatch-runs").exists()


def test_blocks_fill_their_own_directories_under_the_launcher_as_without_it():
    job = script("""
        import contextlib, time, stepwatch

        def train(steps):
            for _ in range(steps):
                with stepwatch.scope("work"):
                    stepwatch.step(samples=32)

        train(3)
        time.sleep(0.2)
        for name, steps in [("runs/a", 100), ("runs/b", 7)]:
            began = time.monotonic()
            with contextlib.suppress(KeyError), stepwatch.start(name) as recording:
                train(steps)
                print(stepwatch.load(name).summary()["steps"])
                {"runs/a": "fails only in b"}[name]
            elapsed = time.monotonic() - began
            train(1)
            summary = stepwatch.load(name).summary()
            print(recording.directory, summary["status"], summary["steps"], summary["samples"])
            print(summary["scopes"][0]["count"], summary["startup_s"] + summary["wall_s"] <= elapsed)
        train(1)
    """)
    plain = execute(sys.executable, job).stdout
    assert "runs/a finished 100 3200\n100 True" in plain
    shutil.rmtree("runs")
    assert launch(job).stdout == plain
    summary = report()
    assert (summary["status"], summary["steps"], summary["restarts"], rings()) == ("finished", 113, 0, [])


def test_under_the_launcher_a_used_directory_is_a_warning():
    job = script("""
        import stepwatch
        with stepwatch.start("own"):
            stepwatch.step()
    """)
    execute(sys.executable, job)
    before = report("own")
    assert "holds another run" in launch(job).stderr
    assert (report("own"), report()["steps"]) == (before, 1)


def test_ranks_that_are_killed_in_a_block_lose_no_step_in_either_run():
    job = script("""
        import os, stepwatch
        with stepwatch.start("own"):
            for _ in range(50):
                stepwatch.step()
            os.kill(os.getpid(), 9)
    """)
    ranks = f"for rank in 0 1; do RANK=$rank WORLD_SIZE=2 {sys.executable} {job} & done; wait"
    cli("run", "--dir", "run", "--", "sh", "-c", ranks)
    assert [[rank["steps"] for rank in report(run)["per_rank"]] for run in ("run", "own")] == [[50, 50]] * 2
    assert rings() == []


def test_ranks_that_start_by_themselves_share_a_directory_but_a_second_launch_is_refused():
    def start(rank):
        command = "import stepwatch; stepwatch.start('run'); stepwatch.step(samples=2)"
        return execute(sys.executable, "-c", command, env=with_environment(RANK=rank, WORLD_SIZE=3), check=False)

    assert [start(rank).returncode for rank in (0, 2)] == [0, 0]
    assert "holds another run" in start(0).stderr
    assert (report()["ranks"], report()["missing_ranks"], report()["samples"]) == (2, [1], 4)


def test_spawned_ranks_share_a_directory():
    job = script("""
        import multiprocessing, stepwatch

        def train(together):
            with stepwatch.start("run"):
                together.wait(60)
                stepwatch.step(samples=1)

        if __name__ == "__main__":
            context = multiprocessing.get_context("spawn")
            together = context.Barrier(2)
            for child in [context.Process(target=train, args=(together,)) for _ in range(2)]:
                child.start()
            child.join()
    """)
    assert execute(sys.executable, job).stderr == ""
    assert (report()["ranks"], report()["samples"]) == (2, 2)


def test_a_job_that_closes_our_descriptors_keeps_its_own_files_clean():
    job = script("""
        import os, stepwatch
        stepwatch.start("run")
        os.closerange(3, 100)
        files = [open(f"own{index}", "w") for index in range(4)]
        stepwatch.step()
        stepwatch.stop()
        for file in files:
            file.write("mine")
            file.close()
    """)
    assert "Bad file descriptor" in execute(sys.executable, job).stderr
    assert [path.read_text() for path in Path().glob("own*")] == ["mine"] * 4
    assert report()["steps"] == 1


def test_disabling_turns_start_off(monkeypatch):
    monkeypatch.setenv("STEPWATCH_DISABLE", "1")
    with record() as recording:
        stepwatch.step()
    assert recording.directory is None
    assert os.listdir() == ["shm"]


class TestBadInput:
    def test_a_used_directory_is_refused_and_kept(self):
        with record():
            stepwatch.step()
            with pytest.raises(stepwatch.Error, match="recorded already"):
                record("other")
        before = report()
        with pytest.raises(stepwatch.Error, match="holds another run"):
            record()
        assert report() == before

    def test_a_path_that_is_no_run_is_named(self):
        with pytest.raises(stepwatch.Error, match="'shm' is not a stepwatch run"):
            stepwatch.load("shm")

    @pytest.mark.parametrize(
        ("call", "error", "words"),
        [
            (lambda: stepwatch.scope(print), TypeError, "must be a str"),
            (lambda: stepwatch.scope("x")(3), TypeError, "decorate a function"),
            (lambda: stepwatch.step(samples=1.5), TypeError, "samples must be a whole number"),
            (lambda: stepwatch.step(tokens=-1), ValueError, "tokens must be from 0"),
            (lambda: stepwatch.step(index=2**80), ValueError, "index must be from 0"),
            (lambda: stepwatch.load("run", warmup=-1), ValueError, "warmup must be at least 0"),
        ],
    )
    def test_a_wrong_argument_is_named(self, call, error, words):
        with pytest.raises(error, match=words):
            call()
