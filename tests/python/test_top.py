"""`stepwatch top`, in a real pseudo-terminal and into a pipe."""

import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support import JOBS, PROGRAM, assert_refused, cli, execute, report, rings, wait_until, with_environment
from terminal import Terminal

import stepwatch


@pytest.fixture
def start_rank():
    processes = []

    def start(rank, world_size, **variables):
        logs = len(list(Path().glob("run/*.swlog")))
        environment = with_environment(RANK=rank, WORLD_SIZE=world_size, **variables)
        processes.append(subprocess.Popen([sys.executable, JOBS / "steered_rank.py"], env=environment))
        wait_until(lambda: len(list(Path().glob("run/*.swlog"))) > logs)
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()


def record_steps(directory="run", steps=30):
    with stepwatch.start(directory, auto=False):
        for _ in range(steps):
            with stepwatch.scope("forward"):
                sum(range(2000))
            stepwatch.step(samples=2)


def test_follows_a_job_through_new_ranks_a_stall_a_resize_and_its_end(start_rank):
    start_rank(0, 3)
    with Terminal(PROGRAM, "top", "run") as terminal:
        terminal.wait_for("running", "1 rank", "samples/s", "█", "no log of ranks 1-2", "Window: last")
        start_rank(1, 3)
        start_rank(2, 3)
        terminal.wait_for("3 ranks", "Slowest   rank 1", "most in data")
        assert any(cell.fg != "default" for row in terminal.screen.buffer.values() for cell in row.values())

        def stalled_s():
            found = re.search(r"rank 2 .* ([\d.]+) s in data, step \d+", terminal.text)
            return float(found[1]) if found else 0

        Path("stall2").touch()
        terminal.wait_until(stalled_s)
        first_s = stalled_s()
        terminal.wait_until(lambda: stalled_s() > first_s)

        for columns, rows in [(1, 1), (40, 8), (110, 40)]:
            terminal.resize(columns, rows)
            if rows > 1:
                terminal.wait_until(lambda: terminal.screen.display[-1].endswith("q quits"))
                assert terminal.text.startswith("running")

        Path("stall2").unlink()
        Path("finish").touch()
        terminal.wait_for("finished", "The job has ended.")
        summary = report()
        terminal.wait_for(f"step {summary['steps']:,} ", f"{summary['samples']:,} samples")
        assert "Stalled" not in terminal.text
        assert terminal.process.poll() is None

        terminal.type("q")
        assert terminal.wait_for_exit() == 0
        assert terminal.is_restored


def test_salvages_a_killed_rank_but_not_a_live_one_and_sees_the_restart(start_rank):
    start_rank(0, 2)
    victim = start_rank(1, 2)
    with Terminal(PROGRAM, "top", "run") as terminal:
        terminal.wait_for("2 ranks", "Slowest")
        assert len(rings()) == 2
        victim.kill()
        terminal.wait_until(lambda: re.search(r"rank 1 .* killed .* ago in", terminal.text))
        assert len(rings()) == len(list(Path().glob("run/*.swtail"))) == 1

        start_rank(1, 2, TORCHELASTIC_RESTART_COUNT=1)
        terminal.wait_for("1 restart")
        Path("finish").touch()
        terminal.wait_for("The job has ended.")
        summary = report()
        assert summary["status"] == "finished"
        assert summary["dropped_events"] == 0
        terminal.wait_for(f"{summary['samples']:,} samples")


@pytest.mark.parametrize(
    ("act", "status"),
    [
        pytest.param(lambda terminal: terminal.type("\x03"), -signal.SIGINT, id="Ctrl-C"),
        pytest.param(lambda terminal: terminal.process.terminate(), -signal.SIGTERM, id="SIGTERM"),
        pytest.param(lambda terminal: Path("run/x.swlog").write_text("not a log at all"), 2, id="error"),
    ],
)
def test_restores_the_terminal_however_it_ends(act, status):
    record_steps()
    with Terminal("env", "--default-signal", PROGRAM, "top", "run") as terminal:
        terminal.wait_for("step 30")
        assert not terminal.is_restored
        act(terminal)
        assert terminal.wait_for_exit() == status
        assert terminal.is_restored
        if status == 2:
            assert b"\x1b[?1049lstepwatch: cannot read" in terminal.raw


