"""safetensors: saving checkpoints."""

from __future__ import annotations

from types import ModuleType

from .._core import CHECKPOINT
from .calls import time_functions


def install(module: ModuleType) -> None:
    time_functions(module, CHECKPOINT, "save_file")
