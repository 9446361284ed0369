"""The callbacks, in the real Trainers of both of Lightning's packages."""

import copy
import importlib
import json
import pickle
import re
import sys
import time
from datetime import datetime
from pathlib import Path

import drivers
import numpy as np
import pytest
import torch
from dashboards import amount, scalars_in, steps_of
from hypothesis import given, settings
from hypothesis import strategies as st
from jobs.lightning_model import BATCH_SIZE, QUIET, Steps, loader
from support import JOBS, execute, free_port, launch, with_environment

import stepwatch
from stepwatch._recent import recent
from stepwatch.lightning import PerformanceLoggingCallback, SpeedMonitor, StepwatchCallback, ThroughputTracker
from stepwatch.lightning._dllogger import file_line
from stepwatch.lightning._latency import LatencyMeter

pytestmark = [
    pytest.mark.filterwarnings(f"ignore:.*{text}")
    for text in ("many workers", "no `val_dataloader`", "logging interval", "LeafSpec", "resuming from a checkpoint")
]


@pytest.fixture(params=["lightning.pytorch", "pytorch_lightning"])
def pl(request):
    return importlib.import_module(request.param)


def model_of(pl, **methods):
    return type("Model", (Steps, pl.LightningModule), methods)()


def trainer_of(pl, *callbacks, board="board", **options):
    logger = pl.loggers.TensorBoardLogger(board, default_hp_metric=False)
    return pl.Trainer(**{**QUIET, "logger": logger, **options}, callbacks=list(callbacks))


def witness(pl):
    """Notes when hooks are called. One on each side of a callback bounds what it measures, however noisy the host."""

    def note(hook):
        return lambda self, *args, **kwargs: self.times[hook].append(time.monotonic())

    hooks = ["train_epoch_start", "train_batch_start", "train_batch_end", "test_batch_start"]
    callback = type("Witness", (pl.Callback,), {f"on_{hook}": note(hook) for hook in hooks})()
    callback.times = {hook: [] for hook in hooks}
    return callback


def assert_mean_latency(figures, before, after, hook, batches):
    early, late = np.array(before.times[hook]), np.array(after.times[hook])
    batches = np.array(batches)
    least, most = (early[batches + 1] - late[batches]).mean(), (late[batches + 1] - early[batches]).mean()
    assert 1e3 * least - 0.001 <= figures["latency_mean"] <= 1e3 * most + 0.001


def logged(path="log.json"):
    return [json.loads(line.removeprefix("DLLL "))["data"] for line in Path(path).read_text().splitlines()]


def summary_of(directory):
    return stepwatch.load(directory).summary()


@settings(deadline=None, database=None)
@given(st.lists(st.integers(1, 10**10), min_size=1, max_size=200))
def test_latency_figures_equal_numpys(latencies_ns):
    meter = LatencyMeter(32, 0)
    for start_ns in np.cumsum([0, *latencies_ns]):
        meter.begin_batch(int(start_ns))
    line = file_line(meter.metrics(), datetime.now(), datetime.now()).removeprefix("DLLL ")
    assert line == json.dumps(json.loads(line))
    figures, ms = json.loads(line)["data"], np.array(latencies_ns) / 1e6
    for level in (90, 95, 99):
        assert figures[f"latency_{level}"] == round(np.percentile(ms, level), 3)
    assert figures["latency_mean"] == pytest.approx(ms.mean(), abs=0.00051)
    assert figures["throughput"] == pytest.approx(32e3 / ms.mean(), abs=0.00051, rel=1e-12)


def test_latency_leaves_out_warmup_and_validation_and_keeps_testing_apart(pl, capsys):
    Path("log.json").write_text("an earlier run\n")
    before, after = witness(pl), witness(pl)
    callback = PerformanceLoggingCallback("log.json", BATCH_SIZE, warmup_steps=1)
    trainer = trainer_of(pl, before, callback, after, max_epochs=2, val_check_interval=3, accumulate_grad_batches=2)
    model = model_of(pl, validation_step=lambda self, batch: time.sleep(0.01))
    trainer.fit(model, loader(6), loader(1))
    trainer.test(model, loader(4), verbose=False)

    first_epoch, second_epoch, training, testing = logged()
    assert_mean_latency(first_epoch, before, after, "train_batch_start", [1, 3, 4])
    assert_mean_latency(training, before, after, "train_batch_start", [1, 3, 4, 6, 7, 9, 10])
    assert_mean_latency(testing, before, after, "test_batch_start", [1, 2])
    assert second_epoch == training
    assert list(testing) == ["throughput", "latency_mean", "latency_90", "latency_95", "latency_99"]
    text = " ".join(f"{tag} : {value} " for tag, value in testing.items())
    assert re.fullmatch(r"DLL [-\d]+ [:.\d]+ - \(\) " + re.escape(text), capsys.readouterr().out.splitlines()[-1])


