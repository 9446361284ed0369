"""The job's models and optimizers, and the tensors that they hold. Nothing is kept alive."""

from __future__ import annotations

import functools
import itertools
import weakref
from collections.abc import Callable, Iterable
from typing import Any

import torch

from .... import _torch_compile

_MAX_NEW_VERSION = 6

_models: dict[int, weakref.ref[Any]] = {}
_optimizers: dict[int, weakref.ref[Any]] = {}

model_listeners: list[Callable[[Any], None]] = []  # Each gets a model just before its first call.


def _remember(table: dict[int, weakref.ref[Any]], value: object) -> None:
    """A WeakValueDictionary would run Python when the value dies, which the job's debugger would see."""
    table[id(value)] = weakref.ref(value, functools.partial(table.pop, id(value)))


def _alive(table: dict[int, weakref.ref[Any]]) -> list[Any]:
    return [value for reference in list(table.values()) if (value := reference()) is not None]


def add_model(model: torch.nn.Module) -> None:
    is_new = id(model) not in _models
    _remember(_models, model)
    for listener in model_listeners if is_new else ():
        listener(model)


def add_optimizer(optimizer: torch.optim.Optimizer) -> None:
    _remember(_optimizers, optimizer)


def models() -> list[torch.nn.Module]:
    return _alive(_models)


def optimizers() -> list[torch.optim.Optimizer]:
    return _alive(_optimizers)


def _distinct(objects: Iterable[Any]) -> list[Any]:
    return list({id(each): each for each in objects if each is not None}.values())


def modules() -> list[Any]:
    """Through their attributes, since the job may have overridden any method."""
    found: dict[int, Any] = {}
    unvisited = models()
    while unvisited:
        module = unvisited.pop()
        if module is not None and id(module) not in found:
            found[id(module)] = module
            unvisited += vars(module).get("_modules", {}).values()
    return list(found.values())


def _own_attribute(optimizer: object, name: str, default: object) -> Any:
    """As `vars` has it. But that would give the optimizer a dict, which slows every later use of its attributes."""
    if any(name in vars(base) for base in type(optimizer).__mro__):
        return vars(optimizer).get(name, default)
    try:
        return object.__getattribute__(optimizer, name)
    except AttributeError:
        return default


def _parameters_of(optimizer: torch.optim.Optimizer) -> list[torch.Tensor]:
    """A wrapper around an optimizer has none of its own."""
    return [parameter for group in _own_attribute(optimizer, "param_groups", ()) for parameter in group["params"]]


def _parameters_of_models() -> Iterable[torch.Tensor]:
    return (parameter for module in modules() for parameter in vars(module).get("_parameters", {}).values())


def is_for_new_model(optimizer: torch.optim.Optimizer) -> bool:
    """Not if its parameters were trained before, or are plain tensors, such as an image that is optimised.

    Each change in place counts a tensor's version up, and initialising or loading it makes only a few. Fused updates
    and those through `.data` count nothing, so the first model and the optimizers' states are asked too.
    """
    with torch._C.DisableTorchFunction():
        own = [
            each for each in _parameters_of(optimizer) if isinstance(each, torch.nn.Parameter) and each.requires_grad
        ]
        if not own or any(not each.is_inference() and each._version > _MAX_NEW_VERSION for each in own):
            return False
    with_state = (parameter for other in _alive(_optimizers) for parameter in _own_attribute(other, "state", ()))
    return set(map(id, own)).isdisjoint(map(id, itertools.chain(with_state, _parameters_of_models())))


def trained_parameters() -> list[torch.Tensor]:
    return _distinct(parameter for optimizer in _alive(_optimizers) for parameter in _parameters_of(optimizer))


def describe_trained() -> dict[int, tuple[int, int]]:
    """By each parameter's id: its elements, and the id of its optimizer, or 0 if several have it."""
    found: dict[int, tuple[int, int]] = {}
    with torch._C.DisableTorchFunction():
        for optimizer in _alive(_optimizers):
            for parameter in _parameters_of(optimizer):
                found[id(parameter)] = (parameter.numel(), 0 if id(parameter) in found else id(optimizer))
    return found


def parameters() -> list[torch.Tensor]:
    return _distinct([*_parameters_of_models(), *trained_parameters()])


def optimizer_state() -> list[torch.Tensor]:
    states = (each for optimizer in _alive(_optimizers) for each in _own_attribute(optimizer, "state", {}).values())
    values = (value for state in states if isinstance(state, dict) for value in state.values())
    parts = (part for value in values for part in (value if type(value) is list else (value,)))  # As of LBFGS.
    return _distinct(part for part in parts if isinstance(part, torch.Tensor))


_torch_compile.never_compile(globals())
