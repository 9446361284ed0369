"""What an autograd graph shows just before its backward pass."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass, field
from typing import Any

import torch

from .... import _torch_compile

_MAX_NODES = 20_000  # Some 0.1 s.


@dataclass
class Graph:
    node_names: set[str] = field(default_factory=set)
    saved: list[torch.Tensor] = field(default_factory=list)  # For the backward pass.
    unpack_hooks: set[str] = field(default_factory=set)  # Their modules. They have the tensors that aren't `saved`.
    embedded_tokens: int = 0  # The most that one table was given.
    nodes: int = 0
    is_whole: bool = True

    def has(self, name_part: str) -> bool:
        return any(name_part in name for name in self.node_names)


@functools.cache
def _saved_names(node_type: type) -> list[str]:
    return [name for name in dir(node_type) if name.startswith("_raw_saved_")]


def _add_saved(node: Any, graph: Graph) -> None:
    """`_saved_*` would unpack them, and under checkpointing run the forward again."""
    node_type: type = type(node)
    for name in _saved_names(node_type):
        value = getattr(node, name)
        for saved in value if isinstance(value, (tuple, list)) else [value]:
            if isinstance(data := getattr(saved, "data", None), torch.Tensor):
                graph.saved.append(data)
            elif (unpack := getattr(saved, "unpack_hook", None)) is not None:
                graph.unpack_hooks.add(getattr(unpack, "__module__", ""))


def read(roots: object) -> Graph:
    """`roots` is the first argument of `torch.autograd.backward`."""
    tensors = roots if isinstance(roots, (tuple, list)) else [roots]
    graph, seen = Graph(), set()
    unvisited: list[Any] = [tensor.grad_fn for tensor in tensors if isinstance(tensor, torch.Tensor)]
    while unvisited and graph.is_whole:
        node = unvisited.pop()
        if node is None or node in seen:
            continue
        seen.add(node)
        graph.node_names.add(type(node).__name__)
        try:
            _add_saved(node, graph)
            if type(node).__name__.startswith("EmbeddingBackward") and hasattr(node, "_input_metadata"):
                graph.embedded_tokens = max(graph.embedded_tokens, math.prod(node._input_metadata[0].shape[:-1]))
            unvisited += (edge[0] for edge in node.next_functions)
        except RuntimeError:  # An earlier pass has freed it, as the job itself may be about to hear.
            graph.is_whole = False
        graph.is_whole &= len(seen) < _MAX_NODES
    graph.nodes = len(seen)
    return graph


_torch_compile.never_compile(globals())
