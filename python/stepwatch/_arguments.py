"""Checks of the numbers that users pass."""

from __future__ import annotations

import math
import operator


def count(name: str, value: int, min_value: int = 0) -> int:
    if operator.index(value) < min_value:
        raise ValueError(f"{name} must be at least {min_value}, not {value}")
    return operator.index(value)


def positive(name: str, value: float) -> float:
    if not math.isfinite(value) or value <= 0:
        raise ValueError(f"{name} must be above 0, not {str(float(value)).removesuffix('.0')}")
    return float(value)


def seconds(name: str, value: float, *, allow_inf: bool = False) -> float:
    if not value > 0 or (value == float("inf") and not allow_inf):
        raise ValueError(f"{name} must be a positive number of seconds, not {value}")
    return float(value)
