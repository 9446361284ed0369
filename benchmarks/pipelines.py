"""Follows the advice for pipelines of two stages, and holds the predicted speed-up against the measured one."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from harness import JOBS, TWO_RANKS, Row

import stepwatch

ROUNDS = 5
MODELS = ("linear", "transformer", "convolution")
# Each shape is the layers of 8 on the first stage, and the micro-batches.
FIXED = "4-4"
FAULTS = {
    "1 micro-batch, to 4": ("4-1", "pipeline_bubble"),
    "6 and 2 layers, to 4 and 4": ("6-4", "straggler"),
    "2 and 6 layers, to 4 and 4": ("2-4", "straggler"),
}


def measure(scratch: Path, build: Path) -> Iterator[Row]:
    shapes = [FIXED, *(shape for shape, _ in FAULTS.values())]
    names = [f"{model}-{shape}-{i}" for model in MODELS for i in range(ROUNDS) for shape in shapes]
    command = [sys.executable, *TWO_RANKS, JOBS / "pipeline_stages.py", scratch, *names]
    subprocess.run(list(map(str, command)), capture_output=True, check=True)
    reports = {name: stepwatch.load(scratch / name).summary() for name in names}
    for model in MODELS:
        for what, (shape, cause) in FAULTS.items():
            predictions, gains = [], []
            for i in range(ROUNDS):
                before, after = reports[f"{model}-{shape}-{i}"], reports[f"{model}-{FIXED}-{i}"]
                # A cause that goes unnamed is a prediction of no gain.
                predictions.append(next((one["speedup"] for one in before["findings"] if one["cause"] == cause), 1))
                gains.append(before["step_ms"]["p50"] / after["step_ms"]["p50"])
            predicted, measured = median(predictions), median(gains)
            error = predicted / measured - 1
            spread = f"Measured: {measured:.2f}x ({min(gains):.2f} to {max(gains):.2f})"
            yield Row(
                f"{model}: {what}", f"Predicted {predicted:.2f}x, {error:+.0%}", spread, "15%", abs(error) <= 0.15
            )
