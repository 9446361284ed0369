"""Times an unmodified job, by wrapping a few functions of its libraries as it imports them.

Wrappers stay for the life of the process, because taking one away would make torch.compile recompile.
While hooks are disabled they only pass the call on.
"""

from __future__ import annotations

import gc
import importlib
from types import ModuleType

from .. import _containment, _core, _torch_compile
from .._import_callbacks import when_imported

# The file here that hooks each phase, once torch is there.
_PHASE_FILES = {
    "data": "data",
    "forward": "forward",
    "backward": "backward",
    "communication": "communication",
    "optimizer": "optimizer",
    "checkpoint": "checkpoint",
    "compile": "compiler",
}
_is_installed = False


def _hook_torch(torch: ModuleType) -> None:
    for phase, file in _PHASE_FILES.items():
        with _containment.contained_hook("torch", phase):
            hooks = importlib.import_module(f"{__name__}.{file}")
            _torch_compile.never_compile(vars(hooks))
            hooks.install()


def _look_for_models(torch: ModuleType) -> None:
    with _containment.contained_hook("torch", "forward"):
        importlib.import_module(f"{__name__}.forward").search.start()


def are_enabled() -> bool:
    return _core.on_gc in gc.callbacks


def enable(enabled: bool) -> None:
    global _is_installed
    _core.enable_hooks(enabled)
    if enabled != are_enabled():
        (gc.callbacks.append if enabled else gc.callbacks.remove)(_core.on_gc)
    if not enabled:
        return
    if not _is_installed:
        _is_installed = True
        when_imported("torch", _hook_torch)
    when_imported("torch", _look_for_models)
