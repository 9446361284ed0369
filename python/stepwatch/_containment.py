"""Keeps a failure of our Python code from reaching the job."""

from __future__ import annotations

from . import _core

# The phases whose hooks have failed, each with the reason.
unhooked: dict[str, str] = {}


class contained:  # noqa: N801
    """Turns a failure of ours into one warning. The report will call the `phases` that it costs unknown.

    Not a generator, which torch.compile would refuse if it met one.
    """

    def __init__(self, what: str, *, phases: tuple[str, ...] = ()) -> None:
        self._what = what
        self._phases = phases

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if not isinstance(error, Exception):
            return False
        reason = f"{self._what}: {type(error).__name__}: {error}".encode("unicode_escape").decode()
        _core.warn_once(f"{reason}; the job goes on")
        for phase in self._phases:
            if unhooked.get(phase) != reason:
                unhooked[phase] = reason
                _core.set_property(f"unhooked.{phase}", reason)
        return True


def contained_hook(module: str, *phases: str) -> contained:
    """For code that hooks `module` in order to time `phases`."""
    library = "PyTorch" if module == "torch" else module
    what = f"time {', '.join(phases)} in" if phases else "follow"
    return contained(f"cannot {what} this version of {library}", phases=phases)
