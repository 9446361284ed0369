"""Whatever fails, the job finishes with its result and at most one warning, and what was recorded opens."""

import json
import os
import random
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support import (
    JOBS,
    PROGRAM,
    assert_adds_up,
    cli,
    execute,
    last_json,
    launch,
    launcher,
    report,
    rings,
    script,
    wait_until,
    with_environment,
)

import stepwatch

STEPS = 4000

# Half way through, it runs its argument in a shell.
COUNTING = f"""
    import subprocess, sys, stepwatch
    with stepwatch.start("disk/run"):
        total = 0
        for i in range({STEPS}):
            with stepwatch.scope("forward"):
                total += i
            stepwatch.step(samples=1)
            if i == {STEPS // 2}:
                subprocess.run(sys.argv[1], shell=True)
    print(total)
"""
RESULT = f"{sum(range(STEPS))}\n"

either_way = pytest.mark.parametrize("launched", [False, True], ids=["library", "launcher"])


def counting(launched, midway=""):
    job = [script(COUNTING), midway]
    return launcher(*job, run="disk/run") if launched else [sys.executable, *job]


def assert_unharmed(result, *expected):
    assert (result.returncode, result.stdout) == (0, RESULT), result.stderr
    warnings = [line for line in result.stderr.splitlines() if "warning" in line]
    assert len(warnings) == len(expected), result.stderr
    assert all(words in line for words, line in zip(expected, warnings, strict=True)), result.stderr


def figures(*run):
    summary = report(*run)
    return summary["status"], summary["steps"]


def with_own_mounts(before, command, after=""):
    """Mounts end with their namespace, so `after` must read what is wanted from them."""
    if execute("unshare", "-Urm", "mount", "-t", "tmpfs", "none", "shm", check=False).returncode != 0:
        pytest.skip("this system allows no mount namespace")
    Path("disk").mkdir()
    return execute("unshare", "-Urm", "sh", "-ec", f"{before}\n{shlex.join(command)}\n{after}", check=False)


def fill(folder):
    return f"cat /dev/zero > {folder}/ballast 2>/dev/null || true"


SMALL_DISK = "mount -t tmpfs -o size=256k none disk"


@pytest.fixture(scope="module")
def faulty_system(tmp_path_factory):
    library = tmp_path_factory.mktemp("preload") / "faulty_system.so"
    execute("cc", "-shared", "-fPIC", "-o", library, JOBS / "faulty_system.c", "-ldl")
    return library


@either_way
@pytest.mark.parametrize(
    ("setup", "warning"),
    [(f"{SMALL_DISK}; {fill('disk')}", "No space left"), ("mount -t tmpfs -o ro none disk", "Read-only")],
    ids=["full", "read-only"],
)
def test_a_disk_that_has_failed_costs_only_the_recording(launched, setup, warning):
    assert_unharmed(with_own_mounts(setup, counting(launched)), warning)
    assert rings() == []


@either_way
def test_what_a_disk_that_fills_up_refuses_is_kept_in_shared_memory_until_there_is_room(launched):
    read = f"{PROGRAM} report --format json disk/run"
    after = f"{read} > full.json; ls shm > kept; rm disk/ballast; {read} > freed.json"
    assert_unharmed(with_own_mounts(SMALL_DISK, counting(launched, fill("disk")), after), "No space left")
    full, freed = (json.loads(Path(name).read_text()) for name in ("full.json", "freed.json"))
    assert (full["status"], full["steps"]) == ("finished", STEPS)
    assert (freed, bool(Path("kept").read_text()), rings()) == (full, True, [])


@either_way
@pytest.mark.parametrize(
    "setup",
    ["mount -t tmpfs -o size=8k none shm", "mount -t tmpfs -o size=4m none shm", "mount -t tmpfs -o ro none shm"],
    ids=["full", "small", "read-only"],
)
def test_shared_memory_that_has_failed_costs_nothing(launched, setup):
    assert_unharmed(with_own_mounts(setup, counting(launched)), "no usable shared memory")
    assert figures("disk/run") == ("finished", STEPS)


def test_missing_shared_memory_is_one_warning_from_launcher_and_job_together():
    os.rmdir("shm")
    assert_unharmed(execute(*counting(launched=True)), "no usable shared memory")
    assert figures("disk/run") == ("finished", STEPS)


