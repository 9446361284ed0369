"""`stepwatch try`, on real jobs. tests/cpp/trials_test.cpp has the search and its statistics."""

import json
import os
import pty
import re
import signal
import subprocess
import sys
from pathlib import Path

import processes
import pytest
from support import JOBS, PROGRAM, ROOT, assert_refused, cli, script, torchrun, wait_until, with_environment

SLOW_STORAGE = JOBS / "settings/slow_storage.py"
SAVED = ["model.pt", "best.pt", "opened.pt", "renamed.pt", "model.safetensors", "weights.npy", "oldest.pt", "out/old"]


@pytest.fixture(autouse=True)
def scratch(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("t")
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    return folder


def attempt(*arguments, options=("--format", "json"), **more):
    return cli("try", "--yes", "--budget", 600, *options, "--", sys.executable, *arguments, **more)


def start(*arguments):
    command = [PROGRAM, "try", "--yes", "--", sys.executable, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, start_new_session=True)


def until(words, *arguments):
    """The result of Ctrl-C once the progress has shown these words, and the trial that they are about has ended."""
    with start(*arguments) as process:
        assert any(words in line for line in process.stderr), f"it ended without {words!r}"
        os.killpg(process.pid, signal.SIGINT)
        output = process.communicate()[0]
    assert process.returncode in (-signal.SIGINT, 0), "that trial may have been the last"
    return " ".join(output.split())


def write_old(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text("precious")


def files():
    return {str(path): path.read_bytes() for path in Path().rglob("*") if path.is_file() and path.name != "starts"}


def survivors():
    return [pid for pid in Path("starts").read_text().split() if processes.state(pid) != "Z"]


def test_it_finds_the_workers_and_harms_nothing(scratch):
    write_old(*SAVED)
    before = files()
    result = attempt(SLOW_STORAGE)
    found = json.loads(result.stdout)
    assert files() == before
    assert survivors() == []
    assert list(scratch.glob("stepwatch-*")) + list(scratch.glob("pymp-*")) == []

    change = found["changes"][0]
    assert (found["schema"], change["setting"], change["from"], change["kept"]) == (1, "num_workers", 0, True)
    assert 1 < found["interval"]["low"] < found["speedup"] < found["interval"]["high"]
    assert (change["changes_numerics"], change["loss"]) == (False, "same")
    line = next(n for n, text in enumerate(SLOW_STORAGE.read_text().splitlines(), 1) if "= DataLoader(" in text)
    assert change["edit"] == f"{SLOW_STORAGE}:{line} in <module>: DataLoader(..., num_workers={change['to']})"
    assert found["apply"] == [
        f"{each['setting']}={json.dumps(each['to'])}" for each in found["changes"] if each["kept"]
    ]
    assert found["trials"] == len(Path("starts").read_text().splitlines()) == result.stderr.count(" s  trial ")
    assert "several times" in result.stderr
    assert set(found) | set(change) <= set(re.findall(r"`(\w+)`", (ROOT / "docs/reference/try.md").read_text()))


def test_a_change_whose_losses_diverge_is_rejected():
    assert "rejected: the loss diverges" in until("num_workers=", SLOW_STORAGE, "--diverges")


def test_a_change_that_fails_is_rejected_with_its_error():
    output = until("num_workers=", SLOW_STORAGE, "--fails")
    assert "failed: OSError" in output
    assert "Nothing is kept" in output


def test_a_stream_that_is_not_sharded_gets_one_worker_at_most():
    output = until("num_workers=1 ", SLOW_STORAGE, "--stream")
    assert "not made: each worker might give all the samples of the IterableDataset Stream" in output
    assert "The trials were interrupted" in output


def test_it_works_under_torchrun():
    output = until("num_workers=", *torchrun("--nproc-per-node", 2), SLOW_STORAGE)
    assert "num_workers 0 -> " in output
    assert "failed" not in output
    assert survivors() == []
    assert files() == {}


@pytest.mark.parametrize("trainer", ["lightning", "transformers"])
def test_a_trainer_saves_nothing_and_stops_where_its_loop_ends(trainer):
    write_old("out/last.ckpt", "out/epoch=0-step=8.ckpt", "out/checkpoint-5/model.safetensors", "out/checkpoint-1/a")
    before = files()
    assert until("40 steps", JOBS / f"settings/with_{trainer}.py") == ""
    assert files() == before


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_process_and_no_handler_of_the_job_outlives_a_signal(how, scratch):
    job = script("""
        import os, signal, subprocess, time

        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda *_: os.mkdir("handled"))
        daemon = subprocess.getoutput("setsid sleep 600 >/dev/null 2>&1 & echo $!")
        os.system(f"echo {os.getpid()} {daemon} > draft; mv draft starts")
        time.sleep(600)
    """)
    with start(job) as process:
        wait_until(Path("starts").exists)
        os.killpg(process.pid, how)
        process.communicate()
    assert process.returncode == -how
    if how == signal.SIGKILL:
        wait_until(lambda: not survivors())
    else:
        assert (survivors(), list(scratch.iterdir())) == ([], [])
    assert not Path("handled").exists()


def test_start_up_changes_no_file_and_what_it_makes_is_listed(scratch):
    write_old("config", "out/config", "touched", "state", "previous/model.pt", "results/old", "bank", "log")
    before = files()
    job = script("""
        import concurrent.futures, os, pathlib, shutil, tempfile
        import numpy as np, stepwatch, torch

        pathlib.Path("config").write_text("changed")
        assert pathlib.Path("config").read_text() == "changed"
        shutil.copy("config", "out")
        pathlib.Path("touched").touch()
        os.write(os.open("touched", os.O_WRONLY | os.O_TRUNC), b"changed")
        with open("state", "r+") as state, open("log", "a") as log:
            assert state.read() == "precious"
            state.write("changed"), log.write("changed")
        np.memmap("bank")[0] = 0
        shutil.move("previous", "older")
        shutil.rmtree("results")
        os.makedirs("results")
        os.makedirs("experiment")
        os.makedirs("empty")
        torch.save([1], "experiment/data.pt")
        assert torch.load("experiment/data.pt") == [1]
        pathlib.Path(tempfile.mkdtemp(), "file").touch()
        torch.distributed.init_process_group("gloo", init_method=f"file://{os.getcwd()}/meet", rank=0, world_size=1)
        for step in range(20):
            stepwatch.step()
            concurrent.futures.ThreadPoolExecutor().submit(torch.save, step, f"async-{step}.pt").result()
            os.makedirs(f"step-{step}")
            np.savez(f"step-{step}/weights.npz")
    """)
    notes = json.loads(attempt(job).stdout)["notes"]
    assert {name: text for name, text in files().items() if name not in (job, "experiment/data.pt")} == before
    assert sorted(path.name for path in Path().iterdir() if path.is_dir() and path.name != "shm") == [
        "experiment",
        "out",
        "previous",
        "results",
    ]
    assert [note for note in notes if note.endswith(f"still there: {Path.cwd()}/experiment.")]
    assert not list(scratch.glob("tmp*"))


def test_a_change_that_shortens_the_loop_does_not_run_what_follows_it():
    output = until("num_workers=", SLOW_STORAGE, "--stream", "--ends-early")
    assert "failed: RuntimeError: the training loop ended sooner" in output
    assert files() == {}


def test_trackers_are_switched_off_whatever_the_job_asks_for():
    job = script("""
        import sys, wandb

        run = wandb.init(project="p", mode="offline")
        sys.exit(f"disabled: {run.disabled}")
    """)
    variables = with_environment(WANDB_MODE="offline", WANDB_ERROR_REPORTING="false")
    assert "| disabled: True" in attempt(job, env=variables, check=False).stderr
    assert not Path("wandb").exists()


def test_a_job_that_fails_by_itself_is_an_error_with_its_output():
    job = script("""
        import stepwatch

        for step in range(100):
            stepwatch.step()
            1 / (20 - step)
    """)
    result = attempt(job, check=False)
    assert (result.returncode, result.stdout) == (2, "")
    assert "the job fails as a trial, with no change made: ZeroDivisionError" in result.stderr
    assert "| ZeroDivisionError" in result.stderr


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("pass", "took no training step"),
        ("for _ in range(7):\n    stepwatch.step()", "took 7 steps, and a trial needs 15"),
    ],
)
def test_a_job_with_too_few_steps_is_an_error(source, words):
    result = attempt(script(f"import stepwatch\n{source}"), check=False)
    assert result.returncode == 2
    assert words in result.stderr.splitlines()[-1]


