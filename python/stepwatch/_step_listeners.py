"""Runs code of ours as steps end. Only `--apply` and trials do: plain recording runs no Python in a step."""

from __future__ import annotations

from collections.abc import Callable

from . import _containment, _core, _torch_compile

_listeners: list[Callable[[int], bool]] = []


def _tell(steps: int) -> None:
    for listener in list(_listeners):
        wants_more = False
        with _containment.contained("cannot follow the job's steps"):
            wants_more = listener(steps)
        if not wants_more:
            _listeners.remove(listener)
    if not _listeners:
        _core.listen_to_steps(None)


def add(listener: Callable[[int], bool]) -> None:
    """It gets the number of steps that have ended, for as long as it returns True."""
    _listeners.append(listener)
    _core.listen_to_steps(_tell)


def after_first(callback: Callable[[], object]) -> None:
    def once(steps: int) -> bool:
        callback()
        return False

    add(once)


_torch_compile.never_compile(globals())