@either_way
@pytest.mark.parametrize("limit", [0, 2000])
def test_a_limit_on_file_sizes_kills_nobody(launched, limit):
    warnings = ["no usable shared memory", "cannot write"] if limit else ["File too large"]
    assert_unharmed(execute("prlimit", f"--fsize={limit}", *counting(launched)), *warnings)
    assert limit == 0 or report("disk/run")["steps"] < STEPS


def test_a_default_directory_that_cannot_be_made_costs_only_the_recording():
    os.symlink("not-mounted/runs", "stepwatch-runs")
    result = cli("run", "--", "sh", "-c", "echo done; exit 3", check=False)
    assert (result.returncode, result.stdout) == (3, "done\n")
    (warning,) = result.stderr.splitlines()
    assert "not recorded" in warning
    assert stepwatch.start().directory is None


@either_way
def test_a_run_that_is_deleted_costs_one_warning(launched):
    assert_unharmed(execute(*counting(launched, "rm -r disk")), "was deleted")
    assert (os.path.exists("disk"), rings()) == (False, [])


def test_a_failed_sync_is_told_even_after_a_harmless_warning(faulty_system):
    job = script("""
        import os, pathlib, time, stepwatch
        os.dup2(os.open("stderr", os.O_WRONLY | os.O_CREAT), 2)
        pathlib.Path("eio").touch()
        with stepwatch.start("run"):
            while "Input/output error" not in pathlib.Path("stderr").read_text():
                stepwatch.step()
                time.sleep(0.01)
    """)
    os.rmdir("shm")
    execute(sys.executable, job, env=with_environment(LD_PRELOAD=faulty_system), timeout=60)
    harmless, loss = Path("stderr").read_text().splitlines()
    assert ("no usable shared memory" in harmless, "cannot write" in loss) == (True, True)


@pytest.mark.parametrize("recovers", [False, True])
def test_stalled_writes_hold_up_no_step_and_lose_none(faulty_system, recovers):
    job = script(f"""
        import os, pathlib, time, stepwatch
        with stepwatch.start("run"):
            pathlib.Path("stall").touch()
            stepwatch.step()
            while not os.path.exists("stalled"):
                time.sleep(0.01)
            for i in range({STEPS - 1}):
                with stepwatch.scope(f"name {{i % 100}}"):
                    stepwatch.step()
            if {recovers}:
                os.remove("stall")
    """)
    assert execute(sys.executable, job, env=with_environment(LD_PRELOAD=faulty_system)).stderr == ""
    assert recovers or len(rings()) == 1
    summary = report()
    assert (summary["status"], summary["steps"], len(summary["scopes"]), rings()) == ("finished", STEPS, 100, [])


@pytest.mark.parametrize("seconds", [-86_400, 86_400])
def test_a_jump_of_the_wall_clock_changes_no_figure(faulty_system, seconds):
    midway = f"echo {seconds} > jump; date +%s > now; sleep 0.6"
    began = time.time()
    assert_unharmed(execute(*counting(True, midway), env=with_environment(LD_PRELOAD=faulty_system)))
    elapsed = time.time() - began
    assert int(Path("now").read_text()) == pytest.approx(began + seconds, abs=elapsed + 1)
    summary = report("disk/run")
    assert (summary["status"], summary["steps"], summary["restarts"]) == ("finished", STEPS, 0)
    assert 0.6 < summary["wall_s"] < elapsed


def test_kills_at_random_moments_lose_no_finished_step():
    job = script("""
        import os, sys, time, stepwatch
        stepwatch.start(sys.argv[1])
        while True:
            stepwatch.step()
            os.write(1, b".")
            time.sleep(0.0005)
    """)
    moments = random.Random(0)
    for run in "abcdef":
        with subprocess.Popen([sys.executable, job, run], stdout=subprocess.PIPE) as process:
            process.stdout.read(1)
            time.sleep(moments.uniform(0, 0.7))
            process.kill()
            finished = 1 + len(process.stdout.read())
        assert figures(run) in [("killed", finished), ("killed", finished + 1)]
        assert rings() == []