def test_gives_the_terminal_back_while_it_is_suspended():
    record_steps()
    # The shell has job control, but no line editor to touch the terminal's modes.
    commands = f"{shlex.quote(PROGRAM)} top run; echo suspended; read line; fg"
    with Terminal("env", "--default-signal", "sh", "-m", "-c", commands) as terminal:
        terminal.wait_for("step 30")
        terminal.type("\x1a")
        terminal.wait_until(lambda: b"suspended" in terminal.raw)
        assert terminal.is_restored

        terminal.screen.erase_in_display(2)
        terminal.type("\n")
        terminal.wait_for("step 30", "q quits")
        terminal.type("q")
        assert terminal.wait_for_exit() == 0
        assert terminal.is_restored


def test_waits_for_the_first_log_and_step_and_outlives_the_run():
    run = Path("stepwatch-runs/a\x1b[41m")
    run.mkdir(parents=True)
    (run / "run.id").write_text("id\n")
    with Terminal(PROGRAM, "top", NO_COLOR="1", LC_ALL="C") as terminal:
        terminal.wait_for("waiting", r"stepwatch-runs/a\x1b[41m")
        with stepwatch.start(run, auto=False, run_id="id"):
            terminal.wait_for("running", "No step has ended yet.")
            for _ in range(3):
                stepwatch.step()
            terminal.wait_for("step 3", "#")
            shutil.rmtree(run)
            terminal.wait_for("The run was deleted.", "step 3")
        assert terminal.raw.isascii()
        assert not re.search(rb"\x1b\[[\d;]*m", terminal.raw)


def test_a_dumb_terminal_gets_plain_lines():
    record_steps()
    with Terminal(PROGRAM, "top", "run", TERM="dumb") as terminal:
        assert terminal.wait_for_exit() == 0
        assert b"finished, 1 rank, step 30" in terminal.raw
        assert b"\x1b" not in terminal.raw


@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_pipe_gets_plain_lines_until_the_end(start_rank, is_deleted):
    start_rank(0, 1)
    with subprocess.Popen([PROGRAM, "top", "run"], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as top:
        running = next(line for line in top.stdout if "samples/s" in line)
        assert re.fullmatch(r"0:00:\d\d running, 1 rank, step \d+ \| \w+ \| last [ -~]+ forward \d[ -~]+\n", running)
        shutil.rmtree("run") if is_deleted else Path("finish").touch()
        lines, errors = top.stdout.readlines(), top.stderr.read()
    if is_deleted:
        assert top.returncode == 2
        assert "it was deleted" in errors
    else:
        assert top.returncode == 0
        assert f"finished, 1 rank, step {report()['steps']:,} |" in lines[-1]


def test_a_long_run_gets_a_preview_and_then_its_totals():
    with stepwatch.start("run", auto=False):
        while sum(log.stat().st_size for log in Path().glob("run/*.swlog")) < 17 << 20:
            for odd in [0, 1] * 500:  # Large counts that keep changing fill the log quickly.
                stepwatch.step(samples=2**40 + odd, tokens=2**50 + odd)
    first, *_, last = cli("top", "run").stdout.splitlines()
    assert first.startswith("?:??:?? finished, 1 rank, step ? | pending | last ")
    assert f"finished, 1 rank, step {report()['steps']:,} |" in last


def test_1024_ranks_need_few_open_files(monkeypatch):
    Path("run").mkdir()
    monkeypatch.setenv("WORLD_SIZE", "1024")
    monkeypatch.setenv("RANK", "0")
    record_steps("one")
    (log,) = Path("one").glob("*.swlog")
    for rank in range(1024):  # Processes that overlap under one rank are numbered in turn.
        shutil.copy(log, f"run/{rank}.swlog")
    result = execute("sh", "-c", 'ulimit -n 256 && exec "$0" top run', PROGRAM)
    assert "finished, 1,024 ranks, step 30 |" in result.stdout


def test_refuses_what_it_cannot_follow():
    assert_refused(cli("top", check=False), "there is no run")
    assert_refused(cli("top", "nowhere", check=False), "is not a stepwatch run")
    assert_refused(cli("top", "a", "b", check=False), "one directory")
    record_steps()
    assert_refused(cli("top", "--data-parallel", "3", "run", check=False), "doesn't divide")
