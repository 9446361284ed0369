"""The arithmetic of the drop-in callbacks, on a clock that the test sets. test_lightning.py has the real Trainers."""

import pickle
import re
import time
from datetime import datetime, timedelta, timezone
from types import SimpleNamespace

import pytest

from stepwatch._throughput import ThroughputMeter
from stepwatch.lightning import SpeedMonitor, _dllogger
from stepwatch.lightning._latency import LatencyMeter

MS = 1_000_000


@pytest.fixture
def at(monkeypatch):
    """Calls a function at a time in milliseconds."""

    def call(ms, function, *args):
        with monkeypatch.context() as patch:
            patch.setattr(time, "monotonic_ns", lambda: ms * MS)
            return function(*args)

    return call


def test_latency_is_from_start_to_start_after_warmup():
    meter = LatencyMeter(32, 2)
    for start_ms in (0, 900):
        assert not meter.is_warm()
        meter.begin_batch(start_ms * MS)
    assert meter.is_warm()
    for start_ms in (2000, 2010, 2030, 2060):
        meter.begin_batch(start_ms * MS)
    expected = {"throughput": 1600, "latency_mean": 20, "latency_90": 28, "latency_95": 29, "latency_99": 29.8}
    assert list(meter.metrics().items()) == list(expected.items())


def test_latency_has_no_figures_under_two_batches():
    meter = LatencyMeter(32, 0)
    assert meter.is_warm()
    assert meter.metrics() == {}
    meter.begin_batch(0)
    meter.end_batch(5 * MS)
    assert meter.metrics() == {}


def test_a_batchs_own_time_stands_in_only_until_there_is_an_uninterrupted_latency():
    meter = LatencyMeter(1, 0)
    meter.begin_batch(0)
    meter.end_batch(8 * MS)
    meter.interrupt()
    meter.begin_batch(1000 * MS)
    assert meter.metrics()["latency_mean"] == 8
    meter.end_batch(1008 * MS)
    meter.begin_batch(1010 * MS)
    meter.interrupt()
    meter.begin_batch(5000 * MS)
    assert meter.metrics()["latency_mean"] == 10


def test_the_lines_are_dlloggers():
    now, metrics = datetime(2026, 1, 2, 3, 4, 5, 209_435, timezone.utc), {"a": 1.23, "b": 2.0}
    assert _dllogger.file_line(metrics, now, now - timedelta(microseconds=94)) == (
        'DLLL {"timestamp": "1767323045.209435", "datetime": "2026-01-02 03:04:05.209435+00:00", '
        '"elapsedtime": "9.4e-05", "type": "LOG", "step": [], "data": {"a": 1.23, "b": 2.0}}'
    )
    pattern = r"DLL 2026-01-0. ..:..:05\.209435 - \(\) a : 1\.23  b : 2\.0 "
    assert re.fullmatch(pattern, _dllogger.stdout_line(metrics, now))


class Trainer:
    """Also its own module and logger. Each event returns what was logged for it."""

    lightning_module = SimpleNamespace(automatic_optimization=True)
    is_global_zero, should_stop, global_step = True, False, 0

    def __init__(self, monitor, at):
        self.monitor, self.at = monitor, at
        self.loggers, self.logged, self.printed = [self], [], []

    def log_metrics(self, metrics, step):
        self.logged += metrics.items()

    def print(self, line):
        self.printed.append(line)

    def event(self, ms, hook, *args):
        self.logged = []
        self.at(ms, getattr(self.monitor, f"on_train_{hook}"), self, self, *args)
        return self.logged

    def begin_batch(self, ms, is_logged):
        self.log_every_n_steps = int(is_logged)
        return self.event(ms, "batch_start", None, 0)

    def end_batch(self, ms):
        return self.event(ms, "batch_end", None, None, 0)


def test_speed_monitor_keeps_a_spike_between_logging_steps_until_the_next(at):
    trainer = Trainer(SpeedMonitor(verbose=True), at)
    trainer.event(0, "epoch_start")
    assert trainer.begin_batch(1, is_logged=False) == []
    assert trainer.end_batch(501) == []
    assert trainer.printed == ["time/intra_step (ms): 500.0"]
    assert trainer.begin_batch(503, is_logged=True) == [("time/inter_step (ms)", 2)]
    assert trainer.end_batch(513) == [("time/intra_step (ms)", 10), ("time/intra_step_max (ms)", 500)]
    trainer.begin_batch(520, is_logged=True)
    assert dict(trainer.end_batch(527))["time/intra_step_max (ms)"] == 7
    assert trainer.event(1500, "epoch_end") == [("time/epoch (s)", 1.5)]


def test_speed_monitor_logs_only_what_is_wanted(at):
    trainer = Trainer(SpeedMonitor(False, False, False, verbose=True), at)
    trainer.event(0, "epoch_start")
    for start_ms in (1, 5):
        assert trainer.begin_batch(start_ms, is_logged=True) == []
        assert trainer.end_batch(start_ms + 1) == []
    assert trainer.printed == []
    assert trainer.event(9, "epoch_end") == []


def test_throughput_rates_each_epoch_by_itself(at):
    meter = ThroughputMeter(16)
    at(0, meter.begin_epoch)
    for end_ms in (1000, 2000, 4000):
        at(end_ms, meter.end_step)
    assert meter.end_epoch() == {"throughput/samples_per_sec": 12}
    at(60_000, meter.begin_epoch)
    assert meter.end_epoch() == {}
    at(70_000, meter.begin_epoch)
    at(72_000, meter.end_step)
    assert meter.end_epoch() == {"throughput/samples_per_sec": 8}


def test_a_copy_has_the_settings_and_no_measurements(at):
    latency, throughput, trainer = LatencyMeter(32, 1), ThroughputMeter(16), Trainer(SpeedMonitor(), at)
    for start_ms in (0, 1, 2):
        latency.begin_batch(start_ms * MS)
    at(0, throughput.begin_epoch)
    at(1, throughput.end_step)
    trainer.event(0, "epoch_start")

    latency, throughput, trainer.monitor = pickle.loads(pickle.dumps((latency, throughput, trainer.monitor)))
    assert not latency.is_warm()
    assert latency.metrics() == throughput.end_epoch() == {}
    assert trainer.event(9, "epoch_end") == []
