"""PyTorch's GPU: when it begins to use CUDA, which device and stream get its work, and waiting for that work."""

from __future__ import annotations

import sys
from types import ModuleType

from . import _containment, _core, _torch_compile
from ._import_callbacks import when_imported

_FAILURE = "cannot time the GPU in this version of PyTorch"


def synchronize() -> None:
    _core.synchronize_device()
    cuda = sys.modules.get("torch.cuda")
    if cuda is not None and cuda.is_initialized() and sys.modules["torch"].version.hip is not None:
        cuda.synchronize()  # The core knows only NVIDIA's driver.


def _wait_for_cuda(torch: ModuleType) -> None:
    def on_initialised() -> None:
        with _containment.contained(_FAILURE):
            _core.use_cuda(torch._C._cuda_getCurrentRawStream)
            _core.watch_torch_memory(torch._C._cuda_memoryStats)
            _core.follow_working_gpu(torch.cuda._exchange_device, torch.cuda._maybe_exchange_device)

    with _containment.contained(_FAILURE):
        if torch.version.hip is None:
            torch.cuda._lazy_call(on_initialised)


def install() -> None:
    when_imported("torch", _wait_for_cuda)


_torch_compile.never_compile(globals())