def kill_a_job(run):
    steps = f"import os, stepwatch; stepwatch.start({run!r}); [stepwatch.step() for _ in range(9)]"
    execute(sys.executable, "-c", f"{steps}; os.kill(os.getpid(), 9)", check=False)
    assert len(rings()) == 1


@pytest.mark.parametrize("by", ["report", "run", "start"])
def test_the_ring_of_a_deleted_run_is_removed(by):
    kill_a_job("runs/killed")
    (orphan,) = rings()
    shutil.rmtree("runs")
    if by == "start":
        stepwatch.start("next")
        wait_until(lambda: orphan not in rings())
    else:
        cli(*(["report", "runs/killed"] if by == "report" else ["run", "true"]), check=False)
        assert rings() == []


@pytest.mark.parametrize("place", ["runs/killed", "runs/killed.old", "runs/archive/may/killed"])
def test_the_ring_of_an_unread_run_is_saved_into_it_even_if_it_has_moved(place):
    kill_a_job("runs/killed")
    os.renames("runs/killed", place)
    cli("run", "true")
    assert (rings(), figures(place)) == ([], ("killed", 9))


def test_the_ring_of_a_run_on_a_dead_mount_holds_up_no_report_on_another(faulty_system):
    cli("run", "--dir", "run", "true")
    kill_a_job("dead-mount/killed")
    Path("dead").touch()
    assert cli("report", "run", env=with_environment(LD_PRELOAD=faulty_system)).stdout
    assert len(rings()) == 1
    assert figures("dead-mount/killed") == ("killed", 9)


