"""Forward passes: calls of the modules that the job itself calls.

Hooks on every module are slow, and hooks on one instance end up in its pickles and break TorchScript.
So only the classes of those outermost modules are wrapped, and a short search finds out which they are.
"""

from __future__ import annotations

import functools
from types import FunctionType, ModuleType
from typing import Any

from torch import nn

from ... import _containment, _core, _properties
from ..._core import FORWARD
from .. import wrapping
from ..wrapping import Function, time_calls, timed

_wrapped_classes: set[type] = set()


def _wrap_class(cls: Any) -> None:
    def call_inherited(self: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        return super(cls, self).__call__(*args, **kwargs)

    _wrapped_classes.add(cls)
    if "__call__" not in vars(cls):
        cls.__call__ = timed(call_inherited, FORWARD, inheritor=cls if len(cls.__bases__) == 1 else None)
    elif isinstance(vars(cls)["__call__"], FunctionType):
        time_calls(cls, "__call__", FORWARD)


class _ModelSearch:
    """Wraps `Module.__call__` itself, from the making of an optimizer until a few backward passes later."""

    # A GAN's iteration has this many, and by their end it has called every model.
    _BACKWARD_PASSES = 3
    # Long preparation or inference uses these up. The search then sleeps until the next backward pass.
    _MAX_MODULE_CALLS = 50_000
    _MAX_RESUMES = 20
    # Each change to Module empties the method caches of all its subclasses, and Python 3.13 tires of it.
    _MAX_PATCHES = 400

    def __init__(self) -> None:
        self._is_on = False
        self._last_pass = self._calls_left = self._resumes_left = 0
        self._patches_left = self._MAX_PATCHES
        self._patch: Function | None = None
        self._original: Any = None

    def start(self, *, now: bool = True) -> None:
        self._is_on = True
        self._last_pass = _core.backward_passes() + self._BACKWARD_PASSES
        self._calls_left, self._resumes_left = self._MAX_MODULE_CALLS, self._MAX_RESUMES
        if now:
            self.resume()

    def _wake(self) -> None:
        self.start(now=_core.wants(FORWARD))  # Within compiled code, leaving it resumes the search.

    def pause(self) -> None:
        """Dynamo must never see the patch: it would recompile when the patch goes."""
        if self._patch is not None and nn.Module.__call__ is self._patch:  # Else someone has wrapped ours.
            nn.Module.__call__ = self._original  # type: ignore[method-assign]
            self._patch = None

    def resume(self) -> None:
        if self._should_continue() and self._patch is None and self._patches_left > 0:
            self._patches_left -= 1
            self._resumes_left -= 1
            self._original = nn.Module.__call__
            self._patch = self._make_patch(self._original)
            nn.Module.__call__ = self._patch  # type: ignore[method-assign]

    def _should_continue(self) -> bool:
        is_done = _core.backward_passes() >= self._last_pass
        if self._is_on and (is_done or self._calls_left <= 0 or self._resumes_left < 0):
            self._is_on = False
            self.pause()
            _properties.describe_process()  # The job is under way, so ranks have been assigned.
            if _core.backward_passes() + self._BACKWARD_PASSES == self._last_pass:
                _core.at_next_backward(self._wake)
        return self._is_on

    def _make_patch(self, original: Function) -> Function:
        hook = _core.hook(FORWARD, original)

        @functools.wraps(original)
        def patch(module: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
            # torch.compile(model) keeps the __call__ that it finds, so a patch can outlive its time.
            if wrapping.is_dynamo_compiling() or patch is not self._patch:
                return original(module, *args, **kwargs)
            self._calls_left -= 1
            self._should_continue()
            if type(module) not in _wrapped_classes and _core.wants(FORWARD):
                with _containment.contained("cannot time a model"):
                    _wrap_class(type(module))
            return hook(module, *args, **kwargs)

        return patch


search = _ModelSearch()


def install(torch: ModuleType) -> None:
    _core.set_grad_mode_getter(torch.is_grad_enabled)


def start_search(torch: ModuleType) -> None:
    search.start()
