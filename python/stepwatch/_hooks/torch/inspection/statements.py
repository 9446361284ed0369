"""The statements of a hand-written loop that make its batches, and that update its parameters."""

from __future__ import annotations

import ast
import itertools
import sys
from collections.abc import Iterable, Iterator
from types import FrameType

from .... import _core, _torch_compile
from ...._frames import FUNCTIONS, function_of, nodes_of, own_frames, spans

_Lines = tuple[int, int, str]  # The first and the last, and the function if only its calls are meant.


def _running_call(frame: FrameType, function: ast.AST) -> ast.Call | None:
    """Before Python 3.11, which has no columns, it is taken to be the line's last."""
    calls = [node for node in nodes_of(function) if isinstance(node, ast.Call) and spans(node, frame.f_lineno)]
    if sys.version_info >= (3, 11):
        _, end_line, _, end_column = next(itertools.islice(frame.f_code.co_positions(), frame.f_lasti // 2, None))
        calls = [call for call in calls if (call.end_lineno, call.end_col_offset) == (end_line, end_column)]
    return calls[-1] if calls else None


def _variables(nodes: Iterable[ast.AST], context: type) -> set[str]:
    """Such as `x` and `self.batch`, but not the functions that are called."""
    parts = [part for node in nodes for part in ast.walk(node)]
    called = {id(part.func) for part in parts if isinstance(part, ast.Call)}
    return {
        ast.unparse(part)
        for part in parts
        if isinstance(part, (ast.Name, ast.Attribute)) and isinstance(part.ctx, context) and id(part) not in called
    }


def _assignments(function: ast.AST) -> Iterator[tuple[set[str], ast.expr]]:
    for node in nodes_of(function):
        if isinstance(node, ast.Assign):
            yield _variables(node.targets, ast.Store), node.value
        elif isinstance(node, (ast.AnnAssign, ast.NamedExpr)) and node.value is not None:
            yield _variables([node.target], ast.Store), node.value
        elif isinstance(node, ast.For):
            yield _variables([node.target], ast.Store), node.iter


def _lines_behind(call: ast.Call, function: ast.AST) -> tuple[list[_Lines], bool]:
    """Those that the call's arguments come from, and whether some come from the function's own."""
    arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
    inner = [part for each in arguments for part in ast.walk(each) if isinstance(part, ast.Call)]
    lines = [(each.lineno, each.end_lineno or 0, ast.unparse(each.func).rpartition(".")[2]) for each in inner]
    wanted = _variables(arguments, ast.Load)
    left = [(targets, value) for targets, value in _assignments(function) if not spans(value, call.lineno)]
    while found := next((each for each in left if each[0] & wanted), None):
        left.remove(found)
        lines.append((found[1].lineno, found[1].end_lineno or 0, ""))
        wanted |= _variables([found[1]], ast.Load)
    parameters = ast.walk(function.args) if isinstance(function, FUNCTIONS) else iter(())
    return lines, any(isinstance(each, ast.arg) and each.arg in wanted for each in parameters)


def _text(frame: FrameType, lines: Iterable[_Lines]) -> str:
    file = frame.f_code.co_filename
    usable = (each for each in lines if file.isprintable() and (not each[2] or each[2].isidentifier()))
    return "".join(f"{first} {last} {callee} {file}\n" for first, last, callee in usable)


def record_batch_lines() -> None:
    """Just before a forward of training."""
    text = ""
    for frame in own_frames():
        function = function_of(frame)
        if (call := _running_call(frame, function)) is None:
            break
        lines, goes_on = _lines_behind(call, function)
        text += _text(frame, lines)
        if not goes_on:
            break
    _core.set_property("phase_lines.data", text)


def _is_update(block: ast.AST) -> bool:
    """It reads gradients and changes something in place, but makes no backward pass."""
    parts = list(ast.walk(block))
    names = [part.attr if isinstance(part, ast.Attribute) else getattr(part, "id", "") for part in parts]
    calls = [ast.unparse(part.func) for part in parts if isinstance(part, ast.Call)]
    is_in_place = any(isinstance(part, ast.AugAssign) for part in parts) or any(call.endswith("_") for call in calls)
    has_pass = any(call.endswith((".backward", ".grad")) for call in calls)
    return is_in_place and not has_pass and any(name.startswith("grad") for name in names)


def record_update_lines() -> None:
    """Just before a backward pass, in a job without an optimizer."""
    for frame in itertools.islice(own_frames(), 1):
        blocks = (node for node in nodes_of(function_of(frame)) if isinstance(node, (ast.For, ast.With)))
        lines = [
            (each.lineno, each.end_lineno or 0, "")
            for each in blocks
            if each.lineno > frame.f_lineno and _is_update(each)
        ]
        _core.set_property("phase_lines.optimizer", _text(frame, lines))


_torch_compile.never_compile(globals())
