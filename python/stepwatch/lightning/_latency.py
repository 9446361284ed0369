"""PerformanceLoggingCallback's figures, for either training or testing."""

from __future__ import annotations

import operator
from array import array

from .. import _arguments
from .._core import callbacks


class LatencyMeter:
    """A latency is the time from one batch's start to the next one's."""

    def __init__(self, global_batch_size: float, warmup_steps: int) -> None:
        self._batch_size = _arguments.positive("global_batch_size", global_batch_size)
        self._warmup_steps = operator.index(warmup_steps)
        if self._warmup_steps < 0:
            raise ValueError(f"warmup_steps must be 0 or more, not {self._warmup_steps}")
        self._batches = 0
        self._begin_ns: int | None = None  # Of the latest batch, unless that was warm-up or other work has followed.
        self._batch_ns: int | None = None  # From then to the batch's own end.
        self._latencies_ms = array("d")
        # Nobody says when a checkpoint is over, so an interrupted latency is unknown. The batches' own times stand in
        # for a job that has no other kind.
        self._batch_times_ms = array("d")

    def __reduce__(self) -> tuple[type, tuple[float, int]]:
        return type(self), (self._batch_size, self._warmup_steps)  # Its times mean nothing in another process.

    def is_warm(self) -> bool:
        """Whether the next batch is measured."""
        return self._batches >= self._warmup_steps

    def begin_batch(self, now_ns: int) -> None:
        if self._begin_ns is not None:
            self._latencies_ms.append((now_ns - self._begin_ns) / 1e6)
        elif self._batch_ns is not None and not self._latencies_ms:
            self._batch_times_ms.append(self._batch_ns / 1e6)
        self._begin_ns = now_ns if self.is_warm() else None
        self._batch_ns = None
        self._batches += 1

    def end_batch(self, now_ns: int) -> None:
        if self._begin_ns is not None:
            self._batch_ns = now_ns - self._begin_ns

    def interrupt(self) -> None:
        """Other work, such as validation or a checkpoint, comes before the next batch."""
        self._begin_ns = None

    def metrics(self) -> dict[str, float]:
        """Of all the latencies since warm-up."""
        values_ms = self._latencies_ms or self._batch_times_ms
        if not any(values_ms):
            return {}
        ms = callbacks.distribution_of(values_ms)
        metrics = {"throughput": self._batch_size / (ms["mean"] / 1e3), "latency_mean": ms["mean"]}
        metrics |= {f"latency_{level}": ms[f"p{level}"] for level in (90, 95, 99)}
        return {tag: round(value * 1e3, 0) / 1e3 for tag, value in metrics.items()}  # As NumPy rounds.
