"""The stacks that language models are trained on, each against its real package."""

import re
import sys

import pytest
from support import (
    JOBS,
    ROOT,
    STACKS,
    assert_adds_up,
    cli,
    execute,
    findings_of,
    last_json,
    launch,
    record_stack,
    report,
    script,
    share,
    torchrun,
)


@pytest.fixture(autouse=True)
def contained(monkeypatch, tmp_path):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("KERAS_HOME", str(tmp_path / "keras"))


def record_in_turn(name):
    """For a job that starts a recording for each of its parts."""
    assert "stepwatch: warning" not in execute(sys.executable, *torchrun("--nproc-per-node", 2), STACKS / name).stderr


def layout(data=1, tensor=1, pipeline=1, sharding=None):
    return {"data": data, "tensor": tensor, "pipeline": pipeline, "context": 1, "sharding": sharding}


def collectives_of(summary):
    assert sum(each["share"] for each in summary["collectives"]) == pytest.approx(share(summary, "communication"))
    return {(each["kind"], each["group"]): each for each in summary["collectives"]}


def gain(before, after):
    return before["step_ms"]["p50"] / after["step_ms"]["p50"]


def test_deepspeed_takes_one_step_for_all_its_parameter_groups():
    summary, _ = record_stack("deepspeed_groups", ranks=2)
    assert (summary["steps"], summary["samples"], summary["parallelism"]) == (40, 1280, layout(2, sharding="zero1"))
    assert not findings_of(summary).keys() & {"host_code", "model_code"}
    assert share(summary, "other") < min(share(summary, "backward"), share(summary, "optimizer"))
    assert_adds_up(summary)


def test_each_of_deepspeeds_engines_has_its_steps_checkpoints_and_collectives():
    record_in_turn("deepspeed_engines.py")
    parameter_bytes = 6 * 129 * 128 * 4
    for stage, gradients, exchanges in ((1, "all_reduce", 1), (2, "all_reduce", 3), (3, "reduce_scatter", 3)):
        summary = report(f"zero{stage}")
        assert (summary["steps"], summary["samples"]) == (12, 2 * 12 * 3 * 8)
        assert summary["parallelism"] == layout(2, sharding=f"zero{stage}")
        assert all(share(summary, phase) > 0 for phase in ("forward", "backward", "optimizer", "checkpoint"))
        sent = sum(each["bytes"] for (kind, _), each in collectives_of(summary).items() if kind == gradients)
        assert sent == pytest.approx(exchanges * parameter_bytes, rel=0.01)
        assert "no_sync" not in str(summary["findings"])
    summary = report("pipeline")
    assert (summary["steps"], summary["samples"], summary["parallelism"]) == (12, 12 * 3 * 8, layout(pipeline=2))
    assert summary["pipeline"]["micro_batches"] == 3


def test_a_direct_call_of_the_autograd_engine_is_backward():
    summary, _ = record_stack("megatron_backward")
    assert (summary["steps"], summary["samples"]) == (80, 320)
    assert share(summary, "backward") > share(summary, "forward") > share(summary, "other")


@pytest.mark.parametrize(
    ("tensor", "pipeline", "chunks", "bubble"), [(2, 1, 1, None), (1, 2, 1, 1 / 3), (1, 2, 2, 0.2)]
)
def test_megatrons_schedules_count_each_sample_once(tensor, pipeline, chunks, bubble):
    summary, _ = record_stack("megatron_schedules", tensor, pipeline, chunks, ranks=2)
    assert (summary["steps"], summary["samples"], summary["tokens"]) == (12, 96, 96 * 16)
    assert summary["parallelism"] == layout(1, tensor, pipeline)
    assert share(summary, "backward") > share(summary, "forward") > 0.1
    if bubble is None:
        assert collectives_of(summary)["all_reduce", "tensor"]["bytes"] == 2 * 16 * 4 * 32 * 4
    else:
        assert summary["pipeline"] == {
            "stages": 2 * chunks,
            "micro_batches": 2,
            "bubble_share": pytest.approx(bubble, abs=0.08),
        }


