"""Finds the tensors inside arguments, results and attributes, and names them."""

import collections
import inspect
import logging
import types
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn

_SEQUENCES = (list, tuple, set, frozenset, collections.deque)
_ATOMS = frozenset({bool, int, float, complex, str, bytes, type(None), torch.dtype, torch.device, torch.Size})
_CLOSED = (type, types.ModuleType, types.FunctionType, types.MethodType, logging.Logger, Tensor)
#: Objects are followed this far, so that a reference to the rest of the program costs little.
MAX_OBJECT_DEPTH = 6


def plain(text: str) -> str:
    """Text that can be written as UTF-8, which a lone surrogate cannot."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def is_lazy(module: nn.Module) -> bool:
    """True for a lazy module that has not run yet."""
    return "_initialize_hook" in vars(module)


def is_container(value: object) -> bool:
    return isinstance(value, (Mapping, *_SEQUENCES))


def is_open(value: object) -> bool:
    """False for plain data, tensors, and code: what we never look inside."""
    return type(value) not in _ATOMS and not isinstance(value, _CLOSED)


def _slots_of(value: object) -> list[str]:
    kinds = type(value).__mro__
    return [name for kind in kinds for name, member in vars(kind).items() if inspect.ismemberdescriptor(member)]


def parts_of(value: object) -> list[tuple[str, Any]]:
    """What a container or an object holds, other than plain data, each with the suffix of its name."""
    parts: Iterator[tuple[object, Any]]
    if not is_open(value):
        return []
    if isinstance(value, Mapping):
        parts = iter(value.items())
    elif isinstance(value, tuple) and (fields := getattr(value, "_fields", getattr(value, "__match_args__", None))):
        parts = zip(fields, value, strict=False)
    elif isinstance(value, _SEQUENCES):
        parts = enumerate(value)
    else:
        slots = _slots_of(value) if hasattr(type(value), "__slots__") else []
        attributes = getattr(value, "__dict__", {}) | {name: getattr(value, name, None) for name in slots}
        parts = iter(attributes.items())
    return [
        (f".{key}" if isinstance(key, str) else f"[{key!r}]", part) for key, part in parts if type(part) not in _ATOMS
    ]


def leaves(value: object, name: str, visited: set[int], depth: int = 0) -> Iterator[tuple[str, Tensor | nn.Module]]:
    """The tensors and modules in `value`. A container counts each time that it occurs, an object once."""
    if isinstance(value, (Tensor, nn.Module)):
        yield plain(name), value
        return
    if type(value) in _ATOMS or id(value) in visited or depth > MAX_OBJECT_DEPTH:
        return
    container = is_container(value)
    visited.add(id(value))
    for suffix, part in parts_of(value):
        yield from leaves(part, name + suffix, visited, depth + (not container))
    if container:
        visited.remove(id(value))


def tensors_in(value: object, name: str) -> Iterator[tuple[str, Tensor]]:
    return ((path, leaf) for path, leaf in leaves(value, name, set()) if isinstance(leaf, Tensor))


def argument_names(model: Any) -> list[str]:
    """The names of the arguments that `model` takes by position, as far as it declares them."""
    if isinstance(model, torch.export.ExportedProgram):
        signature = model.module_call_graph[0].signature
        names = signature.forward_arg_names if signature else None
        return [str(name) for name in names or model.graph_signature.user_inputs]
    forward = model.forward if isinstance(model, nn.Module) else model
    if isinstance(forward, torch.ScriptMethod):
        return [argument.name for argument in forward.schema.arguments[1:]]  # type: ignore[attr-defined]
    try:
        parameters = inspect.signature(forward).parameters.values()
    except (TypeError, ValueError):
        return []
    return [each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]


def inputs_of(model: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterator[tuple[str, Tensor]]:
    names = argument_names(model)
    for position, value in enumerate(args):
        unnamed = "input" if len(args) == 1 else f"input{position}"
        yield from tensors_in(value, names[position] if position < len(names) else unnamed)
    for name, value in kwargs.items():
        yield from tensors_in(value, name)


def outputs_of(result: object) -> Iterator[tuple[str, Tensor]]:
    return ((name.removeprefix("output."), tensor) for name, tensor in tensors_in(result, "output"))
