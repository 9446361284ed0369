"""To a supervisor or a shell, `stepwatch run -- COMMAND` behaves as COMMAND does."""

import os
import shlex
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest
from processes import children, state
from support import PROGRAM, execute, launcher, report, script, wait_until
from terminal import Terminal

CATCHABLE = sorted(signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP})
# The relay keeps the order of signals, so by this one the job has had all the earlier ones.
LAST = signal.SIGRTMAX
# Whatever started the tests may have ignored some.
DEFAULT_SIGNALS = ["env", "--default-signal"]

PRINTS_SIGNALS = """
    import os, signal, stepwatch
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    stepwatch.step()
    print(os.getpid(), flush=True)
    while True:
        if info := signal.sigtimedwait(signal.valid_signals(), 60):
            print(info.si_signo, flush=True)
"""
WAITS = """
    import os, sys, stepwatch
    stepwatch.step()
    print(os.getpid(), flush=True)
    sys.exit(int(sys.stdin.readline()))
"""


@contextmanager
def supervised(source, *prefix):
    """Yields the launcher and the job's id. They have a process group, which isn't orphaned, so that they can stop."""
    lead = [sys.executable, "-Sc", "import os, sys; os.setpgid(0, 0); os.execvp(sys.argv[1], sys.argv[1:])"]
    command = [*lead, *DEFAULT_SIGNALS, *prefix, *launcher(script(source))]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as process:
        try:
            yield process, int(process.stdout.readline())
        finally:
            process.kill()


def finish(process, status=7):
    stderr = process.communicate(f"{status}\n", timeout=60)[1]
    assert (process.returncode, "stepwatch: 1 step" in stderr) == (status, True), stderr


def stop_signal(process):
    wait_until(lambda: state(process.pid) == "T")
    return os.WSTOPSIG(os.waitpid(process.pid, os.WUNTRACED)[1])


def signals_until_last(process):
    process.send_signal(LAST)
    return [int(line) for line in iter(process.stdout.readline, f"{LAST}\n")]


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_every_signal_that_can_be_caught_reaches_the_job_once(send):
    with supervised(PRINTS_SIGNALS) as (process, _):
        # Apart, because the kernel drops a pending stop for a SIGCONT.
        for numbers in (sorted(set(CATCHABLE) - {signal.SIGCONT, LAST}), [signal.SIGCONT]):
            for number in numbers:
                send(process.pid, number)
            received = [int(process.stdout.readline()) for _ in numbers]
            assert sorted(received + signals_until_last(process)) == numbers


def test_real_time_signals_are_counted():
    with supervised(PRINTS_SIGNALS) as (process, _):
        for send in (os.kill, os.killpg, os.kill, os.killpg, os.kill):
            send(process.pid, signal.SIGRTMIN)
        assert signals_until_last(process) == [signal.SIGRTMIN] * 5


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGABRT, signal.SIGPWR, signal.SIGRTMIN])
def test_a_fatal_signal_ends_the_job_and_leaves_no_process_behind(number):
    with supervised(WAITS, "prlimit", "--core=0") as (process, job):
        others = children(process.pid)
        assert job in others
        process.send_signal(number)
        assert process.wait(60) == -number
        wait_until(lambda: all(state(pid) == "Z" for pid in others))
    assert (report()["status"], report()["steps"]) == ("killed", 1)


@pytest.mark.parametrize("number", [signal.SIGSTOP, signal.SIGTSTP], ids=lambda number: number.name)
def test_the_job_stops_and_goes_on_with_the_launcher(number):
    with supervised(WAITS) as (process, job):
        alone, group = os.kill, os.killpg
        for stop, resume in [(group, group), (alone, alone), (group, alone), (alone, group)]:
            stop(process.pid, number)
            assert stop_signal(process) == number
            wait_until(lambda: state(job) == "T")
            resume(process.pid, signal.SIGCONT)
            wait_until(lambda: state(job) == state(process.pid) == "S")
        finish(process)


def test_the_launcher_follows_a_job_that_cleans_up_before_it_stops():
    handler = "import os, signal; signal.signal(signal.SIGTSTP, lambda *_: os.kill(os.getpid(), signal.SIGSTOP))"
    with supervised(f"\n    {handler}{WAITS}") as (process, _):
        os.killpg(process.pid, signal.SIGTSTP)
        assert stop_signal(process) == signal.SIGSTOP
        os.killpg(process.pid, signal.SIGCONT)
        finish(process)


def test_a_job_that_is_continued_by_itself_wakes_its_launcher():
    with supervised(WAITS) as (process, job):
        os.killpg(process.pid, signal.SIGTSTP)
        stop_signal(process)
        os.kill(job, signal.SIGCONT)
        finish(process)


