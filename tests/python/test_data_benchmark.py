"""The stage-by-stage benchmark, on real loaders."""

import itertools
import json
import logging
import math
import re
import signal
import sys
import time

import numpy as np
import pytest
from loader_support import Samples, die, fail, hang, in_worker, leaves_no_process, log, logged, sleep
from support import execute, script

import stepwatch
from stepwatch.data import DataLoaderBenchmark, iter_benchmark


def test_iter_benchmark_times_the_items_after_warm_up_and_takes_no_more():
    items = itertools.count()
    mean, times = iter_benchmark(items, 7, warmup=3)
    assert (len(times), next(items)) == (7, 10)
    assert mean == pytest.approx(np.mean(times))


def test_iter_benchmark_copes_with_few_items_or_none_wanted():
    assert len(iter_benchmark(iter(range(8)), 100)[1]) == 3
    assert len(iter_benchmark(range(2), 100)[1]) == 2
    mean, times = iter_benchmark(itertools.count(), 0)
    assert math.isnan(mean)
    assert times == []
    with pytest.raises(stepwatch.Error, match="empty"):
        iter_benchmark([], 10)
    with pytest.raises(ValueError, match="num_iter"):
        iter_benchmark([1], -1)


def test_iter_benchmarks_time_limit_covers_warm_up_and_a_stuck_fetch():
    assert 1 <= len(iter_benchmark(map(sleep, itertools.count()), 10, warmup=10**6, max_time_seconds=0.2)[1]) <= 21
    handler = signal.getsignal(signal.SIGALRM)
    with pytest.raises(stepwatch.Error, match="has not returned"):
        iter_benchmark(map(hang, itertools.count()), 10, max_time_seconds=0.6)
    assert (signal.getsignal(signal.SIGALRM), signal.getitimer(signal.ITIMER_REAL)) == (handler, (0, 0))


def test_each_stage_logs_its_line_and_returns_its_figures(caplog):
    caplog.set_level(logging.INFO, "stepwatch.data")
    benchmark = DataLoaderBenchmark([{"id": i} for i in range(9)], mapper=str, total_batch_size=4, num_workers=2)
    timings = [
        benchmark.benchmark_dataset(11),
        benchmark.benchmark_mapper(11),
        *benchmark.benchmark_workers(11),
        benchmark.benchmark_IPC(11),
        *benchmark.benchmark_distributed(11),
    ]
    assert [(timing.label, len(timing.times_s)) for timing in timings] == [
        ("Dataset Alone", 11),
        ("Single Process Mapper (sec/sample)", 11),
        ("DataLoader (0 workers, bs=4)", 11),
        ("DataLoader (1 workers, bs=4)", 11),
        ("DataLoader (2 workers, bs=4)", 22),
        ("DataLoader (2 workers, bs=4) w/o comm", 22),
        ("GPU0 DataLoader (1 GPUs x 2 workers, total bs=4)", 22),
    ]
    lines = caplog.messages
    assert re.fullmatch(r"Dataloader startup time: \d+\.\d\d seconds", lines.pop(-2))
    for line, timing in zip(lines, timings, strict=True):
        p1, p5, p95, p99 = np.percentile(timing.times_s, [1, 5, 95, 99], method="nearest")
        figures = f"avg={timing.items_per_s:.1f} it/s, p1={p1:.2g}s, p5={p5:.2g}s, p95={p95:.2g}s, p99={p99:.2g}s."
        assert line == f"{timing.label}: {figures}"


def test_a_finite_sampler_repeats_and_a_refused_sample_is_replaced():
    def mapper(sample):
        log("mapped", sample)
        return None if sample == "bad" else sample

    benchmark = DataLoaderBenchmark(["bad", "good"], mapper=mapper, sampler=[0], total_batch_size=1)
    assert len(benchmark.benchmark_mapper(5, warmup=0).times_s) == 5
    assert logged("mapped").count("good") == 5
    assert logged("mapped").count("bad") >= 5


def test_nothing_is_sent_back_without_communication():
    class Unsendable:
        def __reduce__(self):
            raise AssertionError

    benchmark = DataLoaderBenchmark([1], mapper=lambda _: Unsendable(), total_batch_size=2, num_workers=1)
    assert len(benchmark.benchmark_IPC(3).times_s) == 3