@pytest.mark.parametrize("weights_only", [False, True])
def test_latency_leaves_out_checkpoints(pl, weights_only):
    before, after = witness(pl), witness(pl)
    saver = pl.callbacks.ModelCheckpoint("saved", every_n_train_steps=3, save_weights_only=weights_only)
    callback = PerformanceLoggingCallback("log.json", BATCH_SIZE)
    trainer_of(pl, before, callback, after, saver, enable_checkpointing=True).fit(model_of(pl), loader(8))
    assert_mean_latency(logged()[-1], before, after, "train_batch_start", [0, 1, 3, 4, 6])


def test_one_batch_gives_a_warning_and_no_figures(pl):
    with pytest.warns(UserWarning, match="fewer than two batches"):
        trainer_of(pl, PerformanceLoggingCallback("log.json", BATCH_SIZE)).fit(model_of(pl), loader(1))
    assert logged() == []


def test_copies_of_a_callback_add_to_one_file(pl):
    callback = PerformanceLoggingCallback("logs/log.json", BATCH_SIZE)
    trainer_of(pl, pickle.loads(pickle.dumps(callback))).fit(model_of(pl), loader(3))
    trainer_of(pl, copy.deepcopy(callback)).test(model_of(pl), loader(3), verbose=False)
    assert len(logged("logs/log.json")) == 3


@pytest.fixture
def gpu():
    gpu = drivers.Gpu()
    yield gpu
    gpu.driver.stand_in_cuda_reset()


@pytest.mark.parametrize("warmup", [0, 2])
def test_the_profiler_runs_from_the_end_of_warmup_to_the_end(pl, gpu, warmup):
    profiled = []
    model = model_of(pl, on_after_backward=lambda self: profiled.append(gpu.is_profiling()))
    trainer_of(pl, PerformanceLoggingCallback("log.json", BATCH_SIZE, warmup, profile=True)).fit(model, loader(5))
    assert profiled == [False] * warmup + [True] * (5 - warmup)
    assert gpu.calls("cuProfilerStart") == gpu.calls("cuProfilerStop") == 1


def test_profiling_without_cuda_warns_once(pl, recwarn):
    trainer = trainer_of(pl, PerformanceLoggingCallback("log.json", BATCH_SIZE, profile=True))
    trainer.fit(model_of(pl), loader(3))
    assert sum("no CUDA context" in str(warning.message) for warning in recwarn) == 1


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="global_batch_size must be above 0"):
        PerformanceLoggingCallback("log.json", 0)
    with pytest.raises(ValueError, match="warmup_steps must be 0 or more"):
        PerformanceLoggingCallback("log.json", 1, -1)
    with pytest.raises(ValueError, match="samples_per_step must be above 0"):
        ThroughputTracker(samples_per_step=-1)


def test_speed_monitor_logs_on_logging_steps_and_never_across_validation_or_an_epoch(pl, capsys):
    def spike(self, batch, batch_idx):
        time.sleep(0.05 if self.global_step == 0 else 0)

    trainer = trainer_of(pl, SpeedMonitor(verbose=True), max_epochs=2, log_every_n_steps=2, val_check_interval=3)
    trainer.fit(model_of(pl, on_train_batch_start=spike), loader(5), loader(1))
    scalars = scalars_in("board")
    assert steps_of(scalars["time/intra_step (ms)"]) == [2, 4, 6, 8, 10]
    assert steps_of(scalars["time/inter_step (ms)"]) == [1, 7, 9]
    assert steps_of(scalars["time/epoch (s)"]) == [5, 10]
    assert scalars["time/intra_step_max (ms)"][0][1] >= 50
    printed = [float(line.removeprefix("time/intra_step (ms): ")) for line in capsys.readouterr().out.splitlines()]
    assert printed[1::2] == pytest.approx([value for _, value in scalars["time/intra_step (ms)"]])


def two_optimizers(pl):
    def training_step(self, batch):
        for optimizer in self.optimizers():
            self.manual_backward(self.layer(batch).sum())
            optimizer.step()

    optimizers = lambda self: [torch.optim.SGD([part], lr=0.1) for part in self.parameters()]  # noqa: E731
    model = model_of(pl, training_step=training_step, configure_optimizers=optimizers)
    model.automatic_optimization = False
    return model


