"""What bindings/tracer needs to trace a step closely."""

from __future__ import annotations

import sys
from typing import Any

from ... import _containment, _core
from .inspection import state


def _is_autograd_compiled() -> bool:
    """It would trace any hook of ours."""
    return getattr(sys.modules.get("torch._dynamo.compiled_autograd"), "compiled_autograd_enabled", False)


def install(torch: Any) -> None:
    def is_traced_by_torch() -> bool:
        return _is_autograd_compiled() or torch.autograd._profiler_enabled()

    with _containment.contained("cannot trace steps closely in this version of PyTorch"):
        _core.configure_tracing(
            torch.nn.Module,
            torch._C._autograd._get_sequence_nr,
            torch._C._current_autograd_node,
            torch.empty(0, device="cpu"),
            is_traced_by_torch,
            torch.nn.Parameter,
            state.describe_trained,
        )
