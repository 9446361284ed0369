"""Lightning, under both of its package names. PyTorch's hooks time the rest of its loop."""

from __future__ import annotations

from types import ModuleType

from .._core import CLOSURE, FORWARD
from .calls import NO_SOURCE, time_calls


def hook_steps(strategy: ModuleType) -> None:
    """A LightningModule's step may call its parts, or mere functions, rather than the module itself."""
    for name in ("training_step", "validation_step", "test_step", "predict_step"):
        time_calls(strategy.Strategy, name, FORWARD, training=name == "training_step")


def hook_closure(precision: ModuleType) -> None:
    """Lightning runs the step's hooks and clipping within `optimizer.step`."""
    time_calls(precision.Precision, "_wrap_closure", CLOSURE, source=NO_SOURCE)
