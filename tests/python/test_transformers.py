"""StepwatchCallback, in the real Trainer of transformers."""

import copy
import os
import pickle
import sys
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

import pytest
from dashboards import amount, scalars_in, steps_of
from jobs.transformers_model import count_what_is_trained_on, trainer_of
from support import JOBS, execute, free_port, unavailable, with_environment

import stepwatch
from stepwatch.transformers import StepwatchCallback

PREFIX = "train/stepwatch/"


@pytest.fixture(autouse=True)
def own_environment():
    """accelerate leaves its settings there."""
    with mock.patch.dict(os.environ):
        yield


def assert_rates_cover(truth, scalars):
    assert {name: amount(scalars, f"{name}_per_s", PREFIX) for name in truth} == pytest.approx(truth, rel=1e-6)


@pytest.mark.parametrize(
    ("accumulation", "interval", "steps"), [(1, 1, [1, 2, 3, 4, 5]), (4, 2, [2, 4, 5]), (7, 10, [5])]
)
def test_tensorboard_gets_the_rates_of_what_the_model_was_given(accumulation, interval, steps, capsys):
    callback = pickle.loads(pickle.dumps(StepwatchCallback()))
    chores = {"eval_strategy": "steps", "eval_steps": 2 * interval, "save_strategy": "steps", "save_steps": 2}
    trainer = trainer_of(
        [callback], max_steps=5, gradient_accumulation_steps=accumulation, logging_steps=interval, **chores
    )
    truth = count_what_is_trained_on(trainer)
    trainer.train()
    trainer.evaluate()

    scalars, summary = scalars_in("output"), stepwatch.load(callback.directory).summary()
    assert steps_of(scalars[PREFIX + "step_ms"]) == steps
    assert [entry["step"] for entry in trainer.state.log_history if "stepwatch/step_ms" in entry] == steps
    assert_rates_cover(truth, scalars)
    assert all(
        amount(scalars, f"{phase}_share", PREFIX) > 0 for phase in ("data", "forward", "optimizer", "checkpoint")
    )
    assert {name: summary[name] for name in truth} == truth
    assert (summary["status"], summary["steps"]) == ("finished", 5)
    assert "stepwatch/" not in capsys.readouterr().out


def test_saving_weights_is_timed_although_transformers_was_imported_first():
    trainer = trainer_of([])
    with stepwatch.start("run"):
        trainer.model.save_pretrained("saved")
        stepwatch.step()
    assert stepwatch.load("run").summary()["phases"]["checkpoint"]["seconds"] > 0


def test_a_resumed_run_keeps_its_numbers_and_rates_only_its_own_work():
    trainer_of([], max_steps=3, save_strategy="steps", save_steps=3, report_to="none").train()
    trainer = trainer_of([copy.deepcopy(StepwatchCallback("run"))], max_steps=7)
    truth = count_what_is_trained_on(trainer)
    trainer.train(resume_from_checkpoint=True)
    assert stepwatch.load("run").steps()["step"] == [4, 5, 6, 7]
    assert_rates_cover(truth, scalars_in("output"))


def test_training_again_after_an_exception_keeps_both_runs():
    trainer = trainer_of([StepwatchCallback("run")], max_steps=3)
    fault = trainer.model.register_forward_hook(lambda *_: 1 / 0 if trainer.state.global_step == 2 else None)
    with pytest.raises(ZeroDivisionError):
        trainer.train()
    fault.remove()
    trainer.train()
    summaries = [stepwatch.load(run).summary() for run in ("run", "run_2")]
    assert [(summary["status"], summary["steps"]) for summary in summaries] == [("failed", 2), ("finished", 3)]


def test_ranks_under_torchrun_share_a_run_and_only_the_first_logs():
    has_torchpack = find_spec("torchpack") is not None
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    job = [JOBS / "trainers_on_ranks.py", *(["torchpack"] if has_torchpack else [])]
    execute(*torchrun, f"--master-port={free_port()}", *job, env=with_environment(GLOO_SOCKET_IFNAME="lo"))
    (run,) = Path("stepwatch-runs").iterdir()
    summary = stepwatch.load(run).summary()
    assert (summary["status"], summary["ranks"], summary["steps"], summary["samples"]) == ("finished", 2, 4, 16)
    assert all(rank["phases"]["communication"]["seconds"] > 0 for rank in summary["per_rank"])
    assert steps_of(scalars_in("output")[PREFIX + "step_ms"]) == [2, 4]
    assert stepwatch.load("one-rank").summary()["missing_ranks"] == [0]
    if not has_torchpack:
        unavailable("torchpack is not installed")
    assert [Path(f"torchpack-{rank}").read_text() for rank in (0, 1)] == ["throughput/steps_per_sec", ""]
