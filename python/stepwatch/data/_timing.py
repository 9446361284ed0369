"""Timing any iterator."""

from __future__ import annotations

import contextlib
import math
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from .. import _arguments
from .._core import Error
from ._progress import REDRAW_S, Progress
from ._watchdog import Watchdog


@dataclass(frozen=True)
class Timing:
    """Seconds for each item: a sample, or a loader's batch. Printing it gives the line that was logged."""

    label: str
    mean_s: float
    p1_s: float
    p5_s: float
    p95_s: float
    p99_s: float
    times_s: list[float] = field(repr=False)
    startup_s: float | None = None

    @property
    def items_per_s(self) -> float:
        return 1 / self.mean_s

    def __str__(self) -> str:
        if not self.times_s:
            return f"{self.label}: nothing was timed."
        return (
            f"{self.label}: avg={self.items_per_s if self.mean_s else math.inf:.1f} it/s, "
            f"p1={self.p1_s:.2g}s, p5={self.p5_s:.2g}s, p95={self.p95_s:.2g}s, p99={self.p99_s:.2g}s."
        )


def timing_of(label: str, times_s: list[float], startup_s: float | None = None) -> Timing:
    """Percentiles are NumPy's "nearest". All figures are NaN without times."""
    ordered = sorted(times_s) or [math.nan]
    p1, p5, p95, p99 = (ordered[round((len(ordered) - 1) * (percent / 100))] for percent in (1, 5, 95, 99))
    return Timing(label, math.fsum(ordered) / len(ordered), p1, p5, p95, p99, times_s, startup_s)


def time_items(
    items: Iterator[object], num_iter: int, warmup: int, deadline: float, on_item: Callable[[], None]
) -> list[float]:
    """The times after warm-up or, if that never ended, its own. The first item is fetched however late it is."""
    times_s: list[float] = []
    for _ in range(warmup + num_iter if num_iter else 0):
        if (begun := time.monotonic()) >= deadline and times_s:
            break
        try:
            next(items)
        except StopIteration:
            if not times_s:
                raise Error("there is nothing to time: the iterator is empty") from None
            break
        times_s.append(time.monotonic() - begun)
        on_item()
    return times_s[warmup:] or times_s


def iter_benchmark(
    iterator: Iterable[object], num_iter: int, warmup: int = 5, max_time_seconds: float = 60
) -> tuple[float, list[float]]:
    """The mean seconds for an item, and each one's, of up to `num_iter` that follow `warmup` untimed ones.

    If the items or the time run out during warm-up, the warm-up's own times are returned.
    """
    num_iter, warmup = _arguments.count("num_iter", num_iter), _arguments.count("warmup", warmup)
    limit_s = _arguments.seconds("max_time_seconds", max_time_seconds, allow_inf=True)
    watchdog, deadline = Watchdog(limit_s), time.monotonic() + limit_s

    def on_item() -> None:
        watchdog.heartbeat()
        progress.show("iter_benchmark", watchdog.heartbeats / (num_iter + warmup))

    with Progress() as progress, _interrupted_if_stuck(watchdog):
        times = time_items(iter(iterator), num_iter, warmup, deadline, on_item)
    return timing_of("", times).mean_s, times


@contextlib.contextmanager
def _interrupted_if_stuck(watchdog: Watchdog) -> Iterator[None]:
    """The caller's iterator can't move to another process, so an alarm has to do, where one is free."""
    previous = signal.getsignal(signal.SIGALRM)
    is_free = previous is not None and not signal.getitimer(signal.ITIMER_REAL)[0]
    if threading.current_thread() is not threading.main_thread() or not is_free:
        yield
        return

    def check(*_: object) -> None:
        if watchdog.is_stuck:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise watchdog.stuck_error("iter_benchmark")

    signal.signal(signal.SIGALRM, check)
    max_alarm_s = 1e8
    signal.setitimer(signal.ITIMER_REAL, min(max(watchdog.deadline - time.monotonic(), 1e-3), max_alarm_s), REDRAW_S)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
