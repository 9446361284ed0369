"""Slow, leaking and hung jobs, recreated from public reports, get their cause and their line. Their fixes don't."""

import json
import statistics
import sys
from pathlib import Path

import drivers
import pytest
from support import JOBS, ROOT, cli, execute, findings_of, launch, launcher, report, script, torchrun, with_environment

import stepwatch

WASTE = JOBS / "waste"


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


def record(name, *arguments, run="run", options=(), check=True):
    path = WASTE / f"{name}.py"
    ranks = torchrun("--nproc-per-node", 2) if "init_process_group" in path.read_text() else []
    command = launcher(*ranks, path, *arguments, run=run)
    result = execute(*command[:2], *options, *command[2:], check=check)
    assert "stepwatch: warning" not in result.stderr
    return report(run)


def alone(*values):
    return pytest.param(*values, marks=pytest.mark.idle_cores)


@pytest.mark.parametrize(
    ("name", "cause", "source", "advice"),
    [
        ("loop_in_loss", "model_code", "scores[i, j] =", "one batched operation"),
        ("pad_to_max_length", "padding", None, "its own longest row"),
        ("anomaly_left_on", "debug_mode", "set_detect_anomaly", "Remove"),
        alone("prefetch_thread", "gil_contention", "rows = ", "to a process"),
        ("dense_embedding", "model_code", "model(x)", "sparse=True"),
        ("iterator_each_step", "input_startup", "iter(loader)", "keep that iterator"),
        ("collect_each_step", "gc", "gc.collect()", "Remove that gc.collect()"),
        alone("missing_no_sync", "communication", "backward()", "no_sync()"),
        alone("hooks_pile_up", "drift", " in keep", "remove()"),
        alone("histograms_each_step", "host_code", "add_histogram", "only now and then"),
        ("replay_deque", "host_code", "self.entries[", "sample's slow part"),
        ("summed_loss", "memory_growth", "total +=", ".item()"),
        alone("worker_copy_on_read", "memory_growth", "self.rows[i]", "one NumPy array"),
    ],
)
def test_a_reported_problem_is_named_and_its_fix_is_not(name, cause, source, advice):
    findings = findings_of(record(name))
    # A leak costs no time, so it comes after anything that does.
    assert cause in findings if cause == "memory_growth" else next(iter(findings)) == cause, findings
    finding = findings[cause]
    assert advice in finding["advice"]
    assert source is None or source in f"{finding['where']} {finding['source']}"
    again = findings_of(record(name, "--fixed", run="fixed")).get(cause)
    if name == "replay_deque":  # Stacking the samples is the job's own code too, and a fifth of what is left.
        assert again is None or again["lost_share"] < 0.75 * finding["lost_share"]
    else:
        assert again is None or again["advice"] != finding["advice"]


def test_a_loss_that_is_a_plain_function_is_model_code_too():
    findings = findings_of(record("loop_in_loss", "--function"))
    assert list(findings) == ["model_code"]
    assert "256 times" in findings["model_code"]["evidence"]
    assert findings["model_code"]["speedup_is_bound"]


def test_a_dense_gradient_explains_its_slow_update():
    findings = findings_of(record("dense_embedding"))
    assert list(findings) == ["model_code"]
    assert findings["model_code"]["change"] == {"setting": "sparse", "from": False, "to": True}


def test_denormals_are_found_where_the_processor_is_slow_with_them():
    summary = record("denormals")
    update_ms = stepwatch.load("run").steps()["optimizer_ms"]
    slowdown = statistics.median(update_ms[-150:]) / statistics.median(update_ms[summary["warmup_steps"] :][:150])
    assert any(b"denormals" in log.read_bytes() for log in Path("run").glob("*.swlog"))
    if slowdown > 2:
        assert findings_of(summary)["precision"]["change"]["setting"] == "flush_denormal"
    assert slowdown > 1.25 or "precision" not in findings_of(summary)
    assert "precision" not in findings_of(record("denormals", "--fixed", run="fixed"))


def test_a_worker_that_retries_for_ever_is_shown_with_its_stack():
    hang = record("worker_retry_hang", options=["--hang-after", 3], check=False)["findings"][0]
    assert (hang["cause"], hang["where"].rpartition(" in ")[2]) == ("hang", "__getitem__")
    assert "hang" not in findings_of(record("worker_retry_hang", "--fixed", run="fixed"))


def test_the_rank_whose_loader_ends_early_is_the_cause_of_the_hang():
    summary = record("uneven_batches", check=False)
    assert (summary["verdict"], summary["findings"][0]["ranks"]) == ("hang", [1])
    assert "ran out of batches after 40" in " ".join(cli("report", "run").stdout.split())
    assert "hang" not in findings_of(record("uneven_batches", "--fixed", run="fixed"))


def test_packing_is_compared_by_real_tokens():
    padded, packed = record("packing", run="padded"), record("packing", "packed", run="packed")
    assert (padded["tokens"], padded["unpadded_tokens"], packed["unpadded_tokens"]) == (204_800, 51_200, 51_200)
    assert "padding" in findings_of(padded)
    assert "padding" not in findings_of(packed)
    assert "real tokens/s (75% padding)" in cli("report", "padded").stdout.splitlines()[0]
    comparison = json.loads(cli("compare", "padded", "packed", "--format", "json").stdout)
    assert (comparison["unit"], comparison["verdict"]) == ("token", "faster")
    assert "packing.py packed" in json.dumps(comparison["setup"])


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    result = execute(sys.executable, JOBS / "wasteful_models.py", cwd=folder)
    assert result.stderr == ""
    return {run.name: report(run) for run in folder.iterdir()}


