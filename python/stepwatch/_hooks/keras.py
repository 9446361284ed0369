"""Keras 3, on PyTorch and on JAX. It is given no callback, which could turn its asynchronous dispatch off."""

from __future__ import annotations

import functools
import itertools
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from .. import _containment, _core, _properties
from .._core import CHECKPOINT, FETCH, FORWARD, UPDATE
from .calls import NO_SOURCE, Observation, call_after, observe_calls, tag_iterator, time_calls, time_functions

_guard = _containment.contained("cannot follow this version of Keras")


class _Steps:
    """A compiled step hides its update, and one call of it may be several steps."""

    def __init__(self) -> None:
        self.at_once = 1
        self._has_updated = False

    def begin(self, *args: object, **kwargs: object) -> Observation:
        self._has_updated = False
        yield None

    def update(self, optimizer: object, /, *args: object, **kwargs: object) -> Observation:
        self._has_updated = True
        _properties.describe_optimizer(type(optimizer).__name__, "stock")
        yield None

    def end(self, *args: object, **kwargs: object) -> Observation:
        if not self._has_updated and _core.begin(UPDATE):
            _core.note_steps_at_once(self.at_once)
            _core.end(UPDATE)
        yield None


_steps = _Steps()


def _evaluate(*args: object, **kwargs: object) -> Observation:
    if _core.wants(FORWARD):
        with _core.scope("evaluation"):
            yield None


def _note_input(model: object, x: object = None, *args: object, **kwargs: object) -> Observation:
    """Advice on a DataLoader fits only where it is the job's own."""
    names = {cls.__name__ for cls in type(x).__mro__}
    _properties.remember(
        "setup.keras_input", "" if "DataLoader" in names else "PyDataset" if "PyDataset" in names else type(x).__name__
    )
    yield None


def _hook_trainer(trainer: type) -> None:
    observe_calls(trainer, "fit", _note_input)
    observe_calls(trainer, "evaluate", _evaluate)
    observe_calls(trainer, "predict", _evaluate)


def hook_callbacks(callback_list: ModuleType) -> None:
    observe_calls(callback_list.CallbackList, "on_train_batch_begin", _steps.begin)
    observe_calls(callback_list.CallbackList, "on_train_batch_end", _steps.end)


def hook_saving(saving_api: ModuleType) -> None:
    time_functions(saving_api, CHECKPOINT, "save_model", "save_weights")


def hook_torch_trainer(trainer: ModuleType) -> None:
    time_calls(trainer.optimizers_module.Optimizer, "apply", UPDATE, observer=_steps.update)
    _hook_trainer(trainer.Trainer)


class _Batches(map):  # type: ignore[type-arg]
    """Unlike `map`, it can be tagged. Unlike a generator, it adds no frame to the stack."""


def _count_samples(are_stacked: bool, batches: Any) -> object:
    """For several steps at once, batches come stacked, or at the end of an epoch as a list."""
    with _guard:
        flatten = sys.modules["keras"].tree.flatten
        if type(batches).__name__ == "PartialBatchList":
            _steps.at_once = len(batches)
            _core.note_samples(sum(len(flatten(batch)[0]) for batch in batches))
        else:
            shape = flatten(batches)[0].shape
            _steps.at_once = shape[0] if are_stacked else 1
            _core.note_samples(shape[0] * (shape[1] if are_stacked else 1))
    return batches


def _time_batches(cls: Any) -> None:
    """They come from a generator, which no hook can time."""
    untimed = cls._get_iterator
    fetch = _core.hook(next, FETCH)

    @functools.wraps(untimed)
    def timed(epochs: Any) -> Iterator[object]:
        batches = _Batches(functools.partial(_count_samples, epochs.steps_per_execution > 1), untimed(epochs))
        tag_iterator(batches, id(epochs), None, workers=0, pids=())
        return map(fetch, itertools.repeat(batches))

    cls._get_iterator = timed


def _time_program(model: Any) -> None:
    time_calls(model, "train_function", FORWARD, source=NO_SOURCE, training=True)


def hook_jax_trainer(trainer: ModuleType) -> None:
    call_after(trainer.Trainer, "make_train_function", _time_program, _guard)
    _hook_trainer(trainer.Trainer)
    _time_batches(trainer.JAXEpochIterator)
