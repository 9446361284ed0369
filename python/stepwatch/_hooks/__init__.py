"""Times an unmodified job, by wrapping a few functions of its libraries as it imports them.

Each framework has a file or folder here, and rows in `_HOOKS`. Its files are imported only once the job has imported
the framework.

Wrappers stay for the life of the process, because taking one away would make torch.compile recompile.
While hooks are disabled they only pass the call on.
"""

from __future__ import annotations

import gc
import importlib
from types import ModuleType

from .. import _containment, _core, _torch_compile
from .._import_callbacks import when_imported


class _Hook:
    """Once the job has imported `module`, calls `function` ("file:name", in this folder) with it.

    If that fails, there is one warning, and the report calls the `phases` unknown. A hook waits for the success of
    the function that it `requires`. It runs once in a process or, with `every_start`, once for each recording.
    """

    def __init__(
        self, module: str, function: str, *phases: str, requires: str | None = None, every_start: bool = False
    ) -> None:
        self.module = module
        self.function = function
        self.phases = phases
        self.requires = requires
        self.every_start = every_start

    def install(self, module: ModuleType) -> None:
        file, name = self.function.split(":")
        with _containment.contained_hook(self.module, *self.phases):
            namespace = vars(importlib.import_module(f"{__name__}.{file}"))
            _torch_compile.never_compile(namespace)
            namespace[name](module)
            for hook in _HOOKS:
                if hook.requires == self.function:
                    when_imported(hook.module, hook.install)


# The other waits for ranks require it. With only some of them timed, a slow rank would hide in the rest.
_COLLECTIVES = "torch.communication:install"

# Hooks whose modules are there already are installed in this order.
_HOOKS = (
    _Hook("torch", "torch.data:install", "data"),
    _Hook("torch", "torch.forward:install", "forward"),
    _Hook("lightning.pytorch.strategies.strategy", "lightning:hook_steps", "forward"),
    _Hook("pytorch_lightning.strategies.strategy", "lightning:hook_steps", "forward"),
    _Hook("torch", "torch.backward:install", "backward"),
    _Hook("torch", _COLLECTIVES, "communication"),
    _Hook("torch.distributed.fsdp._runtime_utils", "torch.fsdp:hook_fsdp1", "communication", requires=_COLLECTIVES),
    _Hook(
        "torch.distributed.fsdp._fully_shard._fsdp_state",
        "torch.fsdp:hook_fsdp2",
        "communication",
        requires=_COLLECTIVES,
    ),
    _Hook(
        "torch.distributed._functional_collectives",
        "torch.communication:hook_functional_collectives",
        "communication",
        requires=_COLLECTIVES,
    ),
    _Hook("torch", "torch.optimizer:install", "optimizer"),
    _Hook("lightning.pytorch.plugins.precision.precision", "lightning:hook_closure", "optimizer"),
    _Hook("pytorch_lightning.plugins.precision.precision", "lightning:hook_closure", "optimizer"),
    _Hook("torch", "torch.checkpoint:install", "checkpoint"),
    _Hook("safetensors.torch", "safetensors:install", "checkpoint"),
    _Hook("torch.distributed.checkpoint", "torch.checkpoint:hook_distributed", "checkpoint"),
    _Hook("torch", "torch.compiler:install", "compile"),
    _Hook("torch._dynamo", "torch.compiler:hook_dynamo", "compile", requires="torch.compiler:install"),
    _Hook("torch", "torch.forward:start_search", "forward", every_start=True),
)
_is_installed = False


def are_enabled() -> bool:
    return _core.on_gc in gc.callbacks


def enable(enabled: bool) -> None:
    global _is_installed
    _core.enable_hooks(enabled)
    if enabled != are_enabled():
        (gc.callbacks.append if enabled else gc.callbacks.remove)(_core.on_gc)
    if not enabled:
        return
    is_first, _is_installed = not _is_installed, True
    for hook in _HOOKS:
        if hook.requires is None and (is_first or hook.every_start):
            when_imported(hook.module, hook.install)


_torch_compile.never_compile(globals())
