"""What the log says about this process that only Python knows."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Any

from . import _containment, _core, _process_groups, _torch_compile, _torch_distributed

# Those whose versions bear on a job's speed. Only the ones that it has imported are recorded.
_PACKAGES = (
    *("torch", "torchvision", "triton", "flash_attn", "xformers", "bitsandbytes", "transformer_engine", "numpy"),
    *("lightning", "pytorch_lightning", "transformers", "accelerate", "deepspeed", "megatron.core", "trl", "peft"),
    *("datasets", "diffusers", "timm", "torchdata", "keras", "jax"),
)

_remembered: dict[str, str] = {}


def remember(key: str, value: str | bool) -> None:
    """Sets a property of this and later recordings. It may be known before the log opens."""
    text = str(value).lower() if isinstance(value, bool) else value
    if _remembered.get(key) != text:
        _remembered[key] = text
        _core.set_property(key, text)


def describe_optimizer(name: str, kind: str) -> None:
    """Of several, a custom one is the likeliest to be slow."""
    if kind == "custom" or _remembered.get("optimizer_kind") != "custom":
        remember("optimizer", name)
        remember("optimizer_kind", kind)


def _min_timeout_s(groups: Iterable[Any]) -> float:
    """After so long in a collective on the GPU, NCCL's watchdog aborts the job. Some back ends have no such option."""
    backends = [group._get_backend(kind) for group in groups for kind in group._device_types if kind.type == "cuda"]
    timeouts = [getattr(getattr(backend, "options", None), "_timeout", None) for backend in backends]
    return min((timeout.total_seconds() for timeout in timeouts if timeout), default=0.0)


def describe_process() -> None:
    """Call it again as the job goes on: libraries get imported, and ranks assigned, at any time."""
    # These two may have been known before the log opened.
    for phase, reason in _containment.unhooked.items():
        _core.set_property(f"unhooked.{phase}", reason)
    for key, value in _remembered.items():
        _core.set_property(key, value)
    _core.set_property("version.python", sys.version.split()[0])
    with _containment.contained("cannot describe this process"):
        for name in _PACKAGES:
            if version := getattr(sys.modules.get(name), "__version__", None):
                _core.set_property(f"version.{name}", str(version))
        if count_threads := getattr(sys.modules.get("torch"), "get_num_threads", None):
            _core.set_property("threads", str(count_threads()))
        if (ranks := _torch_distributed.if_initialized()) is not None:
            _core.set_property("rank", str(ranks.get_rank()))
            _core.set_property("world_size", str(ranks.get_world_size()))
            groups = {ranks.group.WORLD, *ranks.distributed_c10d._world.pg_map}
            _core.describe_process_group(ranks.get_world_size(), _min_timeout_s(groups))
            with _torch_compile.uncompiled():
                _process_groups.describe_all(ranks)


_torch_compile.never_compile(globals())
