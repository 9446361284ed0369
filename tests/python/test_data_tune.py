"""The tuner on real loaders. Its choices are for tests/cpp/loader_tuning_test.cpp and benchmarks/tuning.py."""

import json
import multiprocessing
import os
import random
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
from loader_support import Samples, die, fail, hang, in_worker, leaves_no_process, log, logged, processes_here, sleep
from support import assert_refused, execute, launch, report, script, wait_until
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

import stepwatch
from stepwatch.data import _progress, _tune, _watchdog, tune
from stepwatch.data.__main__ import main

pytestmark = pytest.mark.filterwarnings("ignore:Time ran out", "ignore:Two trials", "ignore:This DataLoader")

CORES = len(os.sched_getaffinity(0))  # As `local_ranks`, it leaves the loader one core on any host.


def test_sleeping_storage_gets_more_workers_than_cores_and_trials_read_fresh_samples():
    def read(index):
        log("read", index)
        time.sleep(0.06)

    dataset = Samples(100_000, read)
    with leaves_no_process():
        result = tune(DataLoader(dataset, batch_size=2), step_time=0.045, max_time_seconds=30, local_ranks=CORES)
    assert result.bottleneck == "io"
    assert 3 <= result.kwargs["num_workers"] <= 8
    assert len(DataLoader(dataset, batch_size=2, **result.kwargs)) == 50_000
    assert result.trials[0].kwargs["num_workers"] == 0
    assert result.trials[0].samples_per_s == 2 * result.trials[0].batches_per_s < 2 / 0.165
    assert len(logged("read")) == len(set(logged("read")))
    assert f"Set num_workers={result.kwargs['num_workers']}," in str(result)


def test_trials_use_the_loaders_parts_and_leave_it_and_the_random_state_alone():
    class Sampler:
        epochs = 0

        def __iter__(self):
            self.epochs += 1
            return iter(random.sample(range(0, 32, 2), 16))

        def __len__(self):
            return 16

    def read(index):
        log("read", index % 2)
        log("drawn", random.random() + np.random.rand() + (torch.ones(300, 300) @ torch.rand(300, 300)).sum().item())
        if not get_worker_info():
            file.read(1)

    def collate(samples):
        log("collated", len(samples))
        return torch.cat(samples)

    def state():
        generators = torch.get_rng_state(), loader.generator.get_state(), np.random.get_state()[1]
        position = os.lseek(file.fileno(), 0, os.SEEK_CUR)
        return random.getstate(), [list(each) for each in generators], loader.sampler.epochs, {**vars(loader)}, position

    loader = DataLoader(
        Samples(32, read),
        batch_size=4,
        sampler=Sampler(),
        collate_fn=collate,
        worker_init_fn=lambda worker: log("initialised", worker),
        generator=torch.Generator(),
        num_workers=1,
        persistent_workers=True,
    )
    torch.ones(1000, 1000).exp().sum()  # OpenMP's threads now exist, and won't in a fork.
    with open(__file__, "rb", buffering=0) as file:
        epoch = iter(loader)
        first = next(epoch)
        before = state()
        result = tune(loader, max_time_seconds=20, local_ranks=CORES)
        assert state() == before
    assert sorted(torch.cat([first, *epoch]).tolist()) == list(range(0, 32, 2))
    assert all(trial.whole_epochs for trial in result.trials)
    assert set(logged("read")) == {"0"}
    assert set(logged("collated")) == {"4"}
    assert len(logged("initialised")) > 1


def test_slow_start_up_is_named_and_workers_are_kept():
    loader = DataLoader(Samples(2, lambda _: time.sleep(0.1)), num_workers=2, worker_init_fn=lambda _: time.sleep(0.6))
    result = tune(loader, max_time_seconds=30)
    assert result.bottleneck == "startup"
    assert result.kwargs["persistent_workers"] or result.kwargs["num_workers"] == 0


def test_a_dataset_that_needs_its_worker_init_fn_is_tuned_with_workers_only():
    connections = []
    dataset = Samples(10_000, lambda _: connections[0])
    loader = DataLoader(dataset, num_workers=1, worker_init_fn=connections.append)
    result = tune(loader, step_time=0.05, max_time_seconds=20, local_ranks=CORES)
    assert result.kwargs["num_workers"] >= 1
    assert "works only with workers" in result.summary()["notes"][-1]


class Stream(IterableDataset):
    def __init__(self, length, *, sharded=False, shuffled=False, constant=False):
        self.length, self.sharded, self.shuffled, self.constant = length, sharded, shuffled, constant

    def __iter__(self):
        worker = get_worker_info()
        start, stride = (worker.id, worker.num_workers) if worker and self.sharded else (0, 1)
        for index in range(start, self.length, stride):
            noise = random.random() + torch.rand(1) if self.shuffled else 0
            yield {"x": torch.tensor([0 if self.constant else index]) + noise, "name": "a"}


@pytest.mark.parametrize(
    ("stream", "expected"),
    [
        (Stream(10**12), "DUPLICATED"),
        (Stream(10**12, shuffled=True), "RESHUFFLED"),
        (Stream(7, shuffled=True), "DUPLICATED"),
        (Stream(10**12, sharded=True, shuffled=True), "SHARDED"),
        (Stream(10**12, sharded=True, constant=True), "SHARDED"),
        (Stream(7, sharded=True), "SHARDED"),
    ],
)
def test_sharding_is_told_from_shuffling(stream, expected):
    bench = _tune._TrialBackend(DataLoader(stream, batch_size=2), _watchdog.Watchdog(60), _progress.Progress())
    assert bench.sharding().name == expected


