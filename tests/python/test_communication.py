"""The `communication` phase, on real ranks with gloo."""

import statistics
import sys

import drivers
import pytest
from support import JOBS, execute, last_json, launch, report, script, torchrun, with_environment

import stepwatch

STEPS = 5  # Of each case in jobs/waits.py, in which rank 1 is late by:
LATE_MS = 40


def test_every_kind_of_wait_is_communication_and_the_job_is_as_it_was(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    arguments = [*torchrun("--nproc-per-node=2"), JOBS / "waits.py"]
    result = launch(*arguments)
    facts = last_json(result)
    assert facts == last_json(execute(sys.executable, *arguments))  # Gradients, graphs and the count of collectives.
    assert "stepwatch: warning" not in result.stderr
    assert report()["steps"] == STEPS * len(facts["digests"])

    columns = stepwatch.load("run").steps()

    def typical_ms(case, rank, phase):
        values = [ms for ms, owner in zip(columns[f"{phase}_ms"], columns["rank"], strict=True) if owner == rank]
        return statistics.median(values[case * STEPS : (case + 1) * STEPS])

    for case, name in enumerate(facts["digests"]):
        assert typical_ms(case, 0, "communication") > typical_ms(case, 1, "communication") + LATE_MS / 4, name
        assert typical_ms(case, 0, "forward") + typical_ms(case, 0, "backward") < LATE_MS / 2, name
        assert typical_ms(case, 1, "backward" if name.endswith("backward") else "other") >= LATE_MS, name
    assert not any(columns["checkpoint_ms"])  # An object collective pickles tensors with torch.save.


def test_on_a_gpu_only_what_holds_up_the_models_stream_counts_and_for_the_stepping_thread():
    launch(JOBS / "waits_on_stand_in_gpu.py", env=with_environment(**drivers.ENVIRONMENT, GLOO_SOCKET_IFNAME="lo"))
    columns = stepwatch.load("run").steps()
    assert statistics.median(columns["backward_ms"]) == pytest.approx(30, rel=0.05)
    assert statistics.median(columns["communication_ms"]) == pytest.approx(10, rel=0.05)
    assert report()["scopes"] == []


@pytest.mark.parametrize("graphs", ["freed", "kept", "run again"])
def test_each_of_ddps_passes_has_one_exchange_whatever_becomes_of_its_graph(graphs, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    source = """
        import sys, torch, stepwatch
        torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
        kept = []
        with stepwatch.start("run"):
            model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(3, 1))
            for _ in range(20):
                loss = model(torch.ones(2, 3)).sum()
                if sys.argv[1] == "run again" and kept:
                    loss = loss + kept[-1]
                loss.backward(retain_graph=True)
                if sys.argv[1] != "freed":
                    kept.append(loss)
                stepwatch.step()
    """
    execute(sys.executable, script(source), graphs)
    calls = [each["calls"] for each in report()["collectives"] if each["kind"] == "all_reduce"]
    assert calls == [pytest.approx(1)]


def test_without_a_hook_point_the_phase_is_unknown_and_the_rest_is_timed():
    source = """
        import torch, stepwatch
        del torch.nn.parallel.DistributedDataParallel._ddp_init_helper
        with stepwatch.start("run"):
            for _ in range(3):
                torch.ones(1, requires_grad=True).sum().backward()
                stepwatch.step()
    """
    assert execute(sys.executable, script(source)).stderr.count("cannot time communication") == 1
    summary = report()
    assert summary["phases"]["communication"] is None
    assert "_ddp_init_helper" in summary["unknown"]["phases.communication"]
    assert summary["phases"]["backward"]["seconds"] > 0
