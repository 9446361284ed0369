"""Keeps a trial's Python from changing the user's files.

No file that is older than the trials is written, replaced or removed. Once training has begun, the job's own code makes
no new ones either: a later trial, or the real run, could resume from them. Until then it may, to prepare its data.
"""

from __future__ import annotations

import builtins
import functools
import io
import itertools
import os
import shutil
import stat
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .. import _frames, _patching, _torch_compile

# The arguments that name what a function changes, each with its position.
_SOURCE, _DESTINATION, _PATH = (0, "src"), (1, "dst"), (0, "path")
_FUNCTIONS = (
    (os, ("remove", "unlink", "rmdir", "truncate"), (_PATH,)),
    (os, ("rename", "replace"), (_SOURCE, _DESTINATION)),
    (os, ("link", "symlink"), (_DESTINATION,)),
    (shutil, ("rmtree",), (_PATH,)),
    (shutil, ("move",), (_SOURCE, _DESTINATION)),
    (shutil, ("copy", "copy2", "copyfile", "copytree"), (_DESTINATION,)),
)

_folder = Path()
_began = 0.0
_is_training = False
_kept_folders: set[str] = set()
_numbers = itertools.count()


def _is_called_by_job() -> bool:
    """Directly, or through Python's own library. A temporary file is nobody's, and a dataset may keep a cache."""
    if any(_frames.module_of(frame).startswith("torch.utils.data.") for frame in _frames.frames()):
        return False
    for frame in _frames.frames():
        package = _frames.module_of(frame).partition(".")[0]
        if _frames.is_own(frame) or package == "tempfile":
            return package != "tempfile"
        if package != "stepwatch" and package not in sys.stdlib_module_names:
            break
    return False


def is_protected(path: object, folder_descriptor: int | None = None, *, may_be_folder: bool = True) -> bool:
    if not isinstance(path, (str, bytes, os.PathLike)) or os.fsdecode(path).startswith(str(_folder)):
        return False
    for follows_links in (True, False):
        try:
            status = os.stat(path, dir_fd=folder_descriptor, follow_symlinks=follows_links)
        except OSError:
            continue
        if not stat.S_ISDIR(status.st_mode) and not stat.S_ISREG(status.st_mode) and follows_links:
            return False  # Such as a terminal or a pipe.
        if status.st_ctime < _began and (may_be_folder or not stat.S_ISDIR(status.st_mode)):
            return True
    return _is_training and _is_called_by_job()


def _open(original: Callable[..., Any], /, file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
    if isinstance(mode, str) and "r" not in mode and is_protected(file, may_be_folder=False):
        file = _folder / f"discarded-{os.getpid()}-{next(_numbers)}"
    return original(file, mode, *args, **kwargs)


def _unless_protected(arguments: Any, original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    paths = [args[position] if position < len(args) else kwargs.get(name) for position, name in arguments]
    # A copy into a folder changes only a file in it, which `open` sees to.
    is_copy = original.__name__.startswith("copy")
    if not any(is_protected(path, kwargs.get("dir_fd"), may_be_folder=not is_copy) for path in paths):
        return original(*args, **kwargs)
    if original.__name__ in ("rmtree", "rmdir", "move", "rename", "replace"):
        _kept_folders.add(os.path.abspath(os.fsdecode(paths[0])))
    return paths[-1] if original.__module__ == "shutil" else None


def _make_folder(original: Callable[..., None], /, path: Any, *args: Any, **kwargs: Any) -> None:
    """A job may clear its output folder by removing it and making it again."""
    if os.path.abspath(os.fsdecode(path)) not in _kept_folders or not os.path.isdir(path):
        original(path, *args, **kwargs)


def note_training() -> None:
    global _is_training
    _is_training = True


def install(folder: Path, began: float) -> None:
    global _folder, _began
    _folder, _began = folder, began
    for module, names, arguments in _FUNCTIONS:
        for name in names:
            _patching.wrap(module, name, functools.partial(_unless_protected, arguments))
    _patching.wrap(os, "mkdir", _make_folder)
    for module in (builtins, io):
        _patching.wrap(module, "open", _open)


_torch_compile.never_compile(globals())
