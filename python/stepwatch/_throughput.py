"""What the ThroughputTrackers of Lightning and torchpack share."""

from __future__ import annotations

import time

from . import _arguments


class ThroughputMeter:
    """It counts the steps that it sees, so a trainer's counter may jump, as it does on resuming."""

    def __init__(self, samples_per_step: float | None) -> None:
        self._samples = None if samples_per_step is None else _arguments.positive("samples_per_step", samples_per_step)
        self._begin_ns: int | None = None
        self._end_ns = self._steps = 0

    def __reduce__(self) -> tuple[type, tuple[float | None]]:
        return type(self), (self._samples,)  # Its times mean nothing in another process.

    def begin_epoch(self) -> None:
        self._begin_ns = self._end_ns = time.monotonic_ns()
        self._steps = 0

    def end_step(self) -> None:
        self._end_ns = time.monotonic_ns()
        self._steps += 1

    def end_epoch(self) -> dict[str, float]:
        """The epoch's time runs to the end of its last step, which leaves out whatever is done between epochs."""
        begin_ns, self._begin_ns = self._begin_ns, None
        if begin_ns is None or self._end_ns <= begin_ns:
            return {}
        steps_per_s = self._steps / ((self._end_ns - begin_ns) / 1e9)
        if self._samples is None:
            return {"throughput/steps_per_sec": steps_per_s}
        return {"throughput/samples_per_sec": steps_per_s * self._samples}