def test_a_job_that_outlasts_the_budget_is_stopped():
    result = attempt("-c", "import time; time.sleep(600)", options=("--budget", 2), check=False, timeout=60)
    assert result.returncode == 2
    assert "the budget of 2.00 s ran out" in result.stderr


def test_a_job_that_no_setting_bears_on_has_nothing_to_try():
    job = script("import stepwatch, time\nfor _ in range(20):\n    time.sleep(0.002)\n    stepwatch.step()")
    found = json.loads(attempt(job).stdout)
    assert (found["changes"], found["apply"], found["speedup"], found["trials"]) == ([], [], 1, 2)
    assert "Nothing to try" in attempt(job, options=()).stdout


@pytest.mark.parametrize(("answer", "runs"), [("y\n", True), ("\n", False), ("no\n", False)])
def test_it_asks_first(answer, runs):
    controller, terminal = pty.openpty()
    os.write(controller, answer.encode())
    result = cli("try", "--", "touch", "ran", stdin=terminal, check=False)
    os.close(controller)
    os.close(terminal)
    assert "touch ran" in result.stderr
    assert Path("ran").exists() == runs


def test_without_a_terminal_it_needs_yes():
    result = cli("try", "--", "touch", "ran", input="y\n", check=False)
    assert result.returncode == 2
    assert "--yes" in result.stderr
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--budget", "soon", "--", "true"], "--budget"),
        (["--budget", "0", "--", "true"], "--budget"),
        (["--format", "html", "--", "true"], "text or json"),
        (["--yes"], "no command"),
        (["--yes", "--", "train.py"], "put 'python' before"),
    ],
)
def test_bad_arguments_are_refused(arguments, words):
    assert_refused(cli("try", *arguments, check=False), words)
