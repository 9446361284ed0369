"""Saving checkpoints."""

from __future__ import annotations

from types import ModuleType

from ..._core import CHECKPOINT
from ..calls import time_functions


def install(module: ModuleType) -> None:
    """For `torch`, and for `torch.distributed.checkpoint`."""
    time_functions(module, CHECKPOINT, "save")