@pytest.mark.parametrize("stage", ["dataset", "mapper"])
def test_run_all_prints_one_table_and_names_the_slow_stage(stage, capsys):
    def work(name, index):
        if name == stage:
            log("read", int(index))
            time.sleep(0.05)
        return int(index)

    dataset = Samples(1000, lambda index: work("dataset", index))
    benchmark = DataLoaderBenchmark(dataset, mapper=lambda i: work("mapper", i), total_batch_size=1, num_workers=1)
    report = benchmark.run_all(4, warmup=1)
    assert report.limiting_stage == stage
    assert capsys.readouterr().out == f"{report}\n"
    assert all(timing.label in str(report) for timing in report.timings)
    assert len(logged("read")) == len(set(logged("read")))


@pytest.mark.parametrize(
    ("mapper", "limit", "message"),
    [
        (fail, 60, "a worker raised KeyError: 'no such photo'"),
        (in_worker(die), 60, "killed by signal|exited unexpectedly"),
        (hang, 2, r"has not returned after .* s, at .*loader_support.py:\d+ in hang"),
        (lambda _: None, 60, "the mapper returned None"),
    ],
)
def test_a_broken_pipeline_gets_a_clear_error_and_leaves_no_process(mapper, limit, message):
    benchmark = DataLoaderBenchmark([1], mapper=mapper, total_batch_size=1, num_workers=2, max_time_seconds=limit)
    with leaves_no_process(), pytest.raises(stepwatch.Error, match=message):
        benchmark.benchmark_IPC(5)


def test_a_stuck_worker_that_answers_late_is_still_located():
    def hang_and_answer_late(index):
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGURG])
        while signal.SIGURG not in signal.sigpending():
            time.sleep(0.01)
        time.sleep(0.2)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGURG])
        hang(index)

    benchmark = DataLoaderBenchmark(
        [1], mapper=hang_and_answer_late, total_batch_size=1, num_workers=1, max_time_seconds=2
    )
    with pytest.raises(stepwatch.Error, match=r"has not returned after .* s, at .*signal.py:\d+ in pthread_sigmask"):
        benchmark.benchmark_IPC(5)


def test_an_empty_dataset_or_sampler_is_refused():
    with pytest.raises(ValueError, match="dataset is empty"):
        DataLoaderBenchmark([], mapper=str, total_batch_size=1)
    with pytest.raises(stepwatch.Error, match="sampler is empty"):
        DataLoaderBenchmark([1], mapper=str, sampler=[], total_batch_size=1).benchmark_dataset(1)


def test_ranks_read_their_own_shards_report_on_rank_0_and_fail_together():
    job = script("""
        import json, logging, os, sys
        import torch.distributed as dist
        from stepwatch.data import DataLoaderBenchmark

        rank = int(os.fork() == 0)
        dist.init_process_group("gloo", init_method=f"file://{os.getcwd()}/store", rank=rank, world_size=2)
        logging.basicConfig(filename=f"log{rank}", level=logging.INFO, format="%(message)s")

        def mapper(sample):
            with open(f"read{rank}", "a") as file:
                print(sample, file=file)
            return sample

        def error_of(mapper, size):
            try:
                DataLoaderBenchmark([1], mapper=mapper, total_batch_size=size).run_all(2)
            except Exception as error:
                return str(error)

        benchmark = DataLoaderBenchmark(list(range(1000)), mapper=mapper, total_batch_size=6, num_workers=1)
        labels = [timing.label for timing in benchmark.benchmark_distributed(5)]
        errors = [error_of(str, 3), error_of(lambda sample: 1 / (1 - rank), 2)]
        with open(f"result{rank}", "w") as file:
            json.dump([labels, *errors], file)
        dist.destroy_process_group()
        if rank == 0:
            os.wait()
        """)
    execute(sys.executable, job)
    labels = [f"GPU{rank} DataLoader (2 GPUs x 1 workers, total bs=6)" for rank in range(2)]
    for rank in range(2):
        returned, indivisible, failure = json.loads(logged(f"result{rank}")[0])
        assert returned == labels
        assert "3 does not divide among 2 ranks" in indivisible
        assert "ZeroDivisionError" in failure
        assert ("rank 1 failed" in failure) == (rank == 0)
        assert len(logged(f"read{rank}")) >= 16 * 3
        assert logged(f"log{rank}")[0].startswith("Dataloader startup time: ")
    assert not set(logged("read0")) & set(logged("read1"))
    assert [line.partition(":")[0] for line in logged("log0")[1:3]] == labels
    assert not any(line.startswith("GPU") for line in logged("log1"))
