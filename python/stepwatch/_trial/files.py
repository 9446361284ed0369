"""Keeps a trial's Python from changing the user's files, and notes those that it makes.

A file that is opened for writing is replaced by a shadow in the trial's folder. Any other change is left out.
"""

from __future__ import annotations

import builtins
import functools
import hashlib
import io
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .. import _patching, _torch_compile
from .journal import Journal, is_called_by

_Call = Callable[..., Any]

# The arguments that name what a function changes, each with its position. The last is what it may make.
_SOURCE, _DESTINATION, _PATH = (0, "src"), (1, "dst"), (0, "path")
_FUNCTIONS = (
    (os, ("remove", "unlink", "rmdir", "truncate", "utime", "chmod"), (_PATH,)),
    (os, ("rename", "replace"), (_SOURCE, _DESTINATION)),
    (os, ("link", "symlink"), (_DESTINATION,)),
    (shutil, ("rmtree",), (_PATH,)),  # Its other functions use only those above, and `open`.
)
# These manage caches of their own, with locks and other programs.
_UNGUARDED_MODULES = ("torch._inductor.", "torch._dynamo.", "torch._functorch.", "triton.", "huggingface_hub.")
_WRITING_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT


class FileGuard:
    def __init__(self, folder: Path, journal: Journal) -> None:
        self.journal = journal
        self._folder = os.path.realpath(folder)
        self._shadows: dict[str, str] = {}
        self._spared: set[str] = set()

    def resolve(self, path: object, folder_descriptor: int | None = None, *, follow: bool = True) -> str | None:
        """None if it is not for us to guard."""
        if not isinstance(path, (str, bytes, os.PathLike)) or is_called_by(_UNGUARDED_MODULES):
            return None
        given = os.path.join(
            "" if folder_descriptor is None else f"/proc/self/fd/{folder_descriptor}", os.fsdecode(path)
        )
        head, name = os.path.split(given.rstrip("/"))
        full = os.path.realpath(given) if follow else os.path.normpath(os.path.join(os.path.realpath(head), name))
        return None if full.startswith((self._folder, "/dev/", "/proc/")) and "/dev/shm/" not in full else full

    def shadow_of(self, path: str) -> str:
        """All ranks have the same, as a lock needs."""
        name = hashlib.blake2b(os.fsencode(path), digest_size=16).hexdigest()
        return self._shadows.setdefault(path, os.path.join(self._folder, name))

    def may_write(self, path: str) -> bool:
        if not os.path.lexists(path):
            self.journal.add(path)
        return not self.journal.is_users(path)

    def _file_to_write(self, file: Any, folder_descriptor: int | None, is_read_too: bool) -> Any:
        path = self.resolve(file, folder_descriptor)
        if path is None or self.may_write(path) or not os.path.isfile(path):
            return file
        shadow = self.shadow_of(path)
        if is_read_too and not os.path.exists(shadow):
            shutil.copyfile(path, shadow)
        return shadow

    def _open(self, original: _Call, /, file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        if "r" not in mode or "+" in mode:
            written = self._file_to_write(file, None, "+" in mode and "w" not in mode)
            file = file if "x" in mode or kwargs.get("opener") else written  # The one fails, and the other is guarded.
        elif self._shadows and isinstance(file, (str, os.PathLike)):
            shadow = self._shadows.get(os.path.abspath(file), "")
            file = shadow if os.path.exists(shadow) else file
        return original(file, mode, *args, **kwargs)

    def _open_descriptor(self, original: _Call, /, path: Any, flags: int, *args: Any, **kwargs: Any) -> Any:
        if flags & _WRITING_FLAGS:
            written = self._file_to_write(path, kwargs.get("dir_fd"), not flags & os.O_TRUNC)
            if written is not path and not flags & os.O_EXCL:
                path, flags = written, flags | os.O_CREAT
        return original(path, flags, *args, **kwargs)

    def _map_array(self, original: _Call, cls: type, /, filename: Any, *args: Any, **kwargs: Any) -> Any:
        """Its default mode writes, and a dataset may be far too large to copy. Mode "c" keeps changes in memory."""
        kwargs.update(zip(("dtype", "mode", "offset", "shape", "order"), args, strict=False))
        if kwargs.get("mode", "r+") in ("r+", "readwrite") and self.journal.is_users(self.resolve(filename) or ""):
            kwargs["mode"] = "c"
        return original(cls, filename, **kwargs)

    def _change(self, arguments: tuple[tuple[int, str], ...], original: _Call, /, *args: Any, **kwargs: Any) -> Any:
        follow = original.__name__ in ("truncate", "utime", "chmod")
        given = (_patching.argument(args, kwargs, *argument) for argument in arguments)
        paths = [path for each in given if (path := self.resolve(each, kwargs.get("dir_fd"), follow=follow))]
        if any(map(self.journal.is_users, paths)):
            self._spared.add(paths[0])
            if len(paths) > 1 and not self.journal.is_users(paths[0]) and os.path.isfile(paths[0]):
                os.remove(paths[0])  # A draft, which would have replaced the user's file.
            return None
        if paths and _DESTINATION in arguments:
            self.may_write(paths[-1])
        try:
            return original(*args, **kwargs)
        except FileNotFoundError:
            if not self.journal.is_saving():  # Or else it is a checkpoint that was left out.
                raise
        return None

    def _copy(self, original: _Call, /, src: Any, dst: Any, *args: Any, **kwargs: Any) -> Any:
        is_left_out = self.journal.is_saving() and not os.path.exists(src)
        return dst if is_left_out else original(src, dst, *args, **kwargs)

    def _make_folder(self, original: _Call, /, path: Any, *args: Any, **kwargs: Any) -> None:
        """The job may expect that it has removed the folder, or that no earlier trial has made it."""
        full = self.resolve(path, kwargs.get("dir_fd"), follow=False)
        is_absent_to_job = full is not None and (self.may_write(full) or full in self._spared)
        if not (is_absent_to_job and os.path.isdir(full or "")):
            original(path, *args, **kwargs)

    def _make_store(self, original: _Call, store: object, /, file_name: str, *args: Any, **kwargs: Any) -> None:
        """Ranks that are killed leave the file through which they met, and the next would hang on it."""
        original(store, self.shadow_of(os.path.abspath(file_name)), *args, **kwargs)

    def install(self) -> None:
        for module, names, arguments in _FUNCTIONS:
            for name in names:
                _patching.wrap(module, name, functools.partial(self._change, arguments))
        _patching.wrap(os, "mkdir", self._make_folder)
        _patching.wrap(os, "open", self._open_descriptor)
        for name in ("copy", "copy2", "copyfile"):
            _patching.wrap(shutil, name, self._copy)
        for module in (builtins, io):
            _patching.wrap(module, "open", self._open)
        _patching.wrap_when_imported("numpy:memmap.__new__", self._map_array, "guard mapped files")
        _patching.wrap_when_imported("torch:distributed.FileStore.__init__", self._make_store, "move a rendezvous")


_torch_compile.never_compile(globals())
