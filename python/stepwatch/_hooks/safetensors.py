"""safetensors: saving checkpoints."""

from __future__ import annotations

import sys
from types import ModuleType

from .._core import CHECKPOINT
from .wrapping import NO_SOURCE, time_calls


def install(module: ModuleType) -> None:
    original = module.save_file
    timed = time_calls(module, "save_file", CHECKPOINT, source=NO_SOURCE)
    # These bind the function as they are imported, which may have been before the recording began.
    for name in ("transformers.modeling_utils", "accelerate.utils.other"):
        if (user := sys.modules.get(name)) is not None and vars(user).get("safe_save_file") is original:
            vars(user)["safe_save_file"] = timed
