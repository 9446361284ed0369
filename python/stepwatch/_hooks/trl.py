"""TRL's online trainers, such as GRPO's. They put a ProfilingContext around each part of a rollout."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch

from .. import _containment, _core, _properties
from .calls import Observation, observe_calls

_guard = _containment.contained("cannot follow the rollouts of this version of TRL")

_ENGINES = {
    "vLLM.generate": "vllm",
    "transformers.generate_batch": "transformers",
    "transformers.generate": "transformers",
}
_SCOPES = {"_calculate_rewards": "rewards", "sync_weights": "sync_weights"}
_LOG_PROBABILITIES = "_get_per_token_logps_and_entropies"


class _Open(threading.local):
    def __init__(self) -> None:
        self.contexts: dict[int, tuple[str, Callable[[], object]]] = {}  # By id: its name, and what ends it.


_open = _Open()


def _end_generation() -> None:
    _core.note_generated(0, 0, 0)
    _core.end(_core.GENERATION)


def _begin(name: str) -> Callable[[], object] | None:
    if name in _ENGINES:
        _properties.remember("setup.rollouts", _ENGINES[name])
        # `generate()` has a hook of its own, which counts its tokens.
        return _end_generation if name != "transformers.generate" and _core.begin(_core.GENERATION) else None
    if name == _LOG_PROBABILITIES:
        label = None if torch.is_grad_enabled() else "reference"
    elif any(outer == "_calculate_rewards" for outer, _ in _open.contexts.values()):
        label = f"reward: {name}"  # A bare name could be a phase's.
    else:
        label = _SCOPES.get(name)
    if label is None or not _core.wants(_core.COMPILE):
        return None
    scope = _core.scope(label)
    scope.__enter__()
    return functools.partial(scope.__exit__, None, None, None)


def _enter(context: Any) -> Observation:
    with _guard:
        name = context.name.partition(".")[2]  # It begins with the trainer's class.
        if end := _begin(name):
            _open.contexts[id(context)] = (name, end)
    yield None


def _exit(context: object, *exception: object) -> Observation:
    if begun := _open.contexts.pop(id(context), None):
        begun[1]()
    yield None


def install(profiling: ModuleType) -> None:
    observe_calls(profiling.ProfilingContext, "__exit__", _exit)
    observe_calls(profiling.ProfilingContext, "__enter__", _enter)
