"""What the callbacks need of Lightning."""

from __future__ import annotations

from typing import Any

from .. import _optional

_packages = _optional.import_installed(*_optional.LIGHTNING_PACKAGES, needed_by="stepwatch.lightning")


class Callback(*dict.fromkeys(package.Callback for package in _packages)):  # type: ignore[misc]
    """A callback of each package that is installed. Their classes are alike, but unrelated."""

    @property
    def state_key(self) -> str:
        # No state is saved. But to one package the other's `state_dict` looks like an override, and it refuses two
        # such callbacks with one key.
        return f"{type(self).__qualname__}-{id(self)}"


def step_under_way(trainer: Any) -> int:
    """At a batch's start, its step, counted from 1 as `log_every_n_steps` counts."""
    if trainer.lightning_module.automatic_optimization:
        return int(trainer.global_step) + 1
    return int(trainer.fit_loop.total_batch_idx) + 1  # Here `global_step` counts every optimizer's updates.


def is_logging_step(trainer: Any, step: int) -> bool:
    interval = trainer.log_every_n_steps
    return bool(interval and (step % interval == 0 or trainer.should_stop))


def log(trainer: Any, metrics: dict[str, float], step: int) -> None:
    if metrics and trainer.is_global_zero:
        for logger in trainer.loggers:
            logger.log_metrics(dict(metrics), step=step)
