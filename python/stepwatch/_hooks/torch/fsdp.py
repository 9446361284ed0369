"""FSDP. On a GPU its collectives run on side streams, and these are the places where the model's stream waits."""

from __future__ import annotations

import sys
from types import ModuleType

from ..._core import LAUNCH
from ..wrapping import time_functions


def hook_fsdp1(runtime: ModuleType) -> None:
    time_functions(runtime, LAUNCH, "_pre_forward_unshard", "_pre_backward_hook", "_post_backward_final_callback")
    # The module that passes the first to its hooks may have imported it before the recording began.
    if (user := sys.modules.get("torch.distributed.fsdp.fully_sharded_data_parallel")) and hasattr(
        user, "_pre_forward_unshard"
    ):
        vars(user)["_pre_forward_unshard"] = runtime._pre_forward_unshard


def hook_fsdp2(state: ModuleType) -> None:
    time_functions(state.FSDPParamGroup, LAUNCH, "wait_for_unshard", "post_backward")
    time_functions(state.FSDPState, LAUNCH, "_root_post_backward_final_callback")
