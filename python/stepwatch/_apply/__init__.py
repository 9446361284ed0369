"""Makes the changes of `stepwatch run --apply` and of a trial, and logs the edit that would make each for good.

To add a setting, give it a row here and one in src/trials/settings.cpp, which checks its values.
"""

from __future__ import annotations

from collections.abc import Callable

from .. import _containment, _core, _step_listeners
from . import edits, loaders, models, optimizers, switches
from .edits import Change

_SETTINGS: dict[str, Callable[[Change], None]] = {
    "num_workers": loaders.set_argument,
    "persistent_workers": loaders.set_argument,
    "prefetch_factor": loaders.set_argument,
    "pin_memory": loaders.set_argument,
    "threads": switches.set_threads,
    "detect_anomaly": switches.stop_detecting_anomalies,
    "gradient_checkpointing": models.stop_checkpointing,
    "fused": optimizers.fuse,
    "gc_freeze": switches.freeze_collector,
    "flush_denormal": switches.flush_denormals,
    "tf32": switches.set_tf32,
    "cudnn_benchmark": switches.set_cudnn_benchmark,
    "autocast": models.set_autocast,
    "compile": models.compile_models,
}


def _warn_of_unmade(changes: list[Change]) -> None:
    """The report says so too, but a job may run for days."""
    if unmade := [f"{change} ({reason})" for change in changes if (reason := change.why_not_made())]:
        _core.warn_once(f"by the first step, --apply has not made {', '.join(unmade)}")


def install(request: str) -> None:
    """`request` has SETTING=VALUE for each change, with spaces between."""
    edits.install()
    changes = [Change(*each.split("=")) for each in request.split()]
    for change in changes:
        with _containment.contained(f"cannot apply {change}"):
            _SETTINGS[change.setting](change)
    _step_listeners.after_first(lambda: _warn_of_unmade(changes))
