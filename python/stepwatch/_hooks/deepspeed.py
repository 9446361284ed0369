"""DeepSpeed's engines. PyTorch's hooks time their forwards, backward passes and collectives."""

from __future__ import annotations

from types import ModuleType
from typing import Any

from .. import _containment, _process_groups, _properties
from .._core import CHECKPOINT, GRADIENT, LAUNCH, UPDATE
from .calls import NO_SOURCE, Observation, call_after, mark_passes, time_calls, time_functions

_guard = _containment.contained("cannot describe this version of DeepSpeed")


def _describe(engine: Any) -> None:
    stage = int(engine.zero_optimization_stage())
    _properties.remember("sharding", f"zero{stage}" if stage else "")
    _process_groups.assign_role(engine.data_parallel_group, "data")
    if engine.sequence_parallel_size > 1:
        _process_groups.assign_role(engine.seq_parallel_group, "context")
    if engine.mp_world_size > 1:
        # A pipeline's grid calls all the ranks of a replica model-parallel.
        names = ("get_slice_parallel_group", "get_tensor_model_parallel_group", "get_model_parallel_group")
        _process_groups.assign_role(
            next(getattr(engine.mpu, name) for name in names if hasattr(engine.mpu, name))(), "tensor"
        )


def _name_optimizer(engine: Any, /, *args: object, **kwargs: object) -> Observation:
    """A new one may begin a segment."""
    yield id(vars(engine).get("basic_optimizer") or engine)


def hook_engine(module: ModuleType) -> None:
    engine = module.DeepSpeedEngine
    # ZeRO calls the optimizer once for each group of parameters, and after an overflow not at all.
    time_calls(engine, "_take_model_step", UPDATE, observer=_name_optimizer)
    time_functions(engine, CHECKPOINT, "save_checkpoint", "save_16bit_model")
    with _guard:
        call_after(engine, "__init__", _describe, _guard)
        time_functions(engine, GRADIENT, "_backward_epilogue")  # It sorts the gradients into their partitions.
        time_functions(engine, LAUNCH, "allreduce_gradients")  # On a GPU, the model's stream waits here for ZeRO's.


def hook_zero3(module: ModuleType) -> None:
    time_calls(
        module.PartitionedParameterCoordinator, "fetch_sub_module", LAUNCH, source=NO_SOURCE, awaits="all_gather"
    )


def _describe_pipeline(engine: Any) -> None:
    _properties.remember("setup.pipeline", "deepspeed")
    _process_groups.assign_role(engine.grid.get_pipe_parallel_group(), "pipeline")


def _stage_of(engine: Any, /, *args: object, **kwargs: object) -> int:
    return int(engine.stage_id)


def hook_pipeline(module: ModuleType) -> None:
    call_after(module.PipelineEngine, "__init__", _describe_pipeline, _guard)
    mark_passes(module.PipelineEngine, "_exec_forward_pass", "forward", _stage_of, _guard)
    mark_passes(module.PipelineEngine, "_exec_backward_pass", "backward", _stage_of, _guard)
