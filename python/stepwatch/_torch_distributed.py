"""The job's ranks, if it uses torch.distributed. Nothing here imports or initialises that."""

from __future__ import annotations

import sys
from types import ModuleType

from . import _torch_compile


def if_initialized() -> ModuleType | None:
    """torch.distributed, if the job has initialised it."""
    module = sys.modules.get("torch.distributed")
    return module if module is not None and module.is_available() and module.is_initialized() else None


class Ranks:
    """The ranks of torch.distributed, as the core's Communicator."""

    def __init__(self, distributed: ModuleType) -> None:
        self._distributed = distributed
        self.rank: int = distributed.get_rank()
        self.size: int = distributed.get_world_size()

    def barrier(self, group: object = None) -> None:
        self._distributed.barrier(group=group)

    def all_gather(self, payload: bytes, /) -> list[object]:
        parts: list[object] = [None] * self.size
        # It picks the device that the back end needs. Gloo's threads can't write to inference tensors.
        with sys.modules["torch"].inference_mode(False):
            self._distributed.all_gather_object(parts, payload)
        return parts


def ranks() -> Ranks | None:
    """None in a single process."""
    distributed = if_initialized()
    return None if distributed is None else Ranks(distributed)


_torch_compile.never_compile(globals())
