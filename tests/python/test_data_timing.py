"""The arithmetic of the loader benchmark, on given times."""

from types import SimpleNamespace

from stepwatch.data import _timing, _watchdog


def test_warmup_counts_against_the_time_limit(monkeypatch):
    fetched = []
    monkeypatch.setattr(_timing, "time", SimpleNamespace(monotonic=lambda: len(fetched)))  # A second for each item.
    items = (fetched.append(item) for item in range(1000))
    assert _timing.time_items(items, 100, 10, 2.5, lambda: None) == [1, 1, 1]


def test_times_are_logged_with_nearest_percentiles():
    timing = _timing.timing_of("Dataset Alone", [0.012, 0.0071, 0.00734, 0.0094])
    assert str(timing) == "Dataset Alone: avg=111.6 it/s, p1=0.0071s, p5=0.0071s, p95=0.012s, p99=0.012s."


def test_a_fetch_is_stuck_only_when_far_slower_than_any_before():
    assert _watchdog.counts_as_stuck(6, 0.1, 60)
    assert not _watchdog.counts_as_stuck(6, 2, 60)
    assert not _watchdog.counts_as_stuck(1, 0.001, 60)
