"""Fits a call to the inputs of a torch.export program, which does not check them itself."""

from collections import OrderedDict, defaultdict, namedtuple
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import Tensor, fx
from torch.utils import _pytree as pytree

from .._tree import argument_names


def flat_inputs(program: torch.export.ExportedProgram, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
    """In the graph's order. An argument may be given by name or by position, however it was exported."""
    positional, named = _children(program.call_spec.in_spec)
    specs = [*_children(positional), *_children(named)]
    names = [*argument_names(program)[: len(_children(positional))], *named.context]
    if len(args) > len(specs) or kwargs.keys() != {*names[len(args) :]}:
        told = ", ".join([*names[: len(args)], *["another"] * (len(args) > len(names)), *kwargs]) or "none"
        raise TypeError(f"The program takes these inputs: {', '.join(names)}. It was given {told}.")
    values = [*args, *(kwargs[name] for name in names[len(args) :])]
    leaves = [leaf for value, spec in zip(values, specs, strict=True) for leaf in _leaves(value, spec)]
    if len(leaves) != len(program.graph_signature.user_inputs):
        raise TypeError(f"The program takes these inputs: {program.graph_signature.user_inputs}")
    return leaves


def _children(spec: Any) -> list[Any]:
    return list(spec.children() if hasattr(spec, "children") else spec.children_specs)  # torch 2.8 has the second.


def _leaves(value: Any, spec: Any) -> Iterator[Any]:
    """A dict's entries come in the order that they were exported in."""
    is_dict = isinstance(value, dict) and spec.type in (dict, OrderedDict, defaultdict)
    if is_dict:
        keys = spec.context[1] if spec.type is defaultdict else spec.context
        if value.keys() != set(keys):
            raise TypeError(f"The program takes a dict with the keys {list(keys)}, and was given {list(value)}.")
        value = [value[key] for key in keys]
    is_sequence = isinstance(value, (list, tuple)) and (is_dict or spec.type in (list, tuple, namedtuple))
    if is_sequence and len(value) == len(_children(spec)):
        for item, child in zip(value, _children(spec), strict=True):
            yield from _leaves(item, child)
    else:
        yield from pytree.tree_leaves(value)


def check_inputs(program: torch.export.ExportedProgram, inputs: Iterable[tuple[fx.Node, Any]]) -> None:
    """A program is right only for the constants and the sizes that it was exported with."""
    sizes: dict[Any, int] = {}
    for node, value in inputs:
        example = node.meta.get("val")
        if type(example) in (bool, int, float, str) and value != example == example:  # NaN is not itself.
            raise ValueError(f"The program was exported for {node.name}={example!r}, and was given {value!r}.")
        if isinstance(example, Tensor) and isinstance(value, Tensor):
            earlier = dict(sizes)
            if example.dim() != value.dim() or not all(
                _fits(program, size, got, sizes) for size, got in zip(example.shape, value.shape, strict=True)
            ):
                wanted = [_size_text(program, size, earlier) for size in example.shape]
                shapes = f"{'x'.join(wanted)}, and was given {'x'.join(map(str, value.shape))}"
                raise ValueError(f"The program was exported for '{node.name}' of shape {shapes}.")


def _bounds(program: torch.export.ExportedProgram, size: Any) -> tuple[Any, Any]:
    """torch takes every dynamic size to be 2 or more, and lets smaller ones pass."""
    known = program.range_constraints.get(size.node.expr)
    return (0, float("inf")) if known is None else (known.lower if known.lower > 2 else 0, float(known.upper))


def _settled(size: Any, sizes: dict[Any, int]) -> int | None:
    """What it has to be, if earlier sizes decide that."""
    value = size.node.expr.subs(sizes)
    return int(value) if value.is_number else None


def _fits(program: torch.export.ExportedProgram, size: Any, got: int, sizes: dict[Any, int]) -> bool:
    if isinstance(size, int):
        return size == got
    least, most = _bounds(program, size)
    settled = _settled(size, sizes)
    sizes[size.node.expr] = got
    offset, scaled = size.node.expr.as_coeff_Add()
    factor, base = scaled.as_coeff_Mul()
    if settled is None and base.is_Symbol:  # A derived size may come before its base.
        sizes[base] = int((got - offset) // factor)
        settled = sizes[base] * factor + offset
    return bool(least <= got <= most) and settled in (None, got)


def _size_text(program: torch.export.ExportedProgram, size: Any, sizes: dict[Any, int]) -> str:
    if isinstance(size, int):
        return str(size)
    if (settled := _settled(size, sizes)) is not None:
        return f"({settled}, by an earlier input)"
    if size.node.expr.as_coeff_Add()[1].as_coeff_Mul()[0] != 1:
        return f"({size.node.expr.subs(dict.fromkeys(size.node.expr.free_symbols, 'n'))})"
    least, most = _bounds(program, size)
    return f"({least} to {most:.0f})" if most < 2**62 else f"({least} or more)" if least else "any"
