"""What the GPUUtilizationTrackers of Lightning and torchpack share."""

from __future__ import annotations

import operator
import warnings
from collections.abc import Sequence

from ._core import callbacks


def make_meter(devices: Sequence[int | str] | None) -> callbacks.UtilizationMeter:
    if devices is None:
        return callbacks.UtilizationMeter(None)
    if isinstance(devices, (int, str)):
        raise TypeError(f"devices must be a list of indices or UUIDs, such as [0, 1], not {devices!r}")
    names = [name if isinstance(name, str) else str(operator.index(name)) for name in devices]
    return callbacks.UtilizationMeter(names)


def end_epoch(meter: callbacks.UtilizationMeter) -> dict[str, float]:
    metrics = meter.end_epoch()
    for warning in meter.take_warnings():
        warnings.warn(warning, stacklevel=1)
    return metrics
