"""The settings that bear on a job's speed. docs/reference/waste.md lists them."""

from __future__ import annotations

import os
import platform
import sys
from collections import Counter
from collections.abc import Callable
from typing import Any

import torch

from .... import _core, _torch_compile
from . import state
from .graph import Graph

# By a part of the name of their autograd node.
_ATTENTION_KERNELS = {
    "FlashAttention": "flash",
    "FlashAttn": "flash",
    "EfficientAttention": "efficient",
    "CudnnAttention": "cudnn",
    "FlexAttention": "flex",
    "SafeSoftmax": "math",
}


def _is_tracing_allocations() -> bool:
    return "_tracemalloc" in sys.modules and bool(sys.modules["_tracemalloc"].is_tracing())


def _is_profiling_python() -> bool:
    monitoring = getattr(sys, "monitoring", None)  # From Python 3.12 on, cProfile uses it.
    return sys.getprofile() is not None or (
        monitoring is not None and bool(monitoring.get_tool(monitoring.PROFILER_ID))
    )


_DEBUG_SWITCHES: dict[str, Callable[[], bool]] = {
    "detect_anomaly": torch.is_anomaly_enabled,
    "torch_profiler": torch._C._autograd._profiler_enabled,
    "python_profiler": _is_profiling_python,
    "tracemalloc": _is_tracing_allocations,
    "cuda_launch_blocking": lambda: os.environ.get("CUDA_LAUNCH_BLOCKING") == "1",
    "distributed_debug": lambda: os.environ.get("TORCH_DISTRIBUTED_DEBUG", "").upper() == "DETAIL",
}
_were_on: set[str] = set()

_LOADER_ARGUMENTS = ("persistent_workers", "prefetch_factor", "pin_memory")
_latest_loader: dict[str, object] = {}


def record(key: str, value: object) -> None:
    text = str(value).lower() if isinstance(value, bool) else str(value).removeprefix("torch.")
    _core.set_property(f"setup.{key}", text)


def _native_dtypes(device: torch.device) -> list[str] | None:
    """The short formats that it has instructions for."""
    if device.type == "cuda" and torch.version.hip is None:
        is_ampere = torch.cuda.get_device_capability(device)[0] >= 8
        return ["float16", "bfloat16", "tf32"] if is_ampere else ["float16"]
    if device.type != "cpu" or not torch.backends.mkldnn.is_available():  # type: ignore[no-untyped-call]
        return None
    # oneDNN also emulates bfloat16, on any processor with AVX-512.
    is_emulated = platform.machine() == "x86_64" and not torch.cpu._is_avx512_bf16_supported()
    supported = {
        "float16": torch.ops.mkldnn._is_mkldnn_fp16_supported(),
        "bfloat16": torch.ops.mkldnn._is_mkldnn_bf16_supported() and not is_emulated,
    }
    return [name for name, is_supported in supported.items() if is_supported]


def allows_tf32() -> bool:
    """Since PyTorch 2.9 there are two ways to set it, and reading the older raises once the newer was used."""
    matmul = torch.backends.cuda.matmul
    precision = getattr(matmul, "fp32_precision", None)
    return bool(matmul.allow_tf32 if precision is None else precision == "tf32")


def record_formats() -> None:
    elements: Counter[tuple[torch.dtype, torch.device]] = Counter()
    for parameter in state.parameters():
        if parameter.is_floating_point() and not torch.nn.parameter.is_lazy(parameter):
            elements[parameter.dtype, parameter.device] += parameter.numel()
    if not elements:
        return
    (dtype, device), _ = elements.most_common(1)[0]
    record("dtype", dtype)
    record("device", device.type)
    if (native := _native_dtypes(device)) is not None:
        record("native_dtypes", " ".join(native) or "none")
    if device.type == "cuda":
        record("tf32", allows_tf32())
        record("cudnn_benchmark", torch.backends.cudnn.benchmark)
    record("deterministic", torch.are_deterministic_algorithms_enabled())


def _attention(graph: Graph, modules: list[Any]) -> str | None:
    kernels = sorted({kernel for name, kernel in _ATTENTION_KERNELS.items() if graph.has(name)})
    configs = (vars(module).get("config") for module in modules)  # Those of transformers.
    chosen = (getattr(config, "__dict__", {}).get("_attn_implementation_internal") for config in configs)
    return " ".join(kernels) or next((name for name in chosen if isinstance(name, str)), None)


def record_model(graph: Graph) -> None:
    modules = state.modules()
    if attention := _attention(graph, modules):
        record("attention", attention)
    record(
        "compile", graph.has("CompiledFunction") or any(type(each).__name__ == "OptimizedModule" for each in modules)
    )
    is_checkpointed = graph.has("CheckpointFunction") or "torch.utils.checkpoint" in graph.unpack_hooks
    if is_checkpointed or (graph.is_whole and hasattr(torch._C._autograd.SavedTensor, "unpack_hook")):
        record("checkpointing", is_checkpointed)
    if graph.has("PackPaddedSequence"):
        record("packed_sequences", True)
    for module in modules:
        if isinstance(module, torch.nn.parallel.DistributedDataParallel):
            record("find_unused_parameters", module.find_unused_parameters)


def note_pass(loader: Any) -> None:
    if torch.is_grad_enabled():
        _latest_loader.update({name: getattr(loader, name) for name in _LOADER_ARGUMENTS})


def record_loader() -> None:
    """At the first backward pass, the latest pass is taken to be that of training."""
    for name, value in _latest_loader.items():
        if value is not None:
            record(name, value)


def record_debug_switches(is_first: bool) -> None:
    """One counts once it is on at two looks in a row, so a profiler's window of a few steps doesn't."""
    are_on = {name for name, is_on in _DEBUG_SWITCHES.items() if is_on()}
    for name in _DEBUG_SWITCHES:
        record(f"debug.{name}", name in are_on and name in _were_on and not is_first)
    _were_on.clear()
    _were_on.update(are_on)


_torch_compile.never_compile(globals())
