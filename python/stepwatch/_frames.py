"""The calling thread's stack, and the source that it is running."""

from __future__ import annotations

import ast
import linecache
import sys
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import Any

from . import _core, _torch_compile

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)

_lines_of_setup: dict[CodeType, int] = {}


def frames() -> Iterator[FrameType]:
    """Innermost first."""
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        yield frame
        frame = frame.f_back


def is_own(frame: FrameType) -> bool:
    """Code that a library generates, as for a dataclass, has no file that would say so."""
    file, module = frame.f_code.co_filename, module_of(frame)
    is_generated = file.startswith("<") and module != "__main__"
    return _core.is_own_file(file) and not is_generated and not module.startswith("stepwatch.")


def own_frames() -> Iterator[FrameType]:
    return filter(is_own, frames())


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", ""))


def spans(node: Any, line: int) -> bool:
    return bool(node.lineno <= line <= node.end_lineno)


def function_of(frame: FrameType) -> ast.AST:
    """Or its module. It is empty if the source is missing or has changed."""
    try:
        tree = ast.parse("".join(linecache.getlines(frame.f_code.co_filename)))
    except SyntaxError:
        tree = ast.parse("")
    around = [node for node in ast.walk(tree) if isinstance(node, FUNCTIONS) and spans(node, frame.f_lineno)]
    return around[-1] if around else tree


def nodes_of(function: ast.AST) -> Iterator[ast.AST]:
    """Each before its parts."""
    for child in ast.iter_child_nodes(function):
        if not isinstance(child, (*FUNCTIONS, ast.ClassDef)):
            yield child
            yield from nodes_of(child)


def note_setup() -> None:
    """An optimizer is being made. A loop around that is a sweep or a retry, and no training loop."""
    if not _lines_of_setup:
        _lines_of_setup.update((frame.f_code, frame.f_lineno) for frame in frames())


def training_loop() -> tuple[FrameType, range] | None:
    """From within it: the outermost loop that is running, with its lines."""
    for frame in reversed(list(frames())):
        if module_of(frame).startswith(("stepwatch.", "torch.optim.")):
            continue
        setup_line = _lines_of_setup.get(frame.f_code, 0)
        for node in nodes_of(function_of(frame)):
            if isinstance(node, (ast.For, ast.While)) and spans(node, frame.f_lineno) and not spans(node, setup_line):
                return frame, range(node.lineno, (node.body[-1].end_lineno or 0) + 1)
    return None


_torch_compile.never_compile(globals())
