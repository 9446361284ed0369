"""The files and folders that trials have made. All their processes add to one list, which src/cli/journal.cpp reads."""

from __future__ import annotations

import os
import stat
import time
from pathlib import Path

from .. import _frames, _step_listeners, _torch_compile

# An entry is one of these, a path, and a zero byte.
_TRANSIENT = "t"  # It is removed after the trial: a later one, or the real run, could resume from it.
_PREPARED = "p"  # It was made before training, perhaps as data. It stays, and the user is told.
_CACHED = "c"  # It stays.

_CACHING_MODULES = ("torch.utils.data.", "datasets.")
_open = open  # As it is before files.py replaces it.


def is_called_by(modules: tuple[str, ...]) -> bool:
    return any(_frames.module_of(frame).startswith(modules) for frame in _frames.frames())


class Journal:
    def __init__(self, file: Path, began: float) -> None:
        """`began` is when the first trial did, by the wall clock."""
        self._file = file
        self._began = began
        self._bytes_read = 0
        self._kinds: dict[str, str] = {}
        self._is_training = False
        _step_listeners.after_first(lambda: setattr(self, "_is_training", True))

    def is_saving(self) -> bool:
        """Whether what is written now is a result of training, rather than data for it."""
        return self._is_training and not is_called_by(_CACHING_MODULES)

    def add(self, path: str) -> None:
        """Before it is made."""
        kind = self._kind_of(path)
        if kind != _TRANSIENT:
            kind = _CACHED if is_called_by(_CACHING_MODULES) else _PREPARED
        if self.is_saving() or is_called_by(("tempfile",)):
            kind = _TRANSIENT
        with _open(self._file, "ab") as file:
            file.write(os.fsencode(f"{kind}{path}\0"))

    def is_users(self, path: str) -> bool:
        """Whether it is there, and no trial has made it. Compiled code makes files too, which only their time shows."""
        try:
            status = os.lstat(path)
        except OSError:
            return False
        is_fresh = stat.S_ISREG(status.st_mode) and self._began <= status.st_mtime <= time.time()
        return not is_fresh and self._kind_of(path) is None

    def _kind_of(self, path: str) -> str | None:
        """Of its entry, or of that of a folder around it."""
        with _open(self._file, "ab+") as file:
            file.seek(self._bytes_read)
            for entry in file.read().split(b"\0")[:-1]:
                self._bytes_read += len(entry) + 1
                self._kinds[os.fsdecode(entry[1:])] = chr(entry[0])
        return next((self._kinds[each] for each in (path, *map(str, Path(path).parents)) if each in self._kinds), None)


_torch_compile.never_compile(globals())
