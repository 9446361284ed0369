"""The loss of each backward pass. Trials are seeded alike, so that these can be compared."""

from __future__ import annotations

import os
import random
from collections.abc import Callable
from typing import Any

from .. import _patching, _torch_compile
from .._import_callbacks import when_imported

_losses: list[Any] = []
_unscaled: list[Any] = []  # A GradScaler's factor may change at other steps in another trial.


def _scale(original: Callable[..., Any], scaler: object, outputs: Any) -> Any:
    _unscaled[:] = [outputs]
    return original(scaler, outputs)


def _backward(original: Callable[..., None], tensors: Any, *args: Any, **kwargs: Any) -> None:
    roots = _unscaled.pop() if _unscaled else tensors
    for root in roots if isinstance(roots, (list, tuple)) else [roots]:
        if isinstance(root, _patching.torch().Tensor) and root.numel() == 1:
            # Reading a GPU's would wait for it. Keeping a CPU's would fragment the heap, and so slow the job.
            _losses.append(root.detach().item() if root.is_cpu else root.detach().clone())
    original(tensors, *args, **kwargs)


def text() -> str:
    """One to a line."""
    return "".join(f"{float(loss.real)!r}\n" for loss in _losses)


def install() -> None:
    seed = int(os.environ.get("RANK") or os.environ.get("LOCAL_RANK") or 0)  # The job's own seeds replace it.
    random.seed(seed)
    when_imported("numpy.random", lambda module: module.seed(seed))
    when_imported("torch", lambda module: module.manual_seed(seed))
    _patching.wrap_when_imported("torch:autograd.backward", _backward, "read the losses")
    _patching.wrap_when_imported("torch:amp.GradScaler.scale", _scale, "read the losses")


_torch_compile.never_compile(globals())
