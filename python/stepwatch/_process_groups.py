"""The job's process groups, as the log knows them: each by a number. None is kept alive."""

from __future__ import annotations

import functools
import itertools
import weakref
from typing import Any

from . import _core, _torch_compile, _torch_distributed

_numbers = itertools.count(1)
# By each group's id.
_references: dict[int, weakref.ref[Any]] = {}
_roles: dict[int, str] = {}


def _describe(distributed: Any, group: Any) -> None:
    ranks = distributed.get_process_group_ranks(group)
    backend = str(distributed.get_backend(group))
    _core.describe_group(_core.group_numbers[id(group)], _roles.get(id(group), ""), group.group_desc, backend, ranks)


def number_of(group: Any) -> int:
    """None stands for the default group. Zero for one that torch.distributed doesn't know, or without this rank."""
    if (distributed := _torch_distributed.if_initialized()) is None:
        return 0
    if group is None:
        _core.group_numbers[id(None)] = number = number_of(distributed.group.WORLD)
        return number
    if (
        not isinstance(group, distributed.ProcessGroup)
        or group not in distributed.distributed_c10d._world.pg_group_ranks
    ):
        return 0
    if (known := _references.get(id(group))) is None or known() is not group:
        _references[id(group)] = weakref.ref(group, functools.partial(_core.group_numbers.pop, id(group)))
        _roles.pop(id(group), None)
        _core.group_numbers[id(group)] = next(_numbers)
        _describe(distributed, group)
    return _core.group_numbers[id(group)]


def forget_default() -> None:
    _core.group_numbers.pop(id(None), None)


def assign_role(group: Any, role: str) -> None:
    """What its ranks share out: "data", "tensor", "pipeline" or "context". The first gives way to the others."""
    if (distributed := _torch_distributed.if_initialized()) is None:
        return
    group = distributed.group.WORLD if group is None else group
    if number_of(group) and _roles.get(id(group)) in {None, "data"} - {role}:
        _roles[id(group)] = role
        _describe(distributed, group)


def describe_all(distributed: Any) -> None:
    """Megatron's groups tell their roles by their descriptions, whether or not they have been used."""
    for group in list(distributed.distributed_c10d._world.pg_group_ranks):
        if number_of(group):
            _describe(distributed, group)


_torch_compile.never_compile(globals())
