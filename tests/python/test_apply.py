"""`stepwatch run --apply`: each setting is made, is listed, and has the edit that would make it for good."""

import re
import sys
from pathlib import Path

import pytest
from support import (
    JOBS,
    PROGRAM,
    ROOT,
    assert_refused,
    cli,
    execute,
    last_json,
    launch,
    report,
    script,
    with_environment,
)

from stepwatch import _apply

PLAIN = JOBS / "settings/plain.py"


def apply(settings, *arguments, run="run", **options):
    return cli("run", "--dir", run, "--apply", *settings.split(), "--", sys.executable, *arguments, **options)


def edits(run="run"):
    """By setting, each with the text of its line."""
    found = {}
    for change in report(run)["applied"]:
        found[change["setting"]] = []
        for edit in change["edit"].splitlines():
            where, _, code = edit.partition(": ")
            file, _, line = where.rpartition(" in ")[0].rpartition(":")
            found[change["setting"]].append((Path(file).read_text().splitlines()[int(line) - 1].strip(), code))
    return found


def test_without_it_the_job_is_as_it_was_written():
    assert last_json(launch(PLAIN)) == last_json(execute(sys.executable, PLAIN))
    assert report()["applied"] == []
    assert "Applied" not in cli("report", "run").stdout


def test_each_setting_of_a_plain_job_is_made_and_has_its_line():
    result = apply(
        "num_workers=2 prefetch_factor=3 persistent_workers=True threads=2 fused=true gc_freeze=true "
        "detect_anomaly=false flush_denormal=true autocast=bfloat16",
        PLAIN,
    )
    assert "stepwatch: warning" not in result.stderr
    assert last_json(result) == {
        "loader": [2, 3, True],
        "batches_from_workers": True,
        "threads": 2,
        "fused": True,
        "has_frozen": True,
        "detects_anomalies": False,
        "flushes": True,
        "hidden_dtype": "torch.bfloat16",
        "output_dtype": "torch.float32",
        "copy_is_its_own": True,
        "was_compiled": False,
        "compiles_evaluation": False,
    }
    made = edits()
    assert made["num_workers"] == [("loader = DataLoader(Rows(), batch_size=4)", "DataLoader(..., num_workers=2)")]
    assert made["fused"] == [("optimizer = torch.optim.AdamW(model.parameters())", "AdamW(..., fused=True)")]
    assert made["threads"] == [("for _ in range(2):", "before this line, add torch.set_num_threads(2)")]
    assert made["gc_freeze"][0][0] == "for _ in range(2):"
    assert made["detect_anomaly"][0][0] == "torch.autograd.set_detect_anomaly(True)"
    assert made["flush_denormal"][0][0] == "import torch"
    assert made["autocast"][0][0] == "output = model(rows)"
    setup = report()["setup"]
    assert (setup["threads"], setup["autocast"], setup["persistent_workers"]) == (2, "bfloat16", True)
    assert "Applied  autocast=bfloat16, detect_anomaly=false" in result.stderr
    assert "<li>applied autocast=bfloat16" in cli("report", "run", "--format", "html").stdout


def test_compiling_reaches_the_model_and_spares_its_copies():
    seen = last_json(apply("compile=true", PLAIN, "--quick-compiler"))
    assert (seen["was_compiled"], seen["compiles_evaluation"]) == (True, False)
    assert seen["copy_is_its_own"]
    assert report()["setup"]["compile"] is True
    assert edits()["compile"] == [("output = model(rows)", "train with torch.compile(model) in place of the Model")]


def test_a_resumed_optimizer_stays_fused_and_a_model_that_is_frozen_at_first_is_changed():
    job = script("""
        import dataclasses, json, torch

        @dataclasses.dataclass
        class Output:
            scores: torch.Tensor
            inner_dtype: str

        class Critic(torch.nn.Linear):
            def forward(self, rows):
                scores = super().forward(rows)
                return Output(scores, str(scores.dtype))

        critic = Critic(2, 1)
        optimizer = torch.optim.Adam(critic.parameters())
        state = optimizer.state_dict()
        state["param_groups"][0]["fused"] = None
        optimizer.load_state_dict(state)
        output = critic.requires_grad_(False)(torch.ones(2))
        print(json.dumps([optimizer.param_groups[0]["fused"], output.inner_dtype, str(output.scores.dtype)]))
    """)
    assert last_json(apply("fused=true autocast=bfloat16", job)) == [True, "torch.bfloat16", "torch.float32"]
    assert edits()["fused"][1][0] == "optimizer.load_state_dict(state)"


