"""Whole jobs that know nothing of stepwatch."""

import re
import sys

import pytest
from contention import CoreWatch
from support import JOBS, ROOT, assert_adds_up, execute, last_json, launch, report, rings, script, unavailable

STEPS = 50
VERDICTS = {
    "none": "healthy",
    "healthy_grad_accum": "healthy",
    "healthy_validation": "healthy",
    "healthy_slow_first_step": "healthy",
    "slow_decode": "input_cpu",
    "slow_storage": "input_io",
}


def alone(*values):
    return pytest.param(*values, marks=pytest.mark.idle_cores)


@pytest.mark.parametrize(
    ("fault", "loop"),
    [
        ("slow_decode", "plain"),
        alone("healthy_grad_accum", "hf"),
        alone("healthy_validation", "lightning"),
        *(alone(fault, "plain") for fault in VERDICTS if VERDICTS[fault] == "healthy"),
        alone("slow_storage", "hf"),
    ],
)
def test_a_planted_fault_gets_its_verdict(fault, loop):
    with CoreWatch() as cores:
        result = launch(ROOT / "examples/faults.py", "--fault", fault, "--loop", loop, "--steps", STEPS)
    summary = report()
    assert cores.verdict(summary) == VERDICTS[fault]
    assert f"({summary['verdict']})" in result.stderr
    assert "stepwatch: warning" not in result.stderr
    assert (summary["steps"], summary["samples"]) == (STEPS, STEPS * 8)
    assert (summary["status"], summary["ranks"], summary["dropped_events"]) == ("finished", 1, 0)
    assert (summary["phases"]["evaluation"]["seconds"] > 0) == (fault == "healthy_validation")
    assert all(summary["phases"][phase]["seconds"] > 0 for phase in ("data", "forward", "backward", "optimizer"))
    assert_adds_up(summary)
    assert rings() == []
    if fault == "healthy_slow_first_step":
        assert summary["warmup_steps"] >= 1
    if loop == "plain":
        assert summary["wall_s"] == pytest.approx(last_json(result)["wall_s"], rel=0.02)


@pytest.mark.idle_cores
def test_tensors_in_memory_are_not_told_to_add_workers():
    source = """
        import torch

        model = torch.nn.Linear(4, 1)
        optimizer = torch.optim.SGD(model.parameters())
        samples = torch.utils.data.TensorDataset(torch.ones(32_000, 4), torch.ones(32_000, 1))
        for inputs, targets in torch.utils.data.DataLoader(samples, batch_size=32):
            torch.nn.functional.mse_loss(model(inputs), targets).backward()
            optimizer.step()
    """
    launch(script(source))
    (finding,) = [finding for finding in report()["findings"] if finding["phase"] == "data"]
    assert finding["advice"].startswith("Leave num_workers at 0")


@pytest.mark.idle_cores
def test_a_worker_that_sleeps_is_not_said_to_compute_because_its_batches_are_slow_to_hand_over():
    source = """
        import time, torch, stepwatch

        class Shards(torch.utils.data.Dataset):
            def __init__(self, seconds):
                self.seconds = seconds
            def __len__(self):
                return 30
            def __getitem__(self, index):
                time.sleep(self.seconds)
                return [torch.ones(4) for _ in range(16)]

        def batches(seconds):
            iterator = iter(torch.utils.data.DataLoader(Shards(seconds), num_workers=1))
            next(iterator)
            return iterator

        ready, start = batches(0), time.perf_counter()
        count = sum(1 for _ in ready)
        hand_over_s = (time.perf_counter() - start) / count

        model = torch.nn.Linear(4, 1)
        model.register_forward_hook(lambda *_: time.sleep(4 * hand_over_s))
        optimizer = torch.optim.SGD(model.parameters())
        with stepwatch.start("run"):
            for batch in batches(6 * hand_over_s):
                model(batch[0]).sum().backward()
                optimizer.step()
    """
    with CoreWatch() as cores:
        execute(sys.executable, script(source))
    (finding,) = cores.findings(report())
    assert finding["cause"] == "input_io", finding
    assert finding["advice"].startswith("Raise num_workers from 1")


def test_restarting_workers_are_not_taken_for_slow_storage():
    source = """
        import time, torch

        def open_shards(worker):
            time.sleep(2)  # Far longer than a busy machine holds up a batch.

        model = torch.nn.Linear(4, 1)
        model.register_forward_hook(lambda *_: time.sleep(0.02))
        optimizer = torch.optim.SGD(model.parameters())
        loader = torch.utils.data.DataLoader(torch.ones(10, 4), num_workers=2, worker_init_fn=open_shards)
        for epoch in range(4):
            for batch in loader:
                model(batch).sum().backward()
                optimizer.step()
    """
    with CoreWatch() as cores:
        launch(script(source))
    (finding,) = cores.findings(report())
    assert finding["cause"] == "input_startup"
    assert "persistent_workers" in finding["advice"]


