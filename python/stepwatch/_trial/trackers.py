"""Keeps a trial out of the user's experiment trackers."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .. import _patching
from .._optional import LIGHTNING_PACKAGES

# These log into the folder that is their first argument, which has this name.
_LOCAL_LOGGERS = {
    "torch.utils.tensorboard.writer:FileWriter.__init__": "log_dir",
    "tensorboardX.writer:FileWriter.__init__": "logdir",
    **{
        f"{package}.loggers.{logger}.__init__": "save_dir"
        for package in LIGHTNING_PACKAGES
        for logger in ("tensorboard:TensorBoardLogger", "csv_logs:CSVLogger")
    },
}


def _log_into(
    folder: Path, name: str, original: Callable[..., None], /, logger: object, *args: Any, **kwargs: Any
) -> None:
    kwargs.pop(name, None)
    original(logger, str(folder), *args[1:], **kwargs)


def _init_disabled(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return original(*args, **{**kwargs, "mode": "disabled"})


def switch_off(folder: Path) -> None:
    os.environ.update(
        WANDB_MODE="disabled",
        SWANLAB_MODE="disabled",
        NEPTUNE_MODE="debug",
        COMET_AUTO_LOG_DISABLE="1",
        CLEARML_OFFLINE_MODE="1",
        DISABLE_MLFLOW_INTEGRATION="TRUE",  # That of transformers.
        MLFLOW_TRACKING_URI=(folder / "mlruns").as_uri(),
        MLFLOW_ALLOW_FILE_STORE="true",
    )
    _patching.wrap_when_imported("wandb:init", _init_disabled, "switch tracking off")  # Its argument would win.
    for target, name in _LOCAL_LOGGERS.items():
        _patching.wrap_when_imported(target, functools.partial(_log_into, folder / "logs", name), "move the logs")
