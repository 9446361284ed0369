"""Named timers with figures across ranks, under the names and arguments of Megatron's."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NoReturn, Protocol

from . import _torch_compile, _torch_cuda, _torch_distributed
from ._core import timers as _native
from ._torch_compile import is_traced


class _ScalarWriter(Protocol):
    def add_scalar(self, tag: str, value: float, step: int, /) -> object: ...


def log_info(message: str) -> None:
    import logging  # It is slow to import, and most recorded processes never get here.

    logging.getLogger("stepwatch.timers").info(message)


class TimerBase(ABC):
    """What every timer can do."""

    __slots__ = ()

    def __init__(self, name: str) -> None:
        self.name = name  # type: ignore[misc]  # Each subclass has room for it.

    @abstractmethod
    def start(self, barrier: bool = False, nvtx_push: bool = False, sync: bool = False) -> None:
        """Start, after waiting for the ranks if `barrier` and for the GPU if `sync`."""

    @abstractmethod
    def stop(self, barrier: bool = False, sync: bool = False) -> None:
        """Stop, after waiting for the ranks if `barrier` and for the GPU if `sync`."""

    @abstractmethod
    def reset(self) -> None:
        """Clear the elapsed time, and stop."""

    @abstractmethod
    def elapsed(self, reset: bool = True, barrier: bool = False) -> float:
        """The seconds since the last reset. A running timer keeps running."""

    if TYPE_CHECKING:  # Ours all have these, but a subclass need not.

        def active_time(self) -> float: ...
        def set_elapsed(self, value: float) -> None: ...
        def set_barrier_group(self, barrier_group: object) -> None: ...


class DummyTimer(TimerBase):
    """Stands in for the timers above a group's level."""

    def __init__(self) -> None:
        super().__init__("dummy timer")

    def start(self, barrier: bool = False, nvtx_push: bool = False, sync: bool = False) -> None:
        pass

    def stop(self, barrier: bool = False, sync: bool = False) -> None:
        pass

    def reset(self) -> None:
        pass

    def elapsed(self, reset: bool = True, barrier: bool = False) -> NoReturn:
        _native.refuse_dummy_reading()

    def active_time(self) -> NoReturn:
        _native.refuse_dummy_reading()

    def set_elapsed(self, value: float) -> None:
        pass

    def set_barrier_group(self, barrier_group: object) -> None:
        pass


class Timer(_native.TimerShortcuts, TimerBase):
    """Adds up the time between starts and stops. One that is named like a phase counts as that phase."""

    __slots__ = ("__weakref__", "_barrier_group", "_level", "_stopwatch", "name")

    def __init__(self, name: str) -> None:
        self._set_up(name, _native.Stopwatch(name), _native.MAX_LEVEL)

    def _set_up(self, name: str, stopwatch: _native.Stopwatch, level: int) -> None:
        self.name = name
        self._stopwatch = stopwatch
        self._level = level
        self._barrier_group: object = None
        _native.connect_timer(self, stopwatch, level)

    def _wait(self, barrier: bool, sync: bool = False) -> None:
        if barrier and (ranks := _torch_distributed.ranks()) is not None:
            ranks.barrier(self._barrier_group)
        if sync:
            _torch_cuda.synchronize()

    def start(self, barrier: bool = False, nvtx_push: bool = False, sync: bool = False) -> None:
        self._wait(barrier, sync)  # Even on a second start: the other ranks may be waiting.
        self._stopwatch.start(bool(nvtx_push))

    def stop(self, barrier: bool = False, sync: bool = False) -> None:
        self._wait(barrier, sync)
        self._stopwatch.stop()

    # `install_shortcuts` replaces the two above with native methods, which pass on to these.
    _start, _stop = start, stop

    def reset(self) -> None:
        self._stopwatch.reset()

    def elapsed(self, reset: bool = True, barrier: bool = False) -> float:
        self._wait(barrier)
        return self._stopwatch.elapsed(bool(reset))

    def active_time(self) -> float:
        """The total in seconds, which no reset clears."""
        return self._stopwatch.active_time()

    def set_elapsed(self, value: float) -> None:
        """Replace the elapsed time with seconds that were measured elsewhere."""
        self._stopwatch.set_elapsed(value)

    def set_barrier_group(self, barrier_group: object) -> None:
        """Have `barrier=True` wait for this process group, not for all ranks."""
        self._barrier_group = barrier_group

    def _totals(self) -> tuple[float, float]:
        return self._stopwatch.elapsed(False), self._stopwatch.active_time()

    def _restore(self, elapsed: float, active: float) -> None:
        self._stopwatch.set_elapsed(elapsed)
        self._stopwatch.set_active_time(active)

    def __getstate__(self) -> tuple[Any, ...]:
        return self.name, self._totals(), getattr(self, "__dict__", {})

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        name, totals, attributes = state
        Timer.__init__(self, name)
        self._restore(*totals)
        for attribute, value in attributes.items():
            setattr(self, attribute, value)


