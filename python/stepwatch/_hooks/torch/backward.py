"""Backward passes. `Tensor.backward` goes through `torch.autograd.backward`."""

from __future__ import annotations

from typing import Any

from ... import _containment, _core
from ..._core import BACKWARD, GRADIENT
from ..calls import time_functions


def install(torch: Any) -> None:
    time_functions(torch.autograd, BACKWARD, "backward")
    time_functions(torch.autograd, GRADIENT, "grad")
    with _containment.contained("cannot time direct calls of autograd's engine in this version of PyTorch"):
        _core.hook_engine(type(torch.autograd.Variable._execution_engine).run_backward)
