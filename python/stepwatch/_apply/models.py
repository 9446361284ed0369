"""How the job's models are run. A model is a module with trained parameters that the job itself calls."""

from __future__ import annotations

import dataclasses
import functools
import weakref
from collections.abc import Callable
from typing import Any

from .. import _containment, _patching, _torch_compile
from .._import_callbacks import when_imported
from .edits import Change

_Call = Callable[..., Any]


def at_first_call(callback: Callable[[Any], None]) -> None:
    """Of each module that the job calls before its second step."""

    def listen(torch: object) -> None:
        from .._hooks.torch.inspection import state

        state.model_listeners.append(callback)

    when_imported("torch", listen)


def _is_lightning(model: object) -> bool:
    return any(cls.__name__ == "LightningModule" for cls in type(model).__mro__)


def _decorate(model: Any, decorator: Callable[[_Call], _Call]) -> None:
    """Not through `forward`: a copy of the model, as for a moving average, would go on calling the original's."""
    if _is_lightning(model):
        type(model).training_step = decorator(type(model).training_step)
        return
    if (call := model._compiled_call_impl) is None:
        reference = weakref.ref(model)

        def call(*args: Any, **kwargs: Any) -> Any:
            return reference()._call_impl(*args, **kwargs)  # type: ignore[union-attr]

    model._compiled_call_impl = decorator(call)  # As `Module.compile` does. Copies and pickles leave it out.


def _change_models(change: Change, make: Callable[[Any], None]) -> None:
    def on_module(module: Any) -> None:
        from .._hooks.torch.inspection import state

        with _containment.contained(f"cannot apply {change}"):
            trained = set(map(id, state.trained_parameters()))  # A GAN may have frozen this one for the moment.
            if any(parameter.requires_grad or id(parameter) in trained for parameter in module.parameters()):
                make(module)

    at_first_call(on_module)


def _compiled_for_training(call: _Call) -> _Call:
    """Evaluation and generation would each be compiled anew, later than a trial can see."""
    torch = _patching.torch()
    compiled = torch.compile(call)

    @functools.wraps(call, updated=())
    def choose(*args: Any, **kwargs: Any) -> Any:
        return (compiled if torch.is_grad_enabled() else call)(*args, **kwargs)

    return choose


def compile_models(change: Change) -> None:
    def make(model: Any) -> None:
        if any(type(part).__name__ == "OptimizedModule" for part in model.modules()) or _is_compiled(model):
            return
        _decorate(model, _compiled_for_training)
        change.note_made(f"train with torch.compile(model) in place of the {type(model).__name__}")

    _change_models(change, make)


def _is_compiled(model: Any) -> bool:
    return hasattr(model._compiled_call_impl, "_torchdynamo_orig_callable") or bool(vars(model).get("_compiler_ctx"))


def _in_bfloat16(device: str, call: _Call) -> _Call:
    """Results are float32 again, so that the loss and the code around it work as before."""
    torch = _patching.torch()

    def widened(result: Any) -> Any:
        if dataclasses.is_dataclass(result) and hasattr(result, "__dict__"):
            vars(result).update(torch.utils._pytree.tree_map(widened, vars(result)))
        return result.float() if torch.is_tensor(result) and result.dtype == torch.bfloat16 else result

    @functools.wraps(call, updated=())
    def under_autocast(*args: Any, **kwargs: Any) -> Any:
        with torch.autocast(device, dtype=torch.bfloat16):
            return torch.utils._pytree.tree_map(widened, call(*args, **kwargs))

    return under_autocast


def _start_autocast(change: Change) -> None:
    def make(model: Any) -> None:
        torch, parameter = _patching.torch(), next(model.parameters())
        device = parameter.device.type
        if parameter.dtype != torch.float32 or torch.is_autocast_enabled(device):
            change.note_refused("the model doesn't compute in float32")
            return
        _decorate(model, functools.partial(_in_bfloat16, device))
        change.note_made(
            f'call the model within torch.autocast("{device}", dtype=torch.bfloat16), and .float() its results'
        )

    _change_models(change, make)


def _stop_autocast(change: Change) -> None:
    has_noted = False

    def enter(original: _Call, context: Any) -> Any:
        nonlocal has_noted
        if context._enabled and not has_noted and not _torch_compile.is_traced():
            has_noted = True
            change.note_made("enabled=False", call="torch.autocast")
        context._enabled = False
        return original(context)

    _patching.wrap_when_imported("torch:autocast.__enter__", enter, "turn autocast off")


def set_autocast(change: Change) -> None:
    (_start_autocast if change.value else _stop_autocast)(change)


def stop_checkpointing(change: Change) -> None:
    def keep_off(original: _Call, model: object, enable: bool = True, *args: Any, **kwargs: Any) -> None:
        if enable:
            change.note_made("remove what turns gradient checkpointing on")
        original(model, False, *args, **kwargs)

    target = "transformers.modeling_utils:PreTrainedModel._set_gradient_checkpointing"
    _patching.wrap_when_imported(target, keep_off, "turn checkpointing off")
