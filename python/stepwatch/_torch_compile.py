"""Keeps stepwatch out of torch.compile's graphs.

Dynamo meets our code in two ways. Called from code that it traces, ours is inlined, and must then do nothing
that would break the graph. Called as a frame of its own, ours would be compiled, and be silent ever after.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from types import CodeType, FunctionType, ModuleType
from typing import Any

from . import _containment, _core, _import_callbacks

_FAILURE = "cannot hide from torch.compile"


def _code_in(values: Iterable[object], file: str) -> Iterator[CodeType]:
    for value in values:
        if isinstance(value, FunctionType):
            yield from _code_in([value.__code__], file)
        elif isinstance(value, (staticmethod, classmethod)):
            yield from _code_in([value.__func__], file)
        elif isinstance(value, CodeType) and value.co_filename == file:
            yield value
            yield from _code_in(value.co_consts, file)
        elif isinstance(value, type) and value.__module__.startswith("stepwatch."):
            yield from _code_in(vars(value).values(), file)


def never_compile(namespace: dict[str, Any]) -> None:
    """Has dynamo run every function of one of our modules as it is. What they call is compiled as usual."""

    def skip(dynamo: ModuleType) -> None:
        with _containment.contained(_FAILURE):
            for code in _code_in(list(namespace.values()), namespace["__file__"]):
                dynamo.eval_frame.skip_code(code)

    _import_callbacks.when_imported("torch._dynamo", skip)


class uncompiled:  # noqa: N801
    """Within it, dynamo compiles nothing that our code calls."""

    def __enter__(self) -> None:
        self._set_compiler = sys.modules["torch"]._C._dynamo.eval_frame.set_eval_frame
        self._compiler = self._set_compiler(None)

    def __exit__(self, *exception: object) -> None:
        self._set_compiler(self._compiler)


def when_traced(function: Callable[..., Any], substitute: Callable[..., Any]) -> None:
    """Has dynamo read `substitute` wherever it meets `function`."""

    def register(dynamo: ModuleType) -> None:
        if not hasattr(dynamo, "substitute_in_graph"):  # Before PyTorch 2.5. It costs only those who compile our calls.
            return
        with _containment.contained(_FAILURE):
            dynamo.substitute_in_graph(function, skip_signature_check=True)(substitute)

    _import_callbacks.when_imported("torch._dynamo", register)


def is_traced() -> bool:
    """Whether torch.compile is reading the caller, rather than Python running it."""
    return False


def _traced_scope(name: str, /, *, device: bool = False) -> nullcontext[None]:
    return nullcontext()


def _traced_step(samples: object = None, tokens: object = None, index: object = None) -> None:
    return None


def install() -> None:
    when_traced(is_traced, lambda: True)
    when_traced(_core.scope, _traced_scope)
    when_traced(_core.step, _traced_step)
    for namespace in (globals(), vars(_containment), vars(_import_callbacks)):  # These two can't import this module.
        never_compile(namespace)
