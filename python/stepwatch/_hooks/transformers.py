"""transformers' `generate()`. PyTorch's hooks time its Trainer."""

from __future__ import annotations

from types import ModuleType
from typing import Any

import torch

from .. import _containment, _core
from .calls import NO_SOURCE, Observation, time_calls

_guard = _containment.contained("cannot count the tokens that this version of transformers generates")


def _count_tokens(model: Any, inputs: Any = None, *args: object, **kwargs: Any) -> Observation:
    result = yield None
    rows = prompt_width = width = 0
    with _guard, torch._C.DisableTorchFunction():
        sequences = getattr(result, "sequences", result)
        if isinstance(sequences, torch.Tensor) and sequences.ndim == 2:
            rows, width = sequences.shape
            if model.config.is_encoder_decoder:
                inputs = kwargs.get("decoder_input_ids")
                prompt_width = 1 if inputs is None else inputs.shape[-1]
            elif (inputs := kwargs.get("input_ids") if inputs is None else inputs) is not None:
                prompt_width = inputs.shape[-1]
    _core.note_generated(rows, prompt_width, max(width - prompt_width, 0))


def install(utils: ModuleType) -> None:
    time_calls(utils.GenerationMixin, "generate", _core.GENERATION, source=NO_SOURCE, observer=_count_tokens)
