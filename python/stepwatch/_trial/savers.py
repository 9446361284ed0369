"""The functions that save checkpoints, which a trial leaves out."""

from __future__ import annotations

import functools
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from .. import _patching, _torch_compile
from .._optional import LIGHTNING_PACKAGES
from .files import FileGuard

# These write one file without Python's `open`, and also serve to cache data. Each has its path's position and name.
_OF_ONE_FILE = {
    "torch.serialization:save": (1, "f"),
    "torch.jit._script:RecursiveScriptModule.save": (1, "f"),
    "safetensors.torch:save_file": (1, "filename"),
}
_OF_CHECKPOINTS = (
    "torch.distributed.checkpoint:save",
    *(f"{package}.trainer.trainer:Trainer.save_checkpoint" for package in LIGHTNING_PACKAGES),
    *(f"{package}.strategies.strategy:Strategy.remove_checkpoint" for package in LIGHTNING_PACKAGES),
    *(f"{package}.callbacks.model_checkpoint:ModelCheckpoint._link_checkpoint" for package in LIGHTNING_PACKAGES),
    "lightning.fabric.fabric:Fabric.save",
    *(f"transformers.trainer:Trainer.{name}" for name in ("_save_checkpoint", "save_model", "init_hf_repo")),
    *(f"accelerate.accelerator:Accelerator.{name}" for name in ("save_state", "save_model")),
    *(f"deepspeed.runtime.engine:DeepSpeedEngine.{name}" for name in ("save_checkpoint", "save_16bit_model")),
    "megatron.core.dist_checkpointing.serialization:save",
    *(f"keras.src.saving.saving_api:{name}" for name in ("save_model", "save_weights")),
)
# A job may also call these to convert a model before it trains.
_OF_MODELS = (
    "transformers.modeling_utils:PreTrainedModel.save_pretrained",
    "peft.peft_model:PeftModel.save_pretrained",
)


def _if_data(
    guard: FileGuard, argument: tuple[int, str], original: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    path = guard.resolve(_patching.argument(args, kwargs, *argument))
    may_save = path is None or (not guard.journal.is_saving() and guard.may_write(path))
    return original(*args, **kwargs) if may_save else None


def _skip(*args: object, **kwargs: object) -> None:
    pass


def _skip_in_background(*args: object, **kwargs: object) -> Future[None]:
    done: Future[None] = Future()
    done.set_result(None)
    return done


def install(guard: FileGuard) -> None:
    wrappers: dict[str, Callable[..., Any]] = {
        **{target: functools.partial(_if_data, guard, argument) for target, argument in _OF_ONE_FILE.items()},
        **dict.fromkeys(_OF_MODELS, functools.partial(_if_data, guard, (1, "save_directory"))),
        **dict.fromkeys(_OF_CHECKPOINTS, _skip),
        "torch.distributed.checkpoint:async_save": _skip_in_background,
    }
    for target, wrapper in wrappers.items():
        _patching.wrap_when_imported(target, wrapper, "keep a trial from saving checkpoints")


_torch_compile.never_compile(globals())