def test_a_slow_hook_within_lightnings_update_is_not_the_optimizer():
    source = """
        import time, lightning, torch

        class Task(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.net = torch.nn.Linear(4, 1)
            def training_step(self, batch):
                return self.net(batch).sum()
            def on_before_optimizer_step(self, optimizer):
                time.sleep(0.03)
            def configure_optimizers(self):
                return torch.optim.SGD(self.parameters())

        trainer = lightning.Trainer(max_epochs=1, barebones=True, accelerator="cpu")
        trainer.fit(Task(), torch.utils.data.DataLoader(torch.ones(30, 4)))
    """
    with CoreWatch() as cores:
        launch(script(source))
    (finding,) = cores.findings(report())
    assert finding["where"].endswith("job.py:11 in on_before_optimizer_step")


def test_several_faults_are_all_found_and_odd_names_survive():
    source = """
        import gc, time, torch

        def überwachen():
            time.sleep(0.03)

        model = torch.nn.Linear(4, 1)
        optimizer = torch.optim.SGD(model.parameters())
        kept = []
        for step in range(120):
            model(torch.ones(4)).backward()
            optimizer.step()
            überwachen()
            kept.append(b"x" * (2 << 20))
            if step % 4 == 3:
                gc.collect()
    """
    launch(script(source, "数 🙂.py"))
    findings = {finding["cause"]: finding for finding in report()["findings"]}
    assert {"host_code", "gc", "memory_growth"} <= set(findings)
    assert findings["host_code"]["where"].endswith("/数 🙂.py:5 in überwachen")


def test_reading_stacks_survives_code_that_comes_and_goes():
    source = """
        import threading, time, stepwatch

        end = time.monotonic() + 1.5
        while time.monotonic() < end:
            scope = {}
            exec("def down(n): return sum(range(200)) if n == 0 else next(down(n - 1) for _ in 'x')", scope)
            scope["down"](300)
            threading.Thread(target=scope["down"], args=[50]).start()
            stepwatch.step()
    """
    result = launch(script(source))
    assert "warning" not in result.stderr
    assert report()["status"] == "finished"


def test_two_ranks_under_torchrun_are_one_run():
    torchrun = [
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr",
        "127.0.0.1",
        "--nproc-per-node",
        2,
    ]
    launch(*torchrun, ROOT / "examples/faults.py", "--fault", "healthy_ddp", "--steps", 20)
    summary = report()
    assert (summary["ranks"], summary["missing_ranks"], summary["steps"], summary["samples"]) == (
        2,
        [],
        20,
        320,
    )
    assert report("run", "--data-parallel", 1)["samples"] == 160


@pytest.mark.parametrize("workers", [0, alone(1)])
def test_the_demo_learns_and_is_bound_by_decoding(workers):
    with CoreWatch() as cores:
        result = launch(ROOT / "examples/digits.py", "digits", "--epochs", 1, "--workers", workers)
    assert float(re.search(r"([\d.]+)% of held-out", result.stdout)[1]) > 80
    summary = report()
    assert (cores.verdict(summary), summary["steps"], summary["samples"]) == ("input_cpu", 51, 1618)


@pytest.mark.idle_cores
def test_a_fine_tune_with_the_stock_trainer():
    from huggingface_hub import snapshot_download

    try:
        snapshot_download("distilbert/distilgpt2", allow_patterns=["*.safetensors", "config.json", "tokenizer*"])
    except Exception as error:
        unavailable(f"distilgpt2 can't be downloaded: {error}")
    with CoreWatch() as cores:
        truth = last_json(launch(JOBS / "fine_tune.py", ROOT / "LICENSE"))
    summary = report()
    assert cores.verdict(summary) == "healthy"
    for key in ("steps", "samples", "tokens", "unpadded_tokens"):
        assert summary[key] == truth[key], key
    assert summary["wall_s"] == pytest.approx(truth["wall_s"], rel=0.05)
    for phase in ("data", "forward", "backward", "optimizer", "evaluation", "checkpoint"):
        assert summary["phases"][phase]["seconds"] > 0, phase
    assert summary["throughput"]["training_only"]["tokens_per_s"] > summary["throughput"]["tokens_per_s"]
    assert_adds_up(summary)