def test_the_ring_of_a_live_job_stays_even_without_its_run():
    source = "import sys, stepwatch; stepwatch.start('run'); print(flush=True); sys.stdin.read()"
    with subprocess.Popen([sys.executable, "-c", source], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
        job.stdout.readline()
        shutil.rmtree("run")
        os.utime(Path("shm", *rings()), (0, 0))
        cli("run", "true")
        assert len(rings()) == 1


def test_the_ring_of_a_run_that_is_out_of_sight_stays_for_a_week():
    with_own_mounts(SMALL_DISK, counting(False, "kill -9 $PPID"))
    cli("run", "true")
    (ring,) = rings()
    os.utime(Path("shm", ring), (time.time() - 8 * 86_400,) * 2)
    cli("run", "true")
    assert rings() == []


def test_forks_while_other_threads_record_and_are_watched():
    job = script("""
        import itertools, os, threading, time, stepwatch

        def churn():
            for i in itertools.takewhile(lambda _: not done.is_set(), itertools.count()):
                with stepwatch.scope(f"name {i % 5000}"):
                    time.sleep(0.0001)

        done = threading.Event()
        stepwatch.start("run")
        threads = [threading.Thread(target=churn) for _ in range(3)]
        for thread in threads:
            thread.start()
        for i in range(100):
            stepwatch.step()
            if (child := os.fork()) == 0:
                with stepwatch.scope("in a child"):
                    stepwatch.step()
                if i % 10 == 0:
                    with stepwatch.start(f"child-{i}"):
                        stepwatch.step()
                    raise SystemExit
                os._exit(0)
            assert os.waitpid(child, 0)[1] == 0
        done.set()
    """)
    assert execute(sys.executable, "-W", "ignore", job).stderr == ""
    summary = report()
    assert (summary["status"], summary["steps"], summary["dropped_events"]) == ("finished", 100, 0)
    assert "in a child" not in json.dumps(summary)
    assert (figures("child-90"), rings()) == (("finished", 1), [])


def test_thousands_of_threads_with_names_of_their_own():
    job = script("""
        import threading, stepwatch

        def work(i):
            with stepwatch.scope("request"), stepwatch.scope(f"request {i}"):
                pass

        for i in range(5000):
            thread = threading.Thread(target=work, args=(i,))
            thread.start()
            thread.join()
            stepwatch.step()
    """)
    assert "warning" not in launch(job).stderr
    summary = report()
    (request,) = summary["scopes"]
    assert (summary["steps"], request["count"], len(request["children"])) == (5000, 5000, 5000)


def test_scopes_that_generators_and_tasks_close_out_of_order():
    job = script("""
        import asyncio, threading, stepwatch

        def held(name):
            with stepwatch.scope(name):
                yield

        async def task(name, turns):
            with stepwatch.scope(name):
                for _ in range(turns):
                    await asyncio.sleep(0)

        async def tasks():
            await asyncio.gather(task("short", 1), task("data", 3), task("long", 5), task("short", 2))

        with stepwatch.start("run"):
            for _ in range(50):
                generators = [held(name) for name in ("first", "forward", "second")]
                for generator in generators * 2:
                    next(generator, None)
                asyncio.run(tasks())
                stepwatch.step()
            abandoned, handed_over = held("abandoned"), held("handed over")
            next(abandoned), next(handed_over)
            thread = threading.Thread(target=handed_over.close)
            thread.start()
            thread.join()
    """)
    assert execute(sys.executable, job).stderr == ""
    summary = report()
    counts, nodes = {}, list(summary["scopes"])
    for node in nodes:
        counts[node["name"]] = counts.get(node["name"], 0) + node["count"]
        nodes += node["children"]
    assert counts == {"first": 50, "second": 50, "short": 100, "long": 50, "abandoned": 1, "handed over": 1}
    assert summary["steps"] == 50
    assert_adds_up(summary)
    assert all(summary["phases"][phase]["share"] > 0 for phase in ("data", "forward", "other"))


def test_names_past_the_limit_take_no_memory():
    job = script("""
        import json, pathlib, stepwatch
        peaks = []
        with stepwatch.start("run"):
            for step in range(5):
                for i in range(20_000):
                    with stepwatch.scope(f"sample {step} {i}"):
                        pass
                stepwatch.step()
                peaks.append(int(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]))
        print(json.dumps(peaks))
    """)
    peaks_kib = last_json(execute(sys.executable, job))
    assert peaks_kib[-1] - peaks_kib[0] < 1024
    scopes = {scope["name"]: scope["count"] for scope in report()["scopes"]}
    assert (len(scopes), scopes["(too many names)"]) == (10_001, 90_000)


DATA = "torch.utils.data.dataloader"
# Each with the phase that becomes unknown without it, if any does.
HOOK_POINTS = {
    f"{DATA}._BaseDataLoaderIter": "data",
    f"{DATA}._BaseDataLoaderIter._index_sampler": None,
    f"{DATA}._BaseDataLoaderIter._num_workers": None,
    f"{DATA}.DataLoader._iterator": None,
    "torch.amp.GradScaler": None,
    "torch.distributed.checkpoint.state_dict_saver": None,
    "torch._dynamo.callback_handler": "compile",
    "torch._dynamo.substitute_in_graph": None,
    "torch._dynamo.eval_frame.skip_code": None,
    "torch._dynamo.eval_frame.OptimizeContext": None,
    "torch.autograd._engine_run_backward": "communication",
    "torch.autograd.Variable._execution_engine": "communication",
    "torch.nn.parallel.DistributedDataParallel._ddp_init_helper": "communication",
    "torch.distributed._verify_params_across_processes": None,
    "torch.distributed._broadcast_coalesced": None,
    "torch.distributed.Reducer._rebuild_buckets": None,
    "torch.distributed.distributed_c10d._update_default_pg": None,
    "torch.distributed.fsdp._runtime_utils._pre_forward_unshard": None,
    "torch.distributed.fsdp._fully_shard._fsdp_state.FSDPParamGroup": None,
    "torch.distributed._functional_collectives.AsyncCollectiveTensor": None,
}


def test_a_missing_hook_point_costs_at_most_its_phase():
    results = last_json(execute(sys.executable, JOBS / "hook_points.py", "nothing", *HOOK_POINTS))
    whole = results.pop("nothing")
    assert whole["stderr"] == ""
    for point, phase in HOOK_POINTS.items():
        result = results[point]
        assert result.get("loss") == whole["loss"], result["stderr"]
        assert len(result["stderr"].splitlines()) <= 1, point
        summary = result["summary"]
        unknown = [name for name, figures in summary["phases"].items() if figures is None]
        assert (summary["steps"], unknown) == (12, [phase] if phase else []), point
        assert not phase or point.rpartition(".")[2] in summary["unknown"][f"phases.{phase}"]
        for name in {"data", "forward", "backward", "optimizer", "checkpoint"} - {phase}:
            assert summary["phases"][name]["seconds"] > 0, point
