"""The FLOPs of a step, for MFU."""

from __future__ import annotations

from typing import TYPE_CHECKING

from . import _core

if TYPE_CHECKING:
    from torch import nn

_TORCH_DTYPES = {
    "float32": "fp32",
    "float16": "fp16",
    "bfloat16": "bf16",
    "float8_e4m3fn": "fp8",
    "float8_e5m2": "fp8",
}


def dtype_name(dtype: object) -> str:
    name = str(dtype).removeprefix("torch.")
    return _TORCH_DTYPES.get(name, name)


def set_flops(per_step: float, *, dtype: object = "bf16", peak_tflops: float | None = None) -> None:
    """Give this rank's FLOPs in one step, with all its micro-batches, for this and later recordings.

    `dtype` is that of the matrix products: "fp32", "tf32", "fp16", "bf16", "fp8" or a `torch.dtype`. It picks
    the GPU's dense peak from a table, unless `peak_tflops` gives one device's peak.
    """
    _core.set_flops(float(per_step), dtype_name(dtype), peak_tflops)


def count_flops(model: nn.Module, /, *args: object, **kwargs: object) -> int:
    """The FLOPs of `model(*args, **kwargs)` and its backward pass, by PyTorch's FlopCounterMode.

    It runs both once, uncompiled, on copies of the weights, buffers and inputs. Gradients and random states stay
    as they were, and the passes are not recorded.
    """
    from ._torch_flop_counter import count

    return count(model, args, kwargs)
