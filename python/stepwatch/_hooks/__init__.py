"""Times an unmodified job, by hooking a few functions of its libraries as it imports them.

Each framework has a file or folder here, and rows in `_HOOKS`. Its files are imported only once the job has imported
the framework.

Hooks stay for the life of the process. While they are disabled, they only pass the call on.
"""

from __future__ import annotations

import gc
import importlib
from types import ModuleType

from .. import _containment, _core, _properties, _torch_compile
from .._import_callbacks import when_imported


class _Hook:
    """Once the job has imported `module`, calls `function` ("file:name", in this folder) with it.

    If that fails, there is one warning, and the report calls the `phases` unknown. A hook waits for the success of
    the function that it `requires`.
    """

    def __init__(self, module: str, function: str, *phases: str, requires: str | None = None) -> None:
        self.module = module
        self.function = function
        self.phases = phases
        self.requires = requires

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
    _Hook("torch", "torch.tracing:install"),
    _Hook("torch", "torch.anomaly:install"),
    _Hook("torch", "torch.inspection.schedule:install"),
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
    _Hook("torch.distributed.checkpoint", "torch.checkpoint:install", "checkpoint"),
    _Hook("torch._dynamo", "torch.compiler:install", "compile"),
    _Hook("torch.distributed.device_mesh", "torch.layout:hook_meshes", requires=_COLLECTIVES),
    _Hook("torch.distributed.tensor.parallel.style", "torch.layout:hook_tensor_parallel"),
    _Hook("torch.distributed.pipelining.stage", "torch.layout:hook_pipelining"),
    _Hook("torchdata.stateful_dataloader", "torchdata:install"),
    _Hook("deepspeed.runtime.engine", "deepspeed:hook_engine", "optimizer"),
    _Hook("deepspeed.runtime.zero.partitioned_param_coordinator", "deepspeed:hook_zero3", requires=_COLLECTIVES),
    _Hook("deepspeed.runtime.pipe.engine", "deepspeed:hook_pipeline"),
    _Hook("megatron.core.pipeline_parallel.schedules", "megatron:hook_schedules"),
    _Hook("megatron.core.optimizer.optimizer", "megatron:hook_optimizers", "optimizer"),
    _Hook("megatron.core.optimizer.distrib_optimizer", "megatron:hook_distributed_optimizer"),
    _Hook("megatron.core.dist_checkpointing.serialization", "megatron:hook_checkpoints", "checkpoint"),
    _Hook("transformers.generation.utils", "transformers:install", "generation"),
    _Hook("trl.extras.profiling", "trl:install"),
    _Hook("jax", "jax:install", "compile"),
    _Hook("keras.src.callbacks.callback_list", "keras:hook_callbacks", "optimizer"),
    _Hook("keras.src.saving.saving_api", "keras:hook_saving", "checkpoint"),
    _Hook("keras.src.backend.torch.trainer", "keras:hook_torch_trainer", "optimizer"),
    _Hook("keras.src.backend.jax.trainer", "keras:hook_jax_trainer", "data", "forward"),
    _Hook("IPython.core.events", "interactive:hook_ipython"),
    _Hook("code", "interactive:hook_console"),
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
    _core.at_next_backward(_properties.describe_process)
    if not _is_installed:
        _is_installed = True
        for hook in _HOOKS:
            if hook.requires is None:
                when_imported(hook.module, hook.install)


_torch_compile.never_compile(globals())