@pytest.mark.idle_cores
def test_a_pipelines_bubble_is_measured_and_its_gains_are_those_of_the_advice():
    record_in_turn("sleeping_pipelines.py")
    names = ("one_micro_batch", "balanced", "heavy_last_stage", "interleaved", "zero_bubble")
    one, balanced, heavy, interleaved, zero_bubble = runs = [report(name) for name in names]
    for summary in runs:
        assert (summary["steps"], summary["samples"], summary["parallelism"]) == (10, 160, layout(pipeline=2))
        assert "communication" not in findings_of(summary)
    bubbles = [summary["pipeline"]["bubble_share"] for summary in (one, balanced, interleaved)]
    assert bubbles == pytest.approx([1 / 2, 1 / 5, 1 / 9], abs=0.04)
    assert zero_bubble["pipeline"]["stages"] == 4

    bubble = findings_of(one)["pipeline_bubble"]
    assert bubble["change"] == {"setting": "n_microbatches", "from": 1, "to": 4}
    assert bubble["speedup"] == pytest.approx(gain(one, balanced), rel=0.15)
    straggler = findings_of(heavy)["straggler"]
    assert (straggler["ranks"], straggler["speedup_is_bound"]) == ([1], False)
    assert straggler["speedup"] == pytest.approx(gain(heavy, balanced), rel=0.15)
    assert heavy["balanced_speedup"] == pytest.approx(gain(heavy, balanced), rel=0.15)


@pytest.mark.idle_cores
@pytest.mark.parametrize(("layers", "micro_batches"), [(6, 4), (4, 1)])
def test_a_pipeline_is_promised_no_more_than_it_can_gain(layers, micro_batches):
    summary, _ = record_stack("pipeline_gain", layers, micro_batches, ranks=2)
    assert (summary["steps"], summary["samples"]) == (24, 768)
    findings = findings_of(summary)
    assert "communication" not in findings
    if micro_batches == 1:
        assert next(iter(findings)) == "pipeline_bubble"
    else:
        assert findings["straggler"]["ranks"] == [0]
        assert findings["straggler"]["speedup"] < 1.5


def test_samples_and_flops_count_once_under_tensor_parallelism():
    summary, result = record_stack("tensor_parallel", ranks=4)
    assert (summary["steps"], summary["samples"]) == (12, 2 * 12 * 8)
    assert summary["parallelism"] == layout(2, tensor=2, sharding="fsdp2")
    assert {("all_reduce", "tensor"), ("all_gather", "data"), ("reduce_scatter", "data")} <= set(
        collectives_of(summary)
    )
    job_flops_per_s = 2 * last_json(result) * summary["throughput"]["steps_per_s"]
    assert summary["mfu"] == pytest.approx(job_flops_per_s / (4 * 1e9), rel=0.05)


@pytest.mark.idle_cores
@pytest.mark.parametrize(
    ("sharding", "levers"),
    [
        ("fsdp1", ("SHARD_GRAD_OP", "MixedPrecision(")),
        ("fsdp2", ("reshard_after_forward", "set_requires_gradient_sync", "MixedPrecisionPolicy(")),
    ],
)
def test_fsdp_is_given_its_own_levers(sharding, levers):
    summary, _ = record_stack("fsdp_advice", sharding, ranks=2)
    assert summary["parallelism"] == layout(2, sharding=sharding)
    finding = findings_of(summary)["communication"]
    assert all(word in finding["evidence"] for word in ("all_gather", "reduce_scatter"))
    assert all(word in finding["advice"] for word in levers)
    assert not re.search("no_sync|NCCL", finding["advice"])
    calls = {key: each["calls"] for key, each in collectives_of(summary).items()}
    assert calls == {("all_gather", "data"): 8, ("reduce_scatter", "data"): 4}


@pytest.mark.idle_cores
def test_one_rank_that_loads_for_all_is_named_as_that():
    summary, _ = record_stack("rank0_loads_for_all", ranks=2)
    finding = findings_of(summary)["straggler"]
    assert (finding["ranks"], summary["samples"]) == ([0], 640)
    assert "Only rank 0 loads data" in cli("report", "run").stdout
    assert "each rank load its own" in finding["advice"]
    assert 1.5 < finding["speedup"] <= 2