@pytest.mark.parametrize(("make_model", "accumulation"), [(model_of, 3), (two_optimizers, 1)])
def test_logging_steps_are_the_trainers_own_also_after_resuming(pl, make_model, accumulation):
    expected, calls = [], []

    class Oracle(pl.Callback):
        def on_train_batch_end(self, trainer, *args):
            if trainer._logger_connector.should_update_logs:
                expected.append(trainer.global_step)

    for epochs, checkpoint in ((1, None), (3, "saved")):
        options = {"max_epochs": epochs, "log_every_n_steps": 2, "accumulate_grad_batches": accumulation}
        monitors = SpeedMonitor(inter_step_time=False, epoch_time=False), SpeedMonitor(False, False, False)
        trainer = trainer_of(pl, Oracle(), *monitors, **options)
        trainer.logger.log_metrics = lambda metrics, step: "loss" in metrics or calls.append(step)
        trainer.fit(make_model(pl), loader(7), ckpt_path=checkpoint)
        trainer.save_checkpoint("saved")
    assert calls == expected != []


@pytest.mark.parametrize("accumulation", [1, 4, 7])
def test_throughput_is_samples_over_the_epochs_time_without_its_validation(pl, accumulation):
    before, after = witness(pl), witness(pl)
    trackers = ThroughputTracker(samples_per_step=BATCH_SIZE), ThroughputTracker()
    trainer = trainer_of(pl, before, *trackers, after, max_epochs=2, accumulate_grad_batches=accumulation)
    trainer.fit(model_of(pl, validation_step=lambda self, batch: time.sleep(0.01)), loader(9), loader(1))
    scalars = scalars_in("board")
    for tag, count in (("throughput/samples_per_sec", 9 * BATCH_SIZE), ("throughput/steps_per_sec", 9)):
        assert len(scalars[tag]) == 2
        for epoch, (_, rate) in enumerate(scalars[tag]):
            least = before.times["train_batch_end"][9 * epoch + 8] - after.times["train_epoch_start"][epoch]
            most = after.times["train_batch_end"][9 * epoch + 8] - before.times["train_epoch_start"][epoch]
            assert least <= count / rate <= most


@pytest.mark.parametrize(("accumulation", "interval", "steps"), [(1, 10, [10, 18]), (4, 2, [2, 4, 6]), (7, 100, [4])])
def test_the_dashboard_and_the_report_have_every_step_and_sample(pl, accumulation, interval, steps):
    callback = StepwatchCallback()
    trainer = trainer_of(pl, callback, max_epochs=2, accumulate_grad_batches=accumulation, log_every_n_steps=interval)
    model = model_of(pl)
    trainer.fit(model, loader(9), loader(2))
    trainer.test(model, loader(2), verbose=False)
    scalars, summary = scalars_in("board"), summary_of(callback.directory)
    assert steps_of(scalars["stepwatch/step_ms"]) == steps
    assert amount(scalars, "samples_per_s") == pytest.approx(18 * BATCH_SIZE)
    assert all(amount(scalars, f"{phase}_share") > 0 for phase in ("data", "forward", "backward", "evaluation"))
    assert (summary["status"], summary["steps"], summary["samples"]) == ("finished", steps[-1], 18 * BATCH_SIZE)


def test_a_run_resumed_at_step_10000_keeps_its_numbers_and_rates_only_its_own_work(pl):
    saver = pl.callbacks.ModelCheckpoint(".", "saved", every_n_train_steps=2)  # In the middle of an epoch.
    trainer_of(pl, saver, board="first", max_steps=2, enable_checkpointing=True).fit(model_of(pl), loader(6))
    checkpoint = torch.load("saved.ckpt")
    progress = checkpoint["loops"]["fit_loop"]["epoch_loop.automatic_optimization.optim_progress"]
    progress["optimizer"]["step"]["total"]["completed"] = 10_000
    torch.save(checkpoint, "saved")

    after = witness(pl)
    callbacks = StepwatchCallback("run"), ThroughputTracker(), PerformanceLoggingCallback("log.json", BATCH_SIZE, 1)
    trainer_of(pl, *callbacks, after).fit(model_of(pl), loader(6), ckpt_path="saved")
    scalars, numbers = scalars_in("board"), [10_001, 10_002, 10_003, 10_004]
    assert stepwatch.load("run").steps()["step"] == steps_of(scalars["stepwatch/step_ms"]) == numbers
    assert amount(scalars, "samples_per_s") == pytest.approx(4 * BATCH_SIZE)
    ((_, rate),) = scalars["throughput/steps_per_sec"]
    assert rate < 4 / (after.times["train_batch_start"][-1] - after.times["train_batch_start"][0])


