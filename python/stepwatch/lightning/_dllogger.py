"""The two lines that NVIDIA's DLLogger writes for metrics at step `()`. Times are in UTC."""

from __future__ import annotations

import json
from datetime import datetime


def file_line(metrics: dict[str, float], now: datetime, start: datetime) -> str:
    times = {"timestamp": str(now.timestamp()), "datetime": str(now), "elapsedtime": str((now - start).total_seconds())}
    return "DLLL " + json.dumps({**times, "type": "LOG", "step": [], "data": metrics})


def stdout_line(metrics: dict[str, float], now: datetime) -> str:
    # The last space stands before a unit, and these have none.
    figures = "".join(f" {tag} : {value} " for tag, value in metrics.items())
    return f"DLL {now.astimezone().replace(tzinfo=None)} - (){figures}"
