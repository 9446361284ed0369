"""Saving checkpoints."""

from __future__ import annotations

from types import ModuleType

from ..._core import CHECKPOINT
from ..wrapping import NO_SOURCE, time_calls


def install(torch: ModuleType) -> None:
    # In both places, or pickle would find that it is no longer itself.
    torch.serialization.save = time_calls(torch, "save", CHECKPOINT, source=NO_SOURCE)


def hook_distributed(checkpoint: ModuleType) -> None:
    checkpoint.state_dict_saver.save = time_calls(checkpoint, "save", CHECKPOINT, source=NO_SOURCE)
