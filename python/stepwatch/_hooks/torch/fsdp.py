"""FSDP. On a GPU its collectives run on side streams, and these are the places where the model's stream waits."""

from __future__ import annotations

from types import ModuleType
from typing import Any

from ... import _containment, _process_groups, _properties
from ..._core import LAUNCH
from ..calls import NO_SOURCE, call_after, time_calls

_guard = _containment.contained("cannot describe FSDP's sharding in this version of PyTorch")


def _time_waits(owner: object, kind: str, *names: str) -> None:
    for name in names:
        time_calls(owner, name, LAUNCH, source=NO_SOURCE, awaits=kind)


def _describe(sharding: str, group: object, reshards: bool, has_mixed_precision: bool) -> None:
    """A model's outermost part keeps its parameters even if the others don't."""
    _properties.remember("sharding", sharding)
    _process_groups.assign_role(group, "data")
    for key, is_on in (("reshard_after_forward", reshards), ("mixed_precision", has_mixed_precision)):
        if is_on:
            _properties.remember(f"setup.{key}", True)


def _describe_fsdp1(handle: Any) -> None:
    if handle.uses_sharded_strategy:
        reshards = handle._sharding_strategy.name in ("FULL_SHARD", "HYBRID_SHARD")
        _describe("fsdp1", handle.process_group, reshards, handle._uses_param_mixed_precision)


def _describe_fsdp2(parameters: Any) -> None:
    if group := getattr(parameters.mesh_info, "shard_process_group", None):  # Or it is only replicated.
        _describe("fsdp2", group, parameters._reshard_after_forward, parameters.mp_policy.param_dtype is not None)


def hook_fsdp1(runtime: ModuleType) -> None:
    _time_waits(runtime, "all_gather", "_pre_forward_unshard", "_pre_backward_hook")
    _time_waits(runtime, "reduce_scatter", "_post_backward_final_callback")
    with _guard:
        call_after(runtime.FlatParamHandle, "init_flat_param_attributes", _describe_fsdp1, _guard)


def hook_fsdp2(state: ModuleType) -> None:
    _time_waits(state.FSDPParamGroup, "all_gather", "wait_for_unshard")
    _time_waits(state.FSDPParamGroup, "reduce_scatter", "post_backward")
    _time_waits(state.FSDPState, "reduce_scatter", "_root_post_backward_final_callback")
    with _guard:
        call_after(state.FSDPParamGroup, "lazy_init", _describe_fsdp2, _guard)