def test_a_hang_names_the_rank_that_entered_another_groups_collective(monkeypatch):
    monkeypatch.setenv("STEPWATCH_HANG_AFTER", "2")
    monkeypatch.setenv("STEPWATCH_KILL_ON_HANG", "1")
    launch(*torchrun("--nproc-per-node", 4), STACKS / "wrong_group.py", check=False)
    summary = report()
    assert (summary["verdict"], summary["findings"][0]["ranks"], summary["findings"][0]["step"]) == ("hang", [2], 6)
    world, pair = "4.00 KiB on the world group of ranks 0-3", "1.00 KiB on the pair group of ranks 2-3"
    last = [rank["last_collective"].removeprefix("all_reduce of ") for rank in summary["per_rank"]]
    assert last == [world, world, pair, world]


def test_grpo_shows_its_rollouts_rewards_and_reference_passes():
    execute(sys.executable, JOBS / "small_language_model.py", ROOT / "LICENSE")
    summary, result = record_stack("grpo")
    assert {key: summary[key] for key in ("samples", "tokens", "generated_tokens")} == last_json(result)
    assert (summary["steps"], share(summary, "evaluation")) == (8, 0)
    assert share(summary, "generation") > share(summary, "backward")
    scopes = {scope["name"]: scope for scope in summary["scopes"]}
    assert scopes["rewards"]["count"] == 4
    assert [child["name"] for child in scopes["rewards"]["children"]] == ["reward: brevity"]
    assert scopes["reference"]["count"] >= 4
    assert_adds_up(summary)


@pytest.mark.parametrize(("backend", "steps_at_once"), [("torch", 1), ("jax", 1), ("jax", 4)])
def test_keras_has_its_steps_samples_and_phases(backend, steps_at_once, monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", backend)
    summary, _ = record_stack("keras_fit", steps_at_once)
    assert (summary["steps"], summary["samples"]) == (30, 900)
    assert all(share(summary, phase) > 0 for phase in ("forward", "checkpoint", "evaluation"))
    assert (share(summary, "backward") > 0) == (backend == "torch")
    finding = findings_of(summary)["input_io"]
    assert (finding["source"], finding["advice"]) == ("time.sleep(0.05)", "Give the PyDataset more workers.")
    assert_adds_up(summary)


def test_keras_predicts_outside_training_and_on_sparse_input(monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "jax")
    job = """
import itertools, keras, numpy, scipy.sparse
x = numpy.ones((32, 8), "float32")
model = keras.Sequential([keras.Input((8,)), keras.layers.Dense(8)])
model.compile("sgd", "mse", steps_per_execution=4)
other = keras.Sequential([keras.Input((8,), sparse=True), keras.layers.Dense(8)])
other.predict(scipy.sparse.csr_matrix(x), verbose=0)
model.fit((batch for batch in itertools.repeat((x, x))), epochs=3, steps_per_epoch=10, verbose=0)
print(int(model.optimizer.iterations))
"""
    updates = int(launch(script(job)).stdout.split()[0])
    assert (report()["steps"], report()["samples"]) == (updates, updates * 32)


def test_plain_jax_has_its_compiles_and_lines():
    summary, _ = record_stack("plain_jax")
    assert summary["steps"] == 40
    finding = findings_of(summary)["recompile"]
    assert "JAX_EXPLAIN_CACHE_MISSES" in finding["advice"]
    assert finding["source"].startswith("weights, loss = update(")
    assert "print(float(loss))" in [line["source"] for line in summary["lines"]]


def test_a_stateful_loader_is_timed_like_pytorchs():
    launch(
        script("""
        import torch
        from torchdata.stateful_dataloader import StatefulDataLoader

        model = torch.nn.Linear(8, 8)
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        loader = StatefulDataLoader(torch.randn(10, 8), 4, num_workers=1)
        for epoch in range(12):
            for x in loader:
                model(x).sum().backward()
                optimizer.step()
                loader.state_dict()
        """)
    )
    summary = report()
    assert (summary["steps"], summary["samples"], summary["setup"]["num_workers"]) == (36, 120, 1)
    assert "persistent_workers" in findings_of(summary)["input_startup"]["advice"]
