"""Which of the job's process groups are for tensor, pipeline and context parallelism, and a pipeline's passes."""

from __future__ import annotations

from types import ModuleType
from typing import Any

from ... import _containment, _process_groups, _properties
from ..calls import Observation, call_after, mark_passes, observe_calls

_guard = _containment.contained("cannot describe the job's parallelism in this version of PyTorch")

# A dimension that spans the world is given the default group, whose description doesn't tell its name.
_MESH_ROLES = {"tp": "tensor", "pp": "pipeline", "cp": "context"}


def _note_mesh(*args: object, **kwargs: object) -> Observation:
    mesh: Any = yield None
    with _guard:
        for name in _MESH_ROLES.keys() & (mesh.mesh_dim_names or ()):
            _process_groups.assign_role(mesh.get_group(name), _MESH_ROLES[name])


def hook_meshes(device_mesh: ModuleType) -> None:
    observe_calls(device_mesh, "init_device_mesh", _note_mesh)


def _note_split_layer(style: object, module: object, device_mesh: Any) -> Observation:
    yield None
    with _guard:
        _process_groups.assign_role(device_mesh.get_group(), "tensor")


def hook_tensor_parallel(styles: ModuleType) -> None:
    """Not `parallelize_module`, which also shares out experts, among ranks with batches of their own."""
    for style in (styles.ColwiseParallel, styles.RowwiseParallel):
        observe_calls(style, "_apply", _note_split_layer)


def _note_stage(stage: Any) -> None:
    _properties.remember("setup.pipeline", "torch")
    _process_groups.assign_role(stage.group, "pipeline")


def _index_of(stage: Any, /, *args: object, **kwargs: object) -> int:
    return int(stage.stage_index)


def hook_pipelining(stages: ModuleType) -> None:
    stage = stages._PipelineStageBase
    call_after(stage, "__init__", _note_stage, _guard)
    mark_passes(stage, "forward_one_chunk", "forward", _index_of, _guard)
    mark_passes(stage, "backward_one_chunk", "backward", _index_of, _guard)
    mark_passes(stage, "backward_weight_one_chunk", "weights", _index_of, _guard)
