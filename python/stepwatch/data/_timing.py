"""Timing any iterator."""

from __future__ import annotations

import contextlib
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from .. import _arguments
from .._core import Error, loading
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
        return loading.log_line(self.label, loading.figures_of(self.times_s))


def timing_of(label: str, times_s: list[float], startup_s: float | None = None) -> Timing:
    figures = loading.figures_of(times_s)
    return Timing(label, figures.mean_s, figures.p1_s, figures.p5_s, figures.p95_s, figures.p99_s, times_s, startup_s)


def time_items(
    items: Iterator[object], num_iter: int, warmup: int, deadline: float, on_item: Callable[[], None]
) -> list[float]:
    laps = loading.Laps(num_iter, warmup, deadline)
    while laps.begin():
        try:
            next(items)
        except StopIteration:
            if laps.fetched() == 0:
                raise Error("there is nothing to time: the iterator is empty") from None
            break
        laps.end()
        on_item()
    return laps.seconds()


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
    return loading.figures_of(times).mean_s, times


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
