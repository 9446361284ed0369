"""The figures of the latest steps, while the job runs."""

from __future__ import annotations

from _thread import _local  # It is threading.local, without the time that importing threading takes.

from . import _containment
from ._core import callbacks

_thread_state = _local()


def figures_from(steps: callbacks.RecentSteps) -> dict[str, float]:
    figures = steps.take()
    for phase in _containment.unhooked:  # Unknown, not zero.
        figures.pop(f"{phase}_share", None)
    return figures


def recent() -> dict[str, float]:
    """Step time, throughput and phase shares of the steps that this thread has finished since its last call.

    They are this rank's own. The dict is empty if there are no such steps, or if nothing is being recorded.
    """
    if not hasattr(_thread_state, "steps"):
        _thread_state.steps = callbacks.RecentSteps()
    return figures_from(_thread_state.steps)
