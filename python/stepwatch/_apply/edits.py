"""A change, and the lines of the job at which it was made."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from types import FrameType
from typing import Any, NamedTuple

from .. import _frames, _patching, _properties, _torch_compile
from .._optional import LIGHTNING_PACKAGES


class _Trainer(NamedTuple):
    """A framework that makes some settings itself, from the arguments of one call."""

    modules: tuple[str, ...]
    call: str
    targets: tuple[str, ...]
    arguments: dict[str, str]  # By a setting, or by one of its values.


_TRAINERS = (
    _Trainer(
        ("transformers.trainer",),
        "TrainingArguments",
        ("transformers.training_args:TrainingArguments.__post_init__",),
        {
            "num_workers": "dataloader_num_workers={}",
            "persistent_workers": "dataloader_persistent_workers={}",
            "prefetch_factor": "dataloader_prefetch_factor={}",
            "pin_memory": "dataloader_pin_memory={}",
            "gradient_checkpointing": "gradient_checkpointing={}",
            "fused": 'optim="adamw_torch_fused"',
            "tf32": "tf32={}",
            "autocast=bfloat16": "bf16=True",
            "autocast=false": "bf16=False, fp16=False",
            "compile": "torch_compile={}",
        },
    ),
    _Trainer(
        tuple(f"{package}.trainer" for package in LIGHTNING_PACKAGES),
        "Trainer",
        tuple(f"{package}.trainer.trainer:Trainer.__init__" for package in LIGHTNING_PACKAGES),
        {
            "detect_anomaly": "detect_anomaly={}",
            "cudnn_benchmark": "benchmark={}",
            "autocast=bfloat16": 'precision="bf16-mixed"',
            "autocast=false": 'precision="32-true"',
        },
    ),
)

_where_called: dict[str, str] = {}  # By a trainer's `call`.


def where(frame: FrameType | None = None, line: int | None = None) -> str:
    """By default, the innermost line of the job's own code. A job that is an installed package has none."""
    frame = frame or next(_frames.own_frames(), None)
    return f"{frame.f_code.co_filename}:{line or frame.f_lineno} in {frame.f_code.co_name}" if frame else ""


class Change:
    def __init__(self, setting: str, text: str) -> None:
        self.setting = setting
        self._text = text
        self.value: Any = int(text) if text.isdigit() else {"true": True, "false": False}.get(text, text)
        self._edits: dict[str, None] = {}
        self._reason = "nothing to change"
        _properties.remember(f"apply.{setting}", text)

    def __str__(self) -> str:
        return f"{self.setting}={self._text}"

    def note_made(self, code: str, *, call: str = "", at: str = "") -> None:
        """From where it is made. `code` is an argument of `call`, or else says what to do at the line."""
        below_job = itertools.takewhile(lambda frame: not _frames.is_own(frame), _frames.frames())
        callers = [_frames.module_of(frame) for frame in below_job]
        for trainer in _TRAINERS:
            argument = trainer.arguments.get(str(self)) or trainer.arguments.get(self.setting)
            if argument and any(caller.startswith(trainer.modules) for caller in callers):
                code, call, at = argument.format(self.value), trainer.call, _where_called.get(trainer.call, "")
        place = (at or where()).encode(errors="backslashreplace").decode().replace("\n", "\\n")
        self._edits[f"{call}\t{code}\t{place}\n"] = None
        _properties.remember(f"apply_edits.{self.setting}", "".join(self._edits))

    def note_refused(self, reason: str) -> None:
        self._reason = reason
        _properties.remember(f"apply_refusal.{self.setting}", reason)

    def why_not_made(self) -> str | None:
        return None if self._edits else self._reason


def install() -> None:
    for trainer in _TRAINERS:

        def note_call(original: Callable[..., Any], /, *args: Any, _call: str = trainer.call, **kwargs: Any) -> Any:
            _where_called[_call] = where()
            return original(*args, **kwargs)

        for target in trainer.targets:
            _patching.wrap_when_imported(target, note_call, "find the trainer's arguments")


_torch_compile.never_compile(globals())
