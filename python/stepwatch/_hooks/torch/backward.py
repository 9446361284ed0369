"""Backward passes. `Tensor.backward` goes through `torch.autograd.backward`."""

from __future__ import annotations

from typing import Any

from ... import _containment, _core
from ..._core import BACKWARD, COMPILED_CALL, FORWARD, GENERATION, GRADIENT
from ..calls import NO_SOURCE, time_functions


def install(torch: Any) -> None:
    time_functions(torch.autograd, BACKWARD, "backward")
    time_functions(torch.autograd, GRADIENT, "grad")
    # Megatron calls the engine itself. Within a forward, the caller is `grad`.
    with _containment.contained("cannot time direct calls of autograd's engine in this version of PyTorch"):
        engine = type(torch.autograd.Variable._execution_engine)
        within = [FORWARD, COMPILED_CALL, GENERATION]
        hooked = _core.hook(engine.run_backward, BACKWARD, source=NO_SOURCE, subject=1, silent_within=within)
        _core.set_method(engine, "run_backward", hooked)
