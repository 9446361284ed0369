"""FSDP. On a GPU its collectives run on side streams, and these are the places where the model's stream waits."""

from __future__ import annotations

from types import ModuleType

from ..._core import LAUNCH
from ..calls import time_functions


def hook_fsdp1(runtime: ModuleType) -> None:
    time_functions(runtime, LAUNCH, "_pre_forward_unshard", "_pre_backward_hook", "_post_backward_final_callback")


def hook_fsdp2(state: ModuleType) -> None:
    time_functions(state.FSDPParamGroup, LAUNCH, "wait_for_unshard", "post_backward")
    time_functions(state.FSDPState, LAUNCH, "_root_post_backward_final_callback")
