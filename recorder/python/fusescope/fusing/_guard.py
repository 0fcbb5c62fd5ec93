"""Keeps a fused module from being called with arguments that it was not made for."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, fx, nn

from .. import _tree
from .._errors import Error


def add_guard(module: fx.GraphModule, arguments: list[tuple[str, Any]]) -> None:
    """As a step of the graph, since a copy of a GraphModule loses its hooks."""
    placeholders = module.graph.find_nodes(op="placeholder")
    if placeholders:
        module.add_submodule("guard", Guard(arguments))
        with module.graph.inserting_after(placeholders[-1]):
            module.graph.call_module("guard", (tuple(placeholders),))
        module.recompile()


class Guard(nn.Module):
    """Shapes, and whatever is not a tensor, are constants in the fused module."""

    _is_impure = True  # So that fx does not drop it as dead code.

    def __init__(self, arguments: list[tuple[str, Any]]) -> None:
        super().__init__()
        self._expected = [(name, list(_facts(value, name))) for name, value in arguments]

    def forward(self, values: tuple[Any, ...]) -> None:
        if torch.jit.is_tracing() or isinstance(values[0], fx.Proxy):  # type: ignore[attr-defined, no-untyped-call]
            return
        for (name, facts), value in zip(self._expected, values, strict=True):
            for (path, expected), (_, given) in zip(facts, _facts(value, name), strict=True):
                if given != expected:
                    raise Error(
                        f"The model was fused with '{path}' as {expected}, and is given {given}.",
                        "Fuse it again for these arguments.",
                    )


def _facts(value: Any, path: str) -> Iterator[tuple[str, str]]:
    """A container comes before its parts, so two lists of facts stay in step until they differ."""
    if isinstance(value, Tensor):
        yield path, f"a tensor of shape {list(value.shape)}"
    elif isinstance(value, Mapping):
        keys = sorted(value, key=repr)
        yield path, f"a dict of {keys}"
        for key in keys:
            yield from _facts(value[key], f"{path}[{key!r}]")
    elif isinstance(value, (tuple, list)):
        yield path, f"a sequence of {len(value)}"
        for index, part in enumerate(value):
            yield from _facts(part, f"{path}[{index}]")
    else:
        yield path, repr(value) if type(value) in _tree.ATOMS else f"a {type(value).__name__}"
