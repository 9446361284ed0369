"""Recording under each launcher, with real ranks on gloo."""

import shutil
import sys

import pytest
from support import (
    JOBS,
    PROGRAM,
    cli,
    execute,
    free_port,
    launch,
    report,
    script,
    torchrun,
    unavailable,
    with_environment,
)

import stepwatch


@pytest.fixture(autouse=True)
def on_loopback(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")


def places(summary):
    return [(rank["rank"], rank["local_size"]) for rank in summary["per_rank"]]


def test_spawned_ranks_are_placed_and_seen_waiting_and_their_chores_stay_chores():
    launch(JOBS / "spawned_ddp.py", PROGRAM)
    summary = report()
    assert (places(summary), summary["missing_ranks"]) == ([(0, 2), (1, 2)], [])
    assert (summary["status"], summary["steps"], summary["samples"]) == ("finished", 8, 32)
    columns = stepwatch.load("run").steps()
    for phase in ("evaluation_ms", "checkpoint_ms"):  # The last ones join the last step.
        assert [step for step, ms in zip(columns["step"], columns[phase], strict=True) if ms] == [5, 8] * 2


def test_under_mpirun_a_rank_that_is_not_recorded_holds_nobody_up_and_is_named():
    if not shutil.which("mpirun"):
        unavailable("mpirun is not installed (Debian: openmpi-bin)")
    mpirun = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
    job = [sys.executable, JOBS / "plain_ddp.py"]
    ranks = ["-n", 1, "env", "STEPWATCH_DISABLE=1", *job, ":", "-n", 1, *job]
    environment = with_environment(MASTER_ADDR="127.0.0.1", MASTER_PORT=free_port())
    assert (
        "Nothing was recorded for rank 0" in cli("run", "--dir", "run", "--", *mpirun, *ranks, env=environment).stderr
    )
    summary = report()
    assert (places(summary), summary["missing_ranks"], summary["steps"]) == ([(1, 2)], [0], 8)
    assert summary["phases"]["communication"]["seconds"] > 0


def test_slurms_variables_place_the_tasks_of_a_requeued_job():
    for restart in (0, 1):
        for task in (0, 2):
            variables = {"JOB_ID": 7, "PROCID": task, "STEP_NUM_TASKS": 3, "RESTART_COUNT": restart}
            environment = with_environment(**{f"SLURM_{name}": value for name, value in variables.items()})
            cli("run", "--", sys.executable, "-c", "import stepwatch; stepwatch.step()", env=environment)
    summary = report("stepwatch-runs/7")
    assert (places(summary), summary["missing_ranks"], summary["restarts"]) == ([(0, 2), (2, 2)], [1], 1)


def test_an_elastic_restart_is_the_same_run_and_its_cost_is_shown():
    source = """
        import os, time, stepwatch, torch.distributed as dist
        restart = int(os.environ["TORCHELASTIC_RESTART_COUNT"])
        store = f"file://{os.getcwd()}/store{restart}"
        dist.init_process_group("gloo", store, world_size=2, rank=int(os.environ["RANK"]))
        for step in range(5 if restart else 1, 13):
            dist.barrier()
            if (restart, step, dist.get_rank()) == (0, 8, 1):
                os.kill(os.getpid(), 9)
            time.sleep(0.02)
            dist.barrier()
            stepwatch.step(samples=1, index=step)
    """
    result = launch(*torchrun("--nproc-per-node=2", "--max-restarts=1"), script(source))
    summary = report()
    assert (summary["status"], places(summary), summary["restarts"]) == ("finished", [(0, 2), (1, 2)], 1)
    assert (summary["steps"], summary["redone_steps"]) == (15, 3)
    lost_s, whole_s = summary["lost_s"], summary["startup_s"] + summary["wall_s"] + summary["shutdown_s"]
    assert lost_s["redone"] >= 3 * 0.02
    assert sum(lost_s.values()) / whole_s + summary["goodput"] == pytest.approx(1, abs=0.05)
    assert "It cost 3 finished steps" in " ".join(result.stderr.split())


def test_two_nodes_without_a_shared_directory_are_reported_together():
    if not shutil.which("ip"):
        unavailable("ip is not installed (Debian: iproute2)")
    cable = ["ip", "link", "add", "cable0", "type", "veth", "peer", "name", "cable1"]
    choices = [["unshare", *user, "--net", "--uts"] for user in (["--map-root-user"], [])]
    unshare = next((choice for choice in choices if execute(*choice, *cable, check=False).returncode == 0), None)
    if unshare is None:
        pytest.skip("this machine allows no network namespaces with a veth pair, with or without a user namespace")
    execute(*unshare, "bash", JOBS / "two_nodes.sh", PROGRAM, sys.executable, JOBS / "plain_ddp.py")
    summary = report("node0", "node1")
    assert [rank["host"] for rank in summary["per_rank"]] == ["node0", "node1"]
    assert (places(summary), summary["missing_ranks"]) == ([(0, 1), (1, 1)], [])
    assert (summary["status"], summary["steps"], summary["samples"]) == ("finished", 8, 32)
    assert report("node1")["missing_ranks"] == [0]
