"""Prints the time of one method of a loaded run, and how far it raises the resident memory."""

import ctypes
import json
import sys
import time
from pathlib import Path

import numpy  # noqa: F401  Importing it is no part of the cost.

import stepwatch


def peak_mb() -> float:
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


method = getattr(stepwatch.load(sys.argv[1]), sys.argv[2])
# What loading has freed would hide some of the cost, and so would its peak.
ctypes.CDLL(None).malloc_trim(0)
Path("/proc/self/clear_refs").write_text("5")
before_mb, begin = peak_mb(), time.perf_counter()
columns = method()
print(json.dumps({"seconds": time.perf_counter() - begin, "peak_mb": peak_mb() - before_mb}))
