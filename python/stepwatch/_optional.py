"""Packages that only some features need, such as the frameworks of callbacks. None of them is a dependency."""

from __future__ import annotations

import importlib
from typing import Any

LIGHTNING_PACKAGES = ("lightning.pytorch", "pytorch_lightning")


def import_installed(*names: str, needed_by: str) -> list[Any]:
    """Those of the modules that can be imported. Raises ImportError, with each one's reason, if none can."""
    modules, errors = [], []
    for name in names:
        try:
            modules.append(importlib.import_module(name))
        except ImportError as error:
            errors.append(error)
    if not modules:
        reasons = "; ".join(map(str, errors))
        raise ImportError(f"{needed_by} needs {' or '.join(names)} ({reasons})") from errors[0]
    return modules
