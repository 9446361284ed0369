"""A time limit, and the signs of life that tell a stuck fetch from a slow one."""

from __future__ import annotations

import mmap
import time

from .._core import Error

_LAST_HEARTBEAT, _MAX_WAIT, _HEARTBEATS = range(3)

# Ending the processes takes time too. It gets this share of the time limit, up to a bound.
_SHUTDOWN_SHARE, _MAX_SHUTDOWN_S = 0.2, 1
# A fetch is stuck, not slow, once it has taken this many times the longest so far...
_STUCK_FACTOR = 5
# ...and this share of the time limit, kept between these bounds.
_STUCK_SHARE, _MIN_STUCK_S, _MAX_STUCK_S = 1 / 3, 0.5, 5


def counts_as_stuck(waited_s: float, max_wait_s: float, limit_s: float) -> bool:
    return waited_s >= max(_STUCK_FACTOR * max_wait_s, min(max(_STUCK_SHARE * limit_s, _MIN_STUCK_S), _MAX_STUCK_S))


class Watchdog:
    """Forked processes share it."""

    def __init__(self, limit_s: float) -> None:
        self.limit_s = limit_s
        self._start = time.monotonic()
        margin = min(_SHUTDOWN_SHARE * limit_s, _MAX_SHUTDOWN_S)
        self.deadline = self._start + limit_s - margin
        self._cutoff = self._start + limit_s - margin / 2
        self._shared = memoryview(mmap.mmap(-1, 3 * 8)).cast("d")
        self.resume()

    def resume(self) -> None:
        """A wait begins, after time that was not the loader's."""
        self._shared[_LAST_HEARTBEAT] = time.monotonic()

    def heartbeat(self) -> None:
        """A fetch has returned."""
        now, shared = time.monotonic(), self._shared
        shared[_MAX_WAIT] = max(shared[_MAX_WAIT], now - shared[_LAST_HEARTBEAT])
        shared[_LAST_HEARTBEAT] = now
        shared[_HEARTBEATS] += 1

    def postpone(self, seconds: float) -> None:
        self.deadline += seconds
        self._cutoff += seconds

    @property
    def heartbeats(self) -> int:
        return int(self._shared[_HEARTBEATS])

    @property
    def share_spent(self) -> float:
        return (time.monotonic() - self._start) / self.limit_s

    @property
    def is_expired(self) -> bool:
        return time.monotonic() >= self._cutoff

    @property
    def is_stuck(self) -> bool:
        return self.is_expired and counts_as_stuck(self._waited_s, self._shared[_MAX_WAIT], self.limit_s)

    @property
    def _waited_s(self) -> float:
        return time.monotonic() - self._shared[_LAST_HEARTBEAT]

    def stuck_error(self, what: str, where: str | None = None) -> Error:
        return Error(
            f"{what}: a fetch has not returned after {self._waited_s:.1f} s{f', at {where}' if where else ''}; "
            "if it is slow rather than stuck, raise max_time_seconds"
        )
