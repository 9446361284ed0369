"""The parts from which DataLoaderBenchmark builds its loaders."""

from __future__ import annotations

import array
import itertools
import pickle
import random
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch.utils.data import Dataset

from .._core import Error

_MAX_REJECTIONS = 10_000


class SerialisedList(Dataset[Any]):
    """A list in two buffers. Reading it changes no reference count, so forked workers copy none of its pages."""

    def __init__(self, items: list[Any]) -> None:
        self._bytes = bytearray()
        self._bounds = array.array("q", [0])
        for item in items:
            self._bytes += pickle.dumps(item, pickle.HIGHEST_PROTOCOL)
            self._bounds.append(len(self._bytes))

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def __getitem__(self, index: int) -> Any:
        index = range(len(self))[index]
        return pickle.loads(memoryview(self._bytes)[self._bounds[index] : self._bounds[index + 1]])


class Mapped(Dataset[Any]):
    """Where the mapper returns None, another sample stands in."""

    def __init__(self, dataset: Any, mapper: Callable[[Any], Any]) -> None:
        self._dataset = dataset
        self._mapper = mapper

    def __getitem__(self, index: Any) -> Any:
        for _ in range(_MAX_REJECTIONS):
            if (sample := self._mapper(self._dataset[index])) is not None:
                return sample
            index = random.randrange(len(self._dataset))
        raise Error(f"the mapper returned None for {_MAX_REJECTIONS:,} samples in a row")


def shuffled_shard(size: int, rank: int, world_size: int) -> Iterator[int]:
    """This rank's turns in one endless order, which all ranks derive alike."""
    generator = torch.Generator().manual_seed(0)
    epochs = (torch.randperm(size, generator=generator).tolist() for _ in itertools.count())
    return itertools.islice(itertools.chain.from_iterable(epochs), rank, None, world_size)


def repeated(sampler: Iterable[Any]) -> Iterator[Any]:
    while True:
        is_empty = True
        for index in sampler:
            is_empty = False
            yield index
        if is_empty:
            raise Error("the sampler is empty, or can be iterated only once")


def as_list(samples: list[Any]) -> list[Any]:
    return samples


def as_nothing(samples: list[Any]) -> None:
    return None
