"""What /proc says about processes."""

from contextlib import suppress
from pathlib import Path


def status(pid):
    """Its name, its state as `ps` shows it, and its parent. A process that is gone counts as a zombie."""
    with suppress(FileNotFoundError, ProcessLookupError):
        head, _, tail = Path(f"/proc/{pid}/stat").read_text(errors="replace").rpartition(") ")
        return head.partition("(")[2], tail[0], int(tail.split()[1])
    return "", "Z", 0


def state(pid):
    return status(pid)[1]


def children(parent, name=None):
    statuses = {int(path.name): status(path.name) for path in Path("/proc").glob("[0-9]*")}
    return [pid for pid, (called, _, of) in statuses.items() if of == parent and name in (None, called)]
