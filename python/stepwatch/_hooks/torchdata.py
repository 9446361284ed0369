"""torchdata's StatefulDataLoader. It has an `__iter__` of its own, and its iterators fetch through PyTorch's."""

from __future__ import annotations

from types import ModuleType

from .._core import ITER
from .calls import time_calls
from .torch.data import begin_pass


def install(module: ModuleType) -> None:
    time_calls(module.StatefulDataLoader, "__iter__", ITER, observer=begin_pass)