EXPLANATIONS = {
    "sample_by_sample": "don't depend on each other",
    "too_many_to_trace": "overhead",
    "builtin_sum": "overhead",
    "recurrence": "each after the last",
    "picking": "its backward writes a whole tensor",
    "growing_cat": "writes a whole tensor",
    "broadcast": "only to sum them again",
    "diagonal": "1,500 numbers are used",
    "ignored_labels": "are used",
    "same_product": "on the same tensors",
    "one_hot": "are zero",
    "unused_gradients": "no optimizer has",
    "undetached_generator": "doesn't update after it",
    "python_loop": "makes no part of the autograd graph",
    "constant": "the same arguments in each step",
    "slow_operation": "times as long",
}


@pytest.mark.idle_cores
@pytest.mark.parametrize("name", EXPLANATIONS)
def test_each_kind_of_excess_gets_its_line_and_its_explanation(models, name):
    finding = findings_of(models[name])["model_code"]
    line = int(finding["where"].rpartition(":")[2].split()[0])
    assert (JOBS / "wasteful_models.py").read_text().splitlines()[line - 1].endswith(f"# {name}")
    assert EXPLANATIONS[name] in finding["evidence"]


@pytest.mark.idle_cores
@pytest.mark.parametrize("name", ["unused_gradients", "undetached_generator"])
def test_advice_on_gradients_lets_them_pass_through_what_it_freezes(models, name):
    advice = findings_of(models[name])["model_code"]["advice"]
    assert "requires_grad_(False)" in advice
    assert "no_grad()" not in advice


@pytest.mark.idle_cores
def test_honest_models_have_no_finding_and_are_told_where_their_time_goes(models):
    honest = {name: list(findings_of(summary)) for name, summary in models.items() if name.startswith("honest")}
    assert len(honest) == 9
    assert not any(honest.values()), honest
    assert {"setting": "compile", "from": False, "to": True} in models["honest_attention"]["levers"]


@pytest.mark.idle_cores
def test_the_setup_gives_precision_and_recompute(models):
    for name in ("checkpointed", "checkpointed_reentrant"):
        assert models[name]["setup"]["checkpointing"] is True
        assert list(findings_of(models[name])) == ["recompute"]
    assert findings_of(models["float64"])["precision"]["change"]["to"] == "float32"
    setup = models["autocast"]["setup"]
    assert (setup["autocast"], setup["dtype"], setup["checkpointing"]) == ("bfloat16", "float32", False)
    assert ("precision" in findings_of(models["autocast"])) == ("bfloat16" not in setup["native_dtypes"])
    assert models["honest_attention"]["setup"]["autocast"] is False


@pytest.mark.parametrize(("steps_profiled", "is_found"), [(60, True), (3, False)])
def test_a_profiler_is_a_finding_only_if_it_stays_on(steps_profiled, is_found):
    job = script(f"""
        import torch

        model = torch.nn.Linear(4, 1)
        optimizer = torch.optim.SGD(model.parameters())
        def train(steps):
            for _ in range(steps):
                model(torch.ones(4)).backward()
                optimizer.step()
        with torch.profiler.profile():
            train({steps_profiled})
        train({60 - steps_profiled})
    """)
    launch(job)
    summary = report()
    assert summary["setup"]["debug.torch_profiler"] is is_found
    assert ("debug_mode" in findings_of(summary)) is is_found


@pytest.mark.idle_cores
@pytest.mark.parametrize(("utilization", "is_found"), [(60, True), (97, False)])
def test_a_wait_for_the_gpu_is_a_finding_only_if_it_leaves_the_gpu_idle(utilization, is_found):
    job = script(f"""
        import time, torch
        from drivers import Gpu
        from nvml import Nvml

        Nvml().set(0, utilization={utilization})
        gpu = Gpu().initialise_torch()
        wait = gpu.driver.stand_in_cuda_wait_for

        class Model(torch.nn.Linear):
            def forward(self, inputs):
                gpu.launch(0.012)
                wait(None)
                time.sleep(0.008)
                return super().forward(inputs)

        model = Model(4, 1)
        optimizer = torch.optim.SGD(model.parameters())
        for batch in torch.utils.data.DataLoader(torch.ones(220, 4)):
            model(batch).sum().backward()
            optimizer.step()
    """)
    launch(job, env=with_environment(**drivers.ENVIRONMENT, LD_LIBRARY_PATH=drivers.LIBRARIES))
    found = {cause: finding["source"] for cause, finding in findings_of(report()).items()}
    assert found == ({"gpu_sync": "wait(None)"} if is_found else {})


def test_trls_own_script_is_told_of_its_padding_and_its_recomputation():
    execute(sys.executable, JOBS / "small_language_model.py", ROOT / "LICENSE")
    offline = with_environment(HF_HUB_OFFLINE=1, HF_HUB_DISABLE_TELEMETRY=1, HF_HOME=Path("home").absolute())
    flags = "--model_name_or_path model --dataset_name data --output_dir out --use_cpu --bf16 false --max_steps 14"
    launch("-m", "trl.scripts.sft", *flags.split(), "--save_strategy", "no", env=offline)
    summary = report()
    findings = findings_of(summary)
    assert list(findings) == ["padding", "recompute"]
    assert [finding["change"]["setting"] for finding in findings.values()] == ["packing", "gradient_checkpointing"]
    assert "version.trl" in summary["setup"]
