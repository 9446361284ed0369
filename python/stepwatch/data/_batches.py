"""Looking into batches of any shape."""

from __future__ import annotations

import dataclasses
import hashlib
import pickle
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import torch

_MAX_DEPTH = 8  # Objects can refer to one another in circles.


def leaves(value: Any, depth: int = 0) -> Iterator[Any]:
    if isinstance(value, Mapping):
        parts = list(value.values())
    elif isinstance(value, list | tuple):
        parts = list(value)
    elif dataclasses.is_dataclass(value):
        parts = [getattr(value, field.name, None) for field in dataclasses.fields(value)]
    else:
        parts = None
    if parts is None or depth == _MAX_DEPTH:
        yield value
    else:
        for part in parts:
            yield from leaves(part, depth + 1)


def sizes(batch: Any) -> tuple[int, int]:
    """Its bytes, and those of them that are in tensors, which leave a worker through shared memory."""
    in_tensors = rest = 0
    for leaf in leaves(batch):
        for part in leaves(vars(leaf)) if hasattr(leaf, "__dict__") and not torch.is_tensor(leaf) else [leaf]:
            if torch.is_tensor(part):
                in_tensors += part.nbytes if part.layout == torch.strided and not part.is_nested else 0
            else:
                size = getattr(part, "nbytes", None)
                rest += size if isinstance(size, int) else sys.getsizeof(part)
    return in_tensors + rest, in_tensors


def digest(sample: Any) -> int:
    """Equal for equal samples, in any process."""
    hashed = hashlib.blake2b(digest_size=8)
    for leaf in leaves(sample):
        if torch.is_tensor(leaf) and leaf.layout == torch.strided and not leaf.is_nested:
            # A tensor's pickle holds its address.
            as_bytes = leaf.detach().cpu().reshape(-1).contiguous().view(torch.uint8)
            hashed.update(_bytes_of(as_bytes))
        else:
            try:
                hashed.update(pickle.dumps(leaf))
            except (pickle.PicklingError, TypeError, AttributeError):
                hashed.update(repr(leaf).encode(errors="replace"))
    return int.from_bytes(hashed.digest(), "little")


def _bytes_of(tensor: torch.Tensor) -> bytearray:
    copy = bytearray(tensor.numel())
    if copy:
        torch.frombuffer(copy, dtype=torch.uint8).copy_(tensor)
    return copy