def test_autocast_and_workers_can_be_turned_off():
    job = script("""
        import json, torch

        model = torch.nn.Linear(4, 4)
        optimizer = torch.optim.SGD(model.parameters())
        for rows in torch.utils.data.DataLoader(torch.ones(8, 4), num_workers=1, persistent_workers=True, timeout=60):
            with torch.autocast("cpu"):
                output = model(rows)
            output.sum().backward()
            optimizer.step()
        print(json.dumps(str(output.dtype)))
    """)
    assert last_json(apply("autocast=false num_workers=0", job)) == "torch.float32"
    assert report()["setup"]["num_workers"] == 0
    assert [code for _, code in edits()["num_workers"]] == [
        f"DataLoader(..., {argument})" for argument in ("num_workers=0", "persistent_workers=False", "timeout=0")
    ]


def test_a_trainer_of_transformers_is_edited_in_its_arguments():
    result = apply("num_workers=1 fused=true gradient_checkpointing=false", JOBS / "settings/with_transformers.py")
    assert last_json(result) == {"fused": True, "is_checkpointed": False}
    assert report()["setup"]["num_workers"] == 1
    assert edits() == {
        setting: [("arguments = transformers.TrainingArguments(", f"TrainingArguments(..., {argument})")]
        for setting, argument in {
            "num_workers": "dataloader_num_workers=1",
            "fused": 'optim="adamw_torch_fused"',
            "gradient_checkpointing": "gradient_checkpointing=False",
        }.items()
    }


def test_a_trainer_of_lightning_is_edited_where_it_has_the_setting():
    result = apply("detect_anomaly=false autocast=bfloat16 fused=true", JOBS / "settings/with_lightning.py")
    assert last_json(result) == {"detects_anomalies": False, "dtype": "torch.bfloat16"}
    assert edits() == {
        "autocast": [("trainer = lightning.Trainer(", 'Trainer(..., precision="bf16-mixed")')],
        "detect_anomaly": [("trainer = lightning.Trainer(", "Trainer(..., detect_anomaly=False)")],
        "fused": [("return torch.optim.Adam(self.parameters())", "Adam(..., fused=True)")],
    }


def test_only_an_iterable_dataset_that_shards_itself_gets_several_workers():
    job = script("""
        import json, random, torch
        from torch.utils.data import DataLoader, IterableDataset, get_worker_info

        class Whole(IterableDataset):
            def __iter__(self):
                return iter(range(40))

        class Sharded(IterableDataset):
            def __iter__(self):
                worker = get_worker_info()
                return iter(range(worker.id, 40, worker.num_workers) if worker else range(40))

        class ShuffledWithoutASeed(IterableDataset):
            def __iter__(self):
                while True:
                    yield from random.SystemRandom().sample(range(1000), 1000)

        loaders = [DataLoader(dataset()) for dataset in (Whole, Sharded, ShuffledWithoutASeed)]
        print(json.dumps([[each.num_workers for each in loaders], [sorted(map(int, each)) for each in loaders[:2]]]))
    """)
    result = apply("num_workers=2", job)
    assert last_json(result) == [[0, 2, 0], [list(range(40))] * 2]
    assert any("num_workers=2 was left out in some places: each worker might" in note for note in report()["notes"])


def test_a_setting_that_finds_nothing_is_a_warning_and_a_note():
    result = apply("tf32=true gradient_checkpointing=false prefetch_factor=4 threads=1", PLAIN)
    (warning,) = [line for line in result.stderr.splitlines() if line.startswith("stepwatch: warning")]
    assert warning.count("(nothing to change)") == 3
    assert "prefetch_factor=4 (the loader has no workers)" in warning
    assert report()["applied"] == []
    assert sum("changed nothing" in note for note in report()["notes"]) == 4


def test_a_command_that_no_hook_reaches_is_said_to_be_unchanged():
    assert "--apply fused=true changed nothing" in apply("fused=true", "-I", "-c", "pass").stderr
    unrecorded = apply("fused=true", "-c", "pass", run="other", env=with_environment(STEPWATCH_DISABLE=1))
    assert "--apply changes nothing" in unrecorded.stderr


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ("workers=4", ["no setting 'workers'", "num_workers"]),
        ("num_workers", ["num_workers=N"]),
        ("num_workers=-1", ["from 0"]),
        ("threads=0", ["from 1"]),
        ("autocast=fp16", ["autocast=bfloat16|false"]),
    ],
)
def test_a_bad_setting_is_refused_before_anything_runs(given, words):
    assert_refused(cli("run", "--apply", given, "--", "touch", "ran", check=False), *words)
    assert not Path("ran").exists()


def test_the_program_the_package_and_the_manual_have_the_same_settings():
    refusal = execute(PROGRAM, "run", "--apply", "none=1", "--", "true", check=False).stderr
    assert set(refusal.strip().partition("one of ")[2].split(", ")) == set(_apply._SETTINGS)
    manual = (ROOT / "docs/reference/try.md").read_text().partition("## What a trial does")[0]
    assert set(re.findall(r"^\| `(\w+)` \|", manual, re.MULTILINE)) == set(_apply._SETTINGS)
