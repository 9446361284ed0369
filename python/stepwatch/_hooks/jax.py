"""JAX: its compiling, as `jax.monitoring` announces it. The rest of a step is one program, which it runs unseen."""

from __future__ import annotations

import threading
from types import ModuleType

from .. import _core, _properties

_COMPILING = "/jax/core/compile/"  # Tracing, lowering and the back end's work.


class _Compilation(threading.local):
    """Tracing a function traces those that it calls."""

    def __init__(self) -> None:
        self._depth = 0
        self._began = False

    def on_start(self, event: str, value: float, **details: object) -> None:
        if event.startswith(_COMPILING):
            self._depth += 1
            if self._depth == 1:
                _properties.remember("setup.compiler", "jax")
                self._began = _core.begin(_core.COMPILE)

    def on_end(self, event: str, duration: float, **details: object) -> None:
        if event.startswith(_COMPILING) and self._depth > 0:
            self._depth -= 1
            if self._depth == 0 and self._began:
                _core.end(_core.COMPILE)


def install(jax: ModuleType) -> None:
    compilation = _Compilation()
    jax.monitoring.register_event_duration_secs_listener(compilation.on_end)
    jax.monitoring.register_scalar_listener(compilation.on_start)
