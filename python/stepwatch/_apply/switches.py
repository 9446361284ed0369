"""The settings of a whole process."""

from __future__ import annotations

import gc
import sys
from collections.abc import Callable
from typing import Any

from .. import _containment, _frames, _patching, _properties, _step_listeners, _torch_compile
from .._import_callbacks import when_imported
from . import models
from .edits import Change, where


def _own_loop() -> str:
    """Where the training loop is, unless it is a trainer's."""
    loop = _frames.training_loop()
    return where(loop[0], loop[1].start) if loop and _frames.is_own(loop[0]) else ""


def _before_loop(change: Change, code: str, read: Callable[[], object], write: Callable[[], object]) -> None:
    """Makes the change as training begins, and so overrides what the job has set. Not every job calls a model."""

    def make(*ignored: object) -> None:
        with _containment.contained(f"cannot apply {change}"):
            if "torch" in sys.modules and read() != change.value:
                write()
                _properties.describe_process()
                change.note_made(f"before this line, add {code}", at=_own_loop())

    models.at_first_call(make)
    _step_listeners.after_first(make)


def set_threads(change: Change) -> None:
    _before_loop(
        change,
        f"torch.set_num_threads({change.value})",
        lambda: _patching.torch().get_num_threads(),
        lambda: _patching.torch().set_num_threads(change.value),
    )


def _has_gpu() -> bool:
    return bool(_patching.torch().cuda.is_initialized())


def set_tf32(change: Change) -> None:
    def read() -> object:
        from .._hooks.torch.inspection.setup import allows_tf32

        return allows_tf32() if _has_gpu() else change.value

    precision = "high" if change.value else "highest"
    code = f'torch.set_float32_matmul_precision("{precision}")'
    _before_loop(change, code, read, lambda: _patching.torch().set_float32_matmul_precision(precision))


def set_cudnn_benchmark(change: Change) -> None:
    _before_loop(
        change,
        f"torch.backends.cudnn.benchmark = {change.value}",
        lambda: _patching.torch().backends.cudnn.benchmark if _has_gpu() else change.value,
        lambda: setattr(_patching.torch().backends.cudnn, "benchmark", change.value),
    )


def flush_denormals(change: Change) -> None:
    """At once, since PyTorch's threads keep the mode that they are started with."""

    def make(torch: Any) -> None:
        if torch.set_flush_denormal(True):
            change.note_made("after this line, add torch.set_flush_denormal(True)")
        else:
            change.note_refused("this processor can't")

    when_imported("torch", make)


def freeze_collector(change: Change) -> None:
    """By the end of the first step, a trainer has loaded its data too."""

    def make() -> None:
        gc.freeze()
        if at := _own_loop():
            change.note_made("before this line, add gc.freeze()", at=at)
        else:
            change.note_made("call gc.freeze() as this begins to train, from a callback")

    _step_listeners.after_first(make)


def stop_detecting_anomalies(change: Change) -> None:
    def keep_off(original: Callable[..., None], enabled: bool, *args: Any, **kwargs: Any) -> None:
        if enabled:
            change.note_made("remove the call that turns anomaly detection on")
        original(False, *args, **kwargs)

    _patching.wrap_when_imported("torch:set_anomaly_enabled", keep_off, "turn anomaly detection off")


_torch_compile.never_compile(globals())
