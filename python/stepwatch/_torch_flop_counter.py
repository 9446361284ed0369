"""Runs a model under PyTorch's FlopCounterMode, and leaves no trace of it."""

from __future__ import annotations

import math
import random
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.flop_counter import FlopCounterMode

from . import _core, _hooks


class _BothPasses(nn.Module):
    """Backward belongs within the functional call, because checkpointed layers read their weights again."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, args: tuple[object, ...], kwargs: dict[str, object]) -> None:
        output = self.model(*args, **kwargs)
        if isinstance(output, Mapping) and output.get("loss") is not None:
            output = output["loss"]
        roots = [leaf for leaf in tree_leaves(output) if isinstance(leaf, torch.Tensor) and leaf.requires_grad]
        if roots:
            torch.autograd.backward(roots, [torch.ones_like(root) for root in roots])
        elif any(weight.requires_grad for weight in self.model.parameters()):
            raise _core.Error("the model's output has no tensor with a gradient; count a module that returns one")


class _OwnFlops(FlopCounterMode):
    """PyTorch counts an operation on DTensors whole, though this rank does only its part."""

    of_other_ranks = 0.0

    def _count_flops(self, operation: Any, result: Any, *arguments: Any) -> Any:
        before = self.get_total_flops()
        returned = super()._count_flops(operation, result, *arguments)  # type: ignore[no-untyped-call]
        first: Any = next(iter(tree_leaves(result)), None)
        placements = enumerate(getattr(first, "placements", ()))
        parts = math.prod(first.device_mesh.size(axis) for axis, each in placements if not each.is_replicate())
        self.of_other_ranks += (self.get_total_flops() - before) * (1 - 1 / parts)
        return returned


def _unwrapped(model: nn.Module) -> nn.Module:
    """DistributedDataParallel would enter collectives."""
    model = getattr(model, "_orig_mod", model)
    return _unwrapped(model.module) if isinstance(model, nn.parallel.DistributedDataParallel) else model


def _copy(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().clone().requires_grad_(tensor.requires_grad)


@contextmanager
def _without_trace(gpus: set[int]) -> Iterator[None]:
    with ExitStack() as stack:
        stack.callback(_core.enable_hooks, _hooks.are_enabled())
        _core.enable_hooks(False)
        stack.enter_context(torch.random.fork_rng(devices=gpus, device_type="cuda"))
        stack.callback(random.setstate, random.getstate())
        if numpy := sys.modules.get("numpy"):
            stack.callback(numpy.random.set_state, numpy.random.get_state())
        if "torch._dynamo" in sys.modules and hasattr(torch.compiler, "set_stance"):
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        yield


def count(model: nn.Module, args: tuple[object, ...], kwargs: dict[str, object]) -> int:
    if not isinstance(model, nn.Module):
        raise TypeError(f"count_flops takes an nn.Module and its inputs, not a {type(model).__name__}")
    passes = _BothPasses(_unwrapped(model))
    state = {name: _copy(tensor) for name, tensor in (*passes.named_parameters(), *passes.named_buffers())}
    inputs: Any = tree_map_only(torch.Tensor, _copy, (args, kwargs))
    gpus = {leaf.device.index for leaf in tree_leaves((state, inputs)) if getattr(leaf, "is_cuda", False)}
    with _without_trace(gpus), torch.enable_grad(), ExitStack() as stack:
        if not gpus:  # The counter has no formula for the CPU's fused attention.
            stack.enter_context(sdpa_kernel(SDPBackend.MATH))
        with _OwnFlops(display=False) as counter:
            torch.func.functional_call(passes, state, inputs)
    return int(counter.get_total_flops() - round(counter.of_other_ranks))
