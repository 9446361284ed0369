"""An always-on performance recorder for model training.

with stepwatch.start("runs/a"):
    for batch in loader:
        with stepwatch.scope("augment"):
            ...
print(stepwatch.load("runs/a"))
"""

from . import _recording, _torch_compile, _torch_cuda
from ._core import Error, scope, step
from ._core import __version__ as __version__
from ._flops import count_flops, set_flops
from ._recent import recent
from ._recording import Recording, start, stop
from ._run import Run, load
from ._timers import DummyTimer, Timer, TimerBase, Timers
from ._timers_scoped import ScopeTimer, ScopeTimerContext, timer

__all__ = [
    "DummyTimer",
    "Error",
    "Recording",
    "Run",
    "ScopeTimer",
    "ScopeTimerContext",
    "Timer",
    "TimerBase",
    "Timers",
    "count_flops",
    "load",
    "recent",
    "scope",
    "set_flops",
    "start",
    "step",
    "stop",
    "timer",
]

_torch_cuda.install()
_torch_compile.install()
_recording.install()
