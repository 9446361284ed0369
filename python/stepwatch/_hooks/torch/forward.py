"""Forward passes: calls of the modules that the job itself calls. Those of their parts are within a forward already."""

from __future__ import annotations

from types import ModuleType

from ... import _core
from ..calls import time_calls


def install(torch: ModuleType) -> None:
    _core.set_grad_mode_getter(torch.is_grad_enabled)
    # The first is `Module.__call__`, under a name that torch.fx leaves alone. It calls the second, unless the module is
    # compiled. On Python 3.11, only the second sees a subclass's `super().__call__(x)`.
    for name in ("_wrapped_call_impl", "_call_impl"):
        time_calls(torch.nn.Module, name, _core.FORWARD, called_directly=False)
