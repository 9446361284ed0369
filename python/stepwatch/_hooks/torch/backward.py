"""Backward passes. `Tensor.backward` goes through `torch.autograd.backward`."""

from __future__ import annotations

import functools
import sys
from types import ModuleType

from ..._core import BACKWARD
from ..wrapping import NO_SOURCE, time_calls


def install(torch: ModuleType) -> None:
    backward = time_calls(torch.autograd, "backward", BACKWARD, source=NO_SOURCE)
    if sys.version_info[:2] == (3, 11):  # It would inline a call of a function, and so run the slower body.
        torch.autograd.backward = functools.update_wrapper(functools.partial(backward), backward)