def test_an_unsharded_stream_is_warned_of_and_gets_one_worker_at_most():
    with pytest.warns(UserWarning, match="would duplicate every sample"):
        result = tune(DataLoader(Stream(20), batch_size=None, num_workers=2), max_time_seconds=20)
    assert max(trial.kwargs["num_workers"] for trial in result.trials) <= 1
    assert result.kwargs["num_workers"] <= 1


def test_batches_that_would_exhaust_shared_memory_are_warned_of():
    loader = DataLoader(Samples(1000, sleep), collate_fn=lambda _: {"image": torch.empty(10**7)}, num_workers=2)
    with pytest.warns(UserWarning, match="Shared memory would run out.*for 1000000 ranks"):
        assert tune(loader, max_time_seconds=20, local_ranks=10**6).kwargs["num_workers"] == 0


@pytest.mark.parametrize(
    ("dataset", "workers", "limit", "message"),
    [
        (Samples(99, fail), 0, 60, "num_workers=0: the loader raised KeyError: 'no such photo'"),
        (Samples(99, fail), 2, 60, "a worker raised KeyError: 'no such photo'$"),
        (Samples(99, die), 0, 60, "was killed by SIGKILL"),
        (Samples(99, in_worker(die)), 2, 60, "num_workers=1.*(killed by signal|exited unexpectedly)"),
        (Samples(99, hang), 0, 2, "num_workers=0: a fetch has not returned after"),
        (Samples(99, in_worker(hang)), 2, 5, "num_workers=1.*a fetch has not returned after"),
        (Samples(0), 2, 60, "empty"),
        (Stream(0), 0, 60, "empty"),
    ],
)
def test_a_broken_loader_gets_a_clear_error_and_leaves_no_process(dataset, workers, limit, message):
    with leaves_no_process(), pytest.raises(stepwatch.Error, match=message):
        tune(DataLoader(dataset, num_workers=workers), max_time_seconds=limit)


def test_bad_arguments_are_named():
    with pytest.raises(TypeError, match="not list"):
        tune([1])
    for name, value in [("step_time", -1), ("max_time_seconds", 0), ("step_time", float("nan")), ("local_ranks", 0)]:
        with pytest.raises(ValueError, match=name):
            tune(DataLoader([1]), **{name: value})


def test_trials_are_no_steps_or_ranks_of_a_recorded_job():
    job = script("""
        import torch, stepwatch.data
        loader = torch.utils.data.DataLoader(torch.ones(12, 2), batch_size=4)
        model = torch.nn.Linear(2, 1)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for epoch in range(2):
            stepwatch.data.DataLoaderBenchmark([1], mapper=str, total_batch_size=1).benchmark_workers(2)
            if epoch:
                stepwatch.data.tune(loader, step_time=0.05, max_time_seconds=20)
            for batch in loader:
                model(batch).sum().backward()
                optimizer.step()
        """)
    launch(job)
    summary = report()
    assert (summary["ranks"], summary["restarts"], summary["steps"], summary["samples"]) == (1, 0, 6, 24)


TRAINING_SCRIPT = """
    import multiprocessing, os, time, torch

    class Numbers(torch.utils.data.Dataset):
        def __len__(self):
            return 100_000

        def __getitem__(self, index):
            if torch.utils.data.get_worker_info():
                open(type(multiprocessing.current_process()).__name__, "w").close()
                time.sleep(float(os.environ.get("WORKERS_SLEEP", 0)))
            return index

    def make_loader():
        print("chatter")
        return torch.utils.data.DataLoader(Numbers(), num_workers=1, multiprocessing_context="spawn")

    forking = torch.utils.data.DataLoader(Numbers(), num_workers=1)
    """
COMMAND = (sys.executable, "-m", "stepwatch.data")


def test_the_command_prints_only_json_and_keeps_the_start_method():
    script(TRAINING_SCRIPT, "train.py")
    with leaves_no_process():
        result = execute(*COMMAND, "train.py:make_loader", "--format", "json", "--step-time", "0.1")
    summary = json.loads(result.stdout)
    assert summary["given"]["num_workers"] == 1
    assert 0 < summary["batches_per_s"] < 20  # Without the step, it would be thousands.
    assert result.stderr == "chatter\n"
    assert os.path.exists("SpawnProcess")


def test_the_command_refuses_a_name_that_is_not_there(monkeypatch, capfd):
    monkeypatch.setattr(sys, "argv", ["stepwatch.data", script("") + ":make"])
    command = multiprocessing.get_context("fork").Process(target=main)  # A fork has PyTorch imported already.
    command.start()
    command.join()
    assert_refused(subprocess.CompletedProcess(sys.argv, command.exitcode, *capfd.readouterr()), "job.py has no 'make'")


def test_a_terminal_shows_progress_and_a_killed_caller_leaves_no_process():
    script(TRAINING_SCRIPT, "train.py")
    before = processes_here()
    screen, terminal = os.openpty()
    environment = {**os.environ, "WORKERS_SLEEP": "1000"}
    with subprocess.Popen([*COMMAND, "train.py:forking"], stderr=terminal, env=environment) as caller:
        wait_until(lambda: os.path.exists("Process"))
        caller.kill()
    wait_until(lambda: processes_here() <= before)
    assert b"| num_workers=0" in os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