def test_each_fit_is_a_run_of_its_own_unless_they_share_an_id(pl):
    callback = StepwatchCallback("run")
    for batches in (2, 3):
        trainer_of(pl, callback).fit(model_of(pl), loader(batches))
        trainer_of(pl, StepwatchCallback("joined", run_id="a")).fit(model_of(pl), loader(batches))
    assert callback.directory.name == "run_2"
    assert [summary_of(run)["steps"] for run in ("run", "run_2", "joined")] == [2, 3, 5]


def test_a_directory_with_other_files_is_refused_and_left_alone(pl):
    Path("mine").mkdir()
    Path("mine/notes").touch()
    with pytest.raises(stepwatch.Error, match="not empty"):
        trainer_of(pl, StepwatchCallback("mine")).fit(model_of(pl), loader(2))
    assert [path.name for path in Path("mine").iterdir()] == ["notes"]


def test_training_goes_on_if_the_default_directory_cannot_be_made(pl):
    Path("stepwatch-runs").touch()
    trainer = trainer_of(pl, callback := StepwatchCallback())
    trainer.fit(model_of(pl), loader(2))
    assert (trainer.global_step, callback.directory) == (2, None)


def test_the_users_recording_is_joined_and_nobody_takes_anothers_steps(pl):
    with stepwatch.start("run"):
        trainer_of(pl, board="first").fit(model_of(pl), loader(2))
        trainer_of(pl, StepwatchCallback("unused"), StepwatchCallback()).fit(model_of(pl), loader(3))
        assert recent()["steps"] == 5
    assert [value for _, value in scalars_in("board")["stepwatch/steps"]] == [1] * 6
    assert not Path("unused").exists()


def test_a_fit_that_raises_is_a_failed_run(pl):
    model = model_of(pl, on_train_epoch_end=lambda self: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        trainer_of(pl, StepwatchCallback("run")).fit(model, loader(2))
    assert summary_of("run")["status"] == "failed"


def test_a_disabled_callback_records_and_logs_nothing(pl, monkeypatch):
    monkeypatch.setenv("STEPWATCH_DISABLE", "1")
    trainer_of(pl, callback := StepwatchCallback()).fit(model_of(pl), loader(2))
    assert callback.directory is None
    assert set(scalars_in("board")) == {"loss", "epoch"}


def assert_two_ranks_trained(runs):
    for fit, run in enumerate(runs):
        summary, scalars = summary_of(run), scalars_in(f"board/version_{fit}")
        assert (summary["status"], summary["ranks"], summary["steps"], summary["samples"]) == ("finished", 2, 6, 48)
        for rank in summary["per_rank"]:
            assert rank["local_size"] == 2
            assert rank["phases"]["communication"]["seconds"] > 0
        assert steps_of(scalars["stepwatch/step_ms"]) == steps_of(scalars["time/intra_step (ms)"]) == [1, 2, 3, 4, 5, 6]
        assert steps_of(scalars["throughput/steps_per_sec"]) == [6]
    assert len(logged()) == 2 * len(runs)


def on_this_host():
    return with_environment(MASTER_ADDR="127.0.0.1", MASTER_PORT=free_port(), GLOO_SOCKET_IFNAME="lo")


def test_lightnings_own_launcher_gives_one_run_for_each_fit():
    result = execute(sys.executable, JOBS / "lightning_ranks.py", "ddp", 2, env=on_this_host())
    runs = list(Path("stepwatch-runs").iterdir())
    assert len(runs) == result.stderr.count("stepwatch: recording into") == 2
    assert result.stdout.count("DLL ") == 4
    assert_two_ranks_trained(runs)


def test_spawned_ranks_share_the_given_directory():
    execute(sys.executable, JOBS / "lightning_ranks.py", "ddp_spawn", 1, "run", env=on_this_host())
    assert_two_ranks_trained(["run"])


def test_the_launchers_run_is_joined():
    launch(JOBS / "lightning_ranks.py", "ddp_fork", 1, "unused", env=on_this_host())
    assert_two_ranks_trained(["run"])
    assert not Path("unused").exists()
