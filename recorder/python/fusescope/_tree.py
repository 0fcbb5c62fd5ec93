"""Finds the tensors inside arguments, results and attributes, and names them."""

import collections
import copy
import enum
import inspect
import logging
import types
import weakref
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from . import _native, _torchscript

_SEQUENCES = (list, tuple, set, frozenset, collections.deque)
_PLAIN_MAPPINGS = (dict, collections.UserDict, collections.ChainMap, types.MappingProxyType)
ATOMS = frozenset({bool, int, float, complex, str, bytes, type(None), torch.dtype, torch.device, torch.Size})
_CLOSED = (type, types.ModuleType, types.FunctionType, types.MethodType, logging.Logger, Tensor)
#: Objects are followed this far, so that a reference to the rest of the program costs little.
MAX_OBJECT_DEPTH = 6
MUTABLE = (collections.OrderedDict, dict, set, list, collections.deque)
KINDS = _native.Kinds(
    types.SimpleNamespace(
        module=nn.Module,
        script_module=_torchscript.ScriptModule,
        module_attributes=frozenset(vars(nn.Module())),
        atoms=list(ATOMS),
        containers=MUTABLE,
        tensors=(nn.Parameter, Tensor),
    )
)


def plain(text: str) -> str:
    """Text that can be written as UTF-8, which a lone surrogate cannot."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def is_strided(tensor: Tensor) -> bool:
    """Whether it has one shape and one set of strides, as sparse, mkldnn and nested tensors do not."""
    return tensor.layout == torch.strided and not tensor.is_nested


def is_ordinary(tensor: Tensor) -> bool:
    """Whether it is strided, and neither quantized nor of a subclass, such as a parameter."""
    return type(tensor) is Tensor and is_strided(tensor) and not tensor.is_quantized


def is_lazy(module: nn.Module) -> bool:
    """True for a lazy module that has not run yet."""
    return "_initialize_hook" in vars(module)


def is_container(value: object, is_held: bool = False) -> bool:
    """A mapping that a model holds is an object like any other, unless it is one of Python's own.

    Looking up its items could run any code. The one that accelerate gives an offloaded layer reads them from disk.
    """
    return isinstance(value, (*(_PLAIN_MAPPINGS if is_held else (Mapping,)), *_SEQUENCES))


def is_dead(value: object) -> bool:
    """True for a weak proxy whose object is gone. Ask this first, since even `isinstance` raises for one."""
    try:
        return type(value) in weakref.ProxyTypes and not value.__class__
    except ReferenceError:
        return True


def is_borrowed(value: object) -> bool:
    """True for a weak proxy of a module, as Lightning's trainer has of its model. It passes for that module."""
    return type(value) in weakref.ProxyTypes and isinstance(value, nn.Module)


def is_open(value: object) -> bool:
    """False for plain data, tensors, and code: what we never look inside."""
    return type(value) not in ATOMS and not isinstance(value, _CLOSED)


def attributes_of(value: object) -> dict[str, Any]:
    kinds = [kind for kind in type(value).__mro__ if "__slots__" in vars(kind)]
    slots = [name for kind in kinds for name, member in vars(kind).items() if inspect.ismemberdescriptor(member)]
    return {**getattr(value, "__dict__", {}), **{name: getattr(value, name, None) for name in slots}}


def parts_of(value: object, is_held: bool = False) -> list[tuple[str, Any]]:
    """What a container or an object holds, other than plain data, each with the suffix of its name."""
    parts: Iterator[tuple[object, Any]]
    if not is_open(value):
        return []
    if isinstance(value, Mapping) and is_container(value, is_held):
        parts = iter(value.items())
    elif isinstance(value, tuple) and (fields := getattr(value, "_fields", getattr(value, "__match_args__", None))):
        parts = zip(fields, value, strict=False)
    elif isinstance(value, _SEQUENCES):
        parts = enumerate(value)
    else:
        parts = iter(attributes_of(value).items())
    return [(_suffix(key, place), part) for place, (key, part) in enumerate(parts) if type(part) not in ATOMS]


def _suffix(key: object, place: int) -> str:
    """Most objects are spelled with their address, which no other run shares, and a tensor with its values."""
    return f".{key}" if isinstance(key, str) else f"[{key!r}]" if _is_literal(key) else f"[{place}]"


def _is_literal(key: object) -> bool:
    if isinstance(key, tuple):
        return all(map(_is_literal, key))
    return type(key) in ATOMS or isinstance(key, (enum.Enum, np.generic))


def leaves(
    value: object, name: str, visited: set[int], depth: int = 0, is_held: bool = False
) -> Iterator[tuple[str, Any]]:
    """The tensors, arrays and modules in `value`. A container counts each time that it occurs, an object once."""
    if is_dead(value) or (is_held and is_borrowed(value)):
        return
    if isinstance(value, (Tensor, np.ndarray, nn.Module)):
        yield plain(name), value
        return
    if type(value) in ATOMS or id(value) in visited or depth > MAX_OBJECT_DEPTH:
        return
    container = is_container(value, is_held)
    visited.add(id(value))
    for suffix, part in parts_of(value, is_held):
        yield from leaves(part, name + suffix, visited, depth + (not container), is_held)
    if container:
        visited.remove(id(value))


def with_tensors(value: Any, change: Callable[[Tensor], Any]) -> Any:
    """A copy of nested dicts, lists and tuples, with each tensor changed in the order in which `leaves` gives them."""
    if isinstance(value, Tensor):
        return change(value)
    if isinstance(value, Mapping):
        parts = {key: with_tensors(part, change) for key, part in value.items()}
        if not isinstance(value, MutableMapping):
            return parts
        mapping = copy.copy(value)
        for key, part in parts.items():
            mapping[key] = part
        return mapping
    if isinstance(value, (list, tuple)) and type(value) not in ATOMS:
        items = [with_tensors(part, change) for part in value]
        return getattr(value, "_make", type(value))(items)
    return value


def argument_names(model: Any) -> list[str]:
    """The names of the arguments that `model` takes by position, as far as it declares them."""
    if isinstance(model, torch.export.ExportedProgram):
        signature = model.module_call_graph[0].signature
        names = signature.forward_arg_names if signature else None
        return [str(name) for name in names or model.graph_signature.user_inputs]
    forward = model.forward if isinstance(model, nn.Module) else model
    if isinstance(forward, _torchscript.ScriptMethod):
        return [argument.name for argument in forward.schema.arguments[1:]]
    try:
        parameters = inspect.signature(forward).parameters.values()
    except (TypeError, ValueError):
        return []
    return [each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]


def named_arguments(names: list[str], args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[tuple[str, Any]]:
    """`names` are those of the first arguments."""
    more = ["input" if len(args) == 1 else f"input{position}" for position in range(len(names), len(args))]
    return [*zip(names + more, args, strict=False), *kwargs.items()]


def inputs_of(model: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """The tensors and the NumPy arrays of numbers."""
    for name, value in named_arguments(argument_names(model), args, kwargs):
        for path, leaf in leaves(value, name, set()):
            if isinstance(leaf, Tensor) or (isinstance(leaf, np.ndarray) and leaf.dtype.char in "?bBhilqefdFD"):
                yield path, leaf


def outputs_of(result: object) -> Iterator[tuple[str, Tensor]]:
    found = leaves(result, "output", set())
    return ((name.removeprefix("output."), leaf) for name, leaf in found if isinstance(leaf, Tensor))