class _TracedTimer:
    """What a group gives torch.compile. In a graph it does nothing; outside one it is the timer."""

    def __init__(self, timers: Timers, name: str, log_level: int | None) -> None:
        self._timers = timers
        self.name = name
        self._log_level = log_level

    def start(self, *args: bool, **kwargs: bool) -> None:
        if not is_traced():
            self._timers._find(self.name, self._log_level).start(*args, **kwargs)

    def stop(self, *args: bool, **kwargs: bool) -> None:
        if not is_traced():
            self._timers._find(self.name, self._log_level).stop(*args, **kwargs)

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("_"):
            raise AttributeError(attribute)
        return lambda *args, **kwargs: getattr(self._timers._find(self.name, self._log_level), attribute)(
            *args, **kwargs
        )


class Timers(_native.GroupShortcuts):
    """A group of timers. Every rank must call `get_all_timers_string`, `log` and `write`, which gather.

    Timers above `log_level` (at most 2) do nothing. `log_option` is `max`, `minmax` or `all`. With `strict`, a
    second start or a stray stop raises, where it would otherwise warn once.
    """

    def __init__(self, log_level: int, log_option: str, *, strict: bool = False) -> None:
        self._log_level = log_level
        self._log_option = log_option
        self._strict = bool(strict)
        self._group = _native.Group(log_level, log_option, self._strict)
        self._timers: dict[str, Timer] = {}
        self._dummy_timer = DummyTimer()
        _native.connect_group(self, self._group, self._timers, self._dummy_timer)

    def __call__(self, name: str, log_level: int | None = None) -> TimerBase:
        """The timer of that name. A new one has level 2 unless it is given another."""
        if is_traced():
            return _TracedTimer(self, name, log_level)  # type: ignore[return-value]
        return self._find(name, log_level)

    def _find(self, name: str, log_level: int | None) -> TimerBase:
        stopwatch = self._group.find(name, log_level)
        if stopwatch is None:
            return self._dummy_timer
        if name in self._timers:
            return self._timers[name]
        timer = Timer.__new__(Timer)
        timer._set_up(name, stopwatch, _native.MAX_LEVEL if log_level is None else log_level)
        return self._timers.setdefault(name, timer)  # Another thread may have been quicker.

    def get_all_timers_string(
        self, names: Iterable[str] | None = None, normalizer: float = 1.0, reset: bool = True, barrier: bool = False
    ) -> str | None:
        """A table of milliseconds divided by `normalizer`, or None if none of the timers ran."""
        options = _native.gather_options(names, normalizer, bool(reset), bool(barrier))
        return self._group.table(options, _torch_distributed.ranks())

    def log(
        self,
        names: Iterable[str] | None,
        rank: int | None = None,
        normalizer: float = 1.0,
        reset: bool = True,
        barrier: bool = False,
    ) -> None:
        """Log that table at INFO on one rank, by default the last."""
        options = _native.gather_options(names, normalizer, bool(reset), bool(barrier))
        if (table := self._group.table_for(rank, options, _torch_distributed.ranks())) is not None:
            log_info(table)

    def write(
        self,
        names: Iterable[str] | None,
        writer: _ScalarWriter | None,
        iteration: int,
        normalizer: float = 1.0,
        reset: bool = True,
        barrier: bool = False,
    ) -> None:
        """Give `writer` each timer's seconds on its slowest rank, divided by `normalizer`, as `<name>-time`."""
        options = _native.gather_options(names, normalizer, bool(reset), bool(barrier))
        maxima = self._group.maxima(options, _torch_distributed.ranks())
        if writer is None:
            return
        for name, seconds in maxima.items():
            if hasattr(writer, "add_scalar"):
                writer.add_scalar(f"{name}-time", seconds, iteration)
            else:  # Megatron also takes the module wandb.
                writer.log({f"{name}-time": seconds}, iteration)  # type: ignore[attr-defined]

    # Model configurations hold their timers, and get copied and pickled.
    def __getstate__(self) -> tuple[Any, ...]:
        attributes = {
            key: value for key, value in vars(self).items() if key not in ("_group", "_timers", "_dummy_timer")
        }
        return attributes, [(name, timer._level, timer._totals()) for name, timer in self._timers.items()]

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        attributes, timers = state
        vars(self).update(attributes)
        Timers.__init__(self, self._log_level, self._log_option, strict=self._strict)
        for name, level, totals in timers:
            self._find(name, level)
            self._timers[name]._restore(*totals)


def _do_nothing(self: Timer, barrier: bool = False, nvtx_push: bool = False, sync: bool = False) -> None:
    pass


_native.install_shortcuts(Timer, Timers)
_torch_compile.when_traced(Timer.start, _do_nothing)
_torch_compile.when_traced(Timer.stop, _do_nothing)
_torch_compile.never_compile(globals())
