"""megatron-core. Its groups tell their roles by their descriptions, and PyTorch's hooks time its passes."""

from __future__ import annotations

import inspect
from types import ModuleType
from typing import Any

from .. import _containment, _core, _properties
from .calls import Observation, call_after, mark_pass, observe_calls, time_calls, time_functions

_guard = _containment.contained("cannot follow the schedules of this version of Megatron")


def _first(tensors: Any) -> object:
    return tensors[0] if isinstance(tensors, list) else tensors


def hook_schedules(schedules: ModuleType) -> None:
    state = schedules.parallel_state
    chunk_position = list(inspect.signature(schedules.forward_step).parameters).index("vp_stage")
    stages: dict[int, int] = {}  # Of the outputs that await their backward pass, by their ids.

    def mark_forward(*args: Any, **kwargs: Any) -> Observation:
        stage = None
        with _guard:
            if state.model_parallel_is_initialized() and (ranks := state.get_pipeline_model_parallel_world_size()) > 1:
                chunk = args[chunk_position] if chunk_position < len(args) else kwargs.get("vp_stage")
                stage = (chunk or 0) * ranks + state.get_pipeline_model_parallel_rank()
                mark_pass(stage, "forward")
        result: Any = yield None
        with _guard:
            if stage is not None and getattr(output := _first(result[0]), "requires_grad", False):
                stages[id(output)] = stage

    def mark_backward(input_tensor: object, output_tensor: object, *args: object, **kwargs: object) -> Observation:
        if (stage := stages.pop(id(_first(output_tensor)), None)) is not None:
            mark_pass(stage, "backward")
        yield None

    observe_calls(schedules, "forward_step", mark_forward)
    observe_calls(schedules, "backward_step", mark_backward)


def hook_optimizers(module: ModuleType) -> None:
    """They clip, copy and gather around PyTorch's optimizers, and leave those out after an overflow."""
    for optimizer in (module.MixedPrecisionOptimizer, module.FP32Optimizer, module.ChainedOptimizer):
        time_calls(optimizer, "step", _core.UPDATE)


def hook_distributed_optimizer(module: ModuleType) -> None:
    def describe(optimizer: object) -> None:
        _properties.remember("sharding", "distributed_optimizer")

    call_after(module.DistributedOptimizer, "__init__", describe, _guard)


def hook_checkpoints(serialization: ModuleType) -> None:
    time_functions(serialization, _core.CHECKPOINT, "save")