def test_a_lone_job_that_is_stopped_is_still_a_hang():
    with supervised(WAITS, "env", "STEPWATCH_HANG_AFTER=0.5") as (process, job):
        os.kill(job, signal.SIGSTOP)
        assert any("hang: The job got stopped" in line for line in process.stderr)


IN_A_GROUP_OF_ITS_OWN = """
    import os, subprocess, sys
    os.setpgid(0, 0)
    print(subprocess.Popen(["sleep", "60"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL).pid, flush=True)
    sys.stdin.readline()
"""


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM], ids=lambda number: number.name)
def test_a_signal_for_the_group_reaches_a_group_that_the_job_has_made(number):
    with supervised(IN_A_GROUP_OF_ITS_OWN) as (process, helper):
        os.killpg(process.pid, number)
        assert process.wait(60) == -number
        wait_until(lambda: state(helper) == "Z")


@pytest.mark.parametrize("end", [subprocess.Popen.kill, subprocess.Popen.communicate], ids=["killed", "finished"])
def test_the_end_of_the_job_alone_spares_its_children(end):
    with supervised(IN_A_GROUP_OF_ITS_OWN) as (process, helper):
        others = children(process.pid)
        end(process)
        wait_until(lambda: all(state(pid) == "Z" for pid in [process.pid, *others]))
    assert state(helper) == "S"
    os.kill(helper, signal.SIGKILL)


def test_a_signal_for_the_jobs_parent_reaches_the_launchers():
    job = script("import os, signal, sys; os.kill(os.getppid(), signal.SIGUSR1); sys.stdin.readline()", "child.py")
    parent = script(f"""
        import signal, subprocess
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        with subprocess.Popen({[*map(str, launcher(job))]}, stdin=subprocess.PIPE) as process:
            print(signal.sigtimedwait([signal.SIGUSR1], 30) is not None)
        print(process.returncode)
    """)
    assert execute(sys.executable, parent).stdout == "True\n0\n"


def test_ctrl_z_and_fg_in_a_shell():
    with Terminal(*DEFAULT_SIGNALS, "bash", "--norc", "+o", "history", PS1="ready> ", columns=300) as terminal:
        source = "import os, stepwatch; stepwatch.step(); print('job', os.getpid(), 'asks'); exit(int(input()))"
        terminal.type(shlex.join(launcher(script(source))) + "\n")
        terminal.wait_for("asks")
        job = int(terminal.text.partition(" asks")[0].split()[-1])
        terminal.type("\x1a")
        terminal.wait_for("Stopped")
        assert state(job) == "T"
        terminal.type("fg; echo status $?\n")
        terminal.wait_until(lambda: state(job) != "T")
        terminal.type("7\n")
        terminal.wait_for("stepwatch: 1 step", "status 7")


def test_signals_that_were_ignored_or_blocked_stay_so():
    prefix = ["env", "--ignore-signal=HUP,INT,CHLD,PIPE", "--block-signal=USR1,TERM"]
    command = ["grep", "-E", "^Sig(Ign|Blk)", "/proc/self/status"]
    assert execute(*prefix, PROGRAM, "run", "--", *command).stdout == execute(*prefix, *command).stdout


def test_under_nohup_a_hangup_neither_ends_the_job_nor_excuses_its_crash():
    with supervised(PRINTS_SIGNALS, "nohup") as (process, job):
        process.send_signal(signal.SIGHUP)
        assert signals_until_last(process) == [signal.SIGHUP]
        os.kill(job, signal.SIGKILL)
        process.wait(60)
    assert report()["verdict"] == "crash"


def test_as_a_containers_first_process_it_reaps_orphans_and_passes_signals_on():
    unshare = ["unshare", "--map-root-user", "--pid", "--kill-child", "--mount-proc"]
    if execute(*unshare, "true", check=False).returncode != 0:
        pytest.skip("this system allows no PID namespace")
    source = """
        import os, subprocess, time, stepwatch
        stepwatch.step()
        orphan = int(subprocess.check_output("sleep 0.1 & echo $!", shell=True))
        while os.path.exists(f"/proc/{orphan}"):
            time.sleep(0.01)
        print(os.getppid(), flush=True)
        time.sleep(600)
    """
    with supervised(source, *unshare) as (process, parent):
        assert parent == 1
        os.kill(*children(process.pid), signal.SIGTERM)
        assert process.wait(60) == 128 + signal.SIGTERM
        assert "stepwatch: 1 step" in process.stderr.read()
