"""The ways to hook a function, which all frameworks share. It imports none of them.

A hook leaves the function in its place; bindings/hook.cpp says how. Its options:

- `source`: the position of the argument that is the loader, model or optimizer. By default, the first.
- `starts`: the name of the collective that it is. `awaits`: that of one that it waits for, or "unknown" for a `Work`.
- `training`: whether a forward is. By default, its source's `training` says.
- `async_op`: the position of the argument of that name. Calls that set it aren't recorded.
- `observer`: a generator function, which gets each call's arguments. The call is made at its one `yield`, which returns
  the result; if the call raises, the generator is closed. It may yield a number that stands for the source.
- `called_directly`: False if the function is only called by C code or as `function(*args)`, and may stay exactly of
  the type `function` on Python 3.11. That matters if it is the user's, or if torch.compile reads it.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Generator
from types import FunctionType
from typing import Any

from .. import _core, _torch_compile
from .._containment import contained

Observation = Generator[int | None, Any, None]

NO_SOURCE = -1


def time_calls(owner: object, name: str, activity: int | None, **options: Any) -> None:
    """Records calls of a function or method as `activity`. Its observer runs only for those that are recorded."""
    function = inspect.getattr_static(owner, name)
    if isinstance(inner := getattr(function, "__wrapped__", None), FunctionType):
        options["called_directly"] = False  # Decorators pass `*args` on.
        _core.hook(inner, activity, **options)
    elif (hooked := _core.hook(function, activity, **options)) is not function:
        setattr(owner, name, hooked)


def time_functions(owner: object, activity: int, *names: str) -> None:
    """For functions whose first argument is no loader, model or optimizer."""
    for name in names:
        time_calls(owner, name, activity, source=NO_SOURCE)


def observe_calls(owner: object, name: str, observer: Callable[..., Observation], **options: Any) -> None:
    """The observer runs for every call, recorded or not."""
    time_calls(owner, name, None, observer=observer, **options)


def call_after(cls: type, name: str, callback: Callable[[Any], None], guard: contained) -> None:
    """Has a method pass its object to `callback` when it returns, within `guard`."""

    def observer(self: object, /, *args: object, **kwargs: object) -> Observation:
        yield None
        with guard:
            callback(self)

    observe_calls(cls, name, observer)


def mark_pass(stage: int, kind: str) -> None:
    _core.note_micro_batch(stage, ("forward", "backward", "weights").index(kind))


def mark_passes(cls: object, name: str, kind: str, stage_of: Callable[..., int], guard: contained) -> None:
    """Each call is a pipeline stage's pass over a micro-batch. `stage_of` gets the call's arguments."""

    def observer(*args: object, **kwargs: object) -> Observation:
        with guard:
            mark_pass(stage_of(*args, **kwargs), kind)
        yield None

    observe_calls(cls, name, observer)


def tag_iterator(iterator: object, loader_id: int, batch_size: int | None, workers: int, pids: tuple[int, ...]) -> None:
    """Notes what each `FETCH` needs to know, for as long as the iterator lives."""
    _core.tag_iterator(iterator, loader_id, batch_size, workers, pids)


_torch_compile.never_compile(globals())
