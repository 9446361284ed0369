"""Keeps a trial out of the user's experiment trackers."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .. import _patching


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
