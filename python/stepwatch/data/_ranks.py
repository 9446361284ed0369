"""The job's ranks, as torch.distributed knows them."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any, TypeVar

import torch.distributed as dist

from .. import _torch_distributed
from .._core import Error

_Value = TypeVar("_Value")


def rank() -> int:
    return dist.get_rank() if _torch_distributed.if_initialized() else 0


def world_size() -> int:
    return dist.get_world_size() if _torch_distributed.if_initialized() else 1


def gather(work: Callable[[], _Value]) -> list[_Value]:
    """Every rank's result, once all have one. If `work` fails on one rank, all raise, and none is left waiting."""
    if world_size() == 1:
        return [work()]
    outcomes: list[Any] = [None] * world_size()
    try:
        value = work()
    except Exception as error:
        with contextlib.suppress(RuntimeError):  # A rank that has gone meanwhile mustn't hide the cause.
            dist.all_gather_object(outcomes, (str(error), None))
        raise
    dist.all_gather_object(outcomes, (None, value))
    for other, (failure, _) in enumerate(outcomes):
        if failure is not None:
            raise Error(f"rank {other} failed: {failure}")
    return [result for _, result in outcomes]
