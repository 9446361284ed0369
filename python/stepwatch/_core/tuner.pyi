import enum
from collections.abc import Callable, Sequence
from typing import final

def progress_line(label: str, share: float, columns: int, /) -> str: ...

@final
class Stage:
    def __init__(self, label: str, mean_s: float, p5_s: float, p95_s: float, /) -> None: ...

def report_stages(
    dataset: Stage,
    mapper: Stage,
    loaders: Sequence[Stage],
    configured: Stage,
    without_transfer: Stage,
    ranks: Sequence[Stage],
    workers: int,
    batch_size: int,
) -> tuple[str, str]: ...

@final
class Setting:
    workers: int
    prefetch: int
    persistent: bool
    pinned: bool
    def __init__(self, workers: int, prefetch: int, persistent: bool, pinned: bool) -> None: ...

@final
class TrialPlan:
    setting: Setting
    first_batch: int
    to_device: bool

@final
class TrialMeter:
    workers: list[int]
    def __init__(self, plan: TrialPlan, /) -> None: ...
    def on_batch(self) -> None: ...
    def on_epoch_end(self) -> None: ...
    def is_done(self) -> bool: ...
    def result(self, batch_bytes: float, shared_bytes: float, collating_s: float, /) -> bytes: ...

def become_subreaper() -> None: ...

class Sharding(enum.Enum):
    MAP_STYLE = 0
    SHARDED = 1
    DUPLICATED = 2
    RESHUFFLED = 3

def detect_sharding(read: Callable[[int, bool, int], tuple[list[list[int]], bool]], /) -> Sharding: ...

class GpuState(enum.Enum):
    ABSENT = 0
    USABLE = 1
    TAKEN = 2

@final
class TuningResult:
    workers: int
    def add_note(self, note: str, /) -> None: ...
    def text(self) -> str: ...
    def json(self) -> str: ...

def tune(
    run: Callable[[TrialPlan], bytes | None],
    given: Setting,
    step_s: float,
    budget_s: float,
    deadline_s: float,
    epoch_batches: int | None,
    batch_size: int | None,
    sharding: Sharding,
    gpu: GpuState,
    local_ranks: int | None,
    likely_local_ranks: int,
) -> TuningResult: ...
