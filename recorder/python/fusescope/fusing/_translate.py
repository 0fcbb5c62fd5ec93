"""Translates the calls of a delivered program into torch.fx nodes. It decides nothing."""

import copy
import operator
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import fx

from .._native import Call, Register, Symbol

NodeOf = Callable[[Register], fx.Node]


def add_call(graph: fx.Graph, call: Call, node_of: NodeOf, changes: Mapping[str, Any] = {}) -> dict[Register, fx.Node]:
    """Returns the nodes of its results. `changes` take the place of arguments."""
    op, args, kwargs = bound(call, node_of, changes)
    node = graph.call_function(op, tuple(args), kwargs)
    returns_one = [str(each.type) for each in op._schema.returns] == ["Tensor"]
    return {
        each.to: node if returns_one else graph.call_function(operator.getitem, (node, each.slot))
        for each in call.results
    }


def bound(call: Call, node_of: NodeOf, changes: Mapping[str, Any] = {}) -> tuple[Any, list[Any], dict[str, Any]]:
    """Its operator, with the arguments that go by position and those that go by name."""
    namespace, _, name = call.name.partition("::")
    op = getattr(getattr(getattr(torch.ops, namespace), name), call.overload or "default")
    given, args, kwargs = {**call.arguments, **changes}, [], {}
    for each in op._schema.arguments:
        is_given = each.name in given
        value = _decoded(given[each.name], str(each.real_type), node_of) if is_given else copy.copy(each.default_value)
        if not each.kwarg_only:
            args.append(value)
        elif is_given:
            kwargs[each.name] = value
    return op, args, kwargs


def _decoded(argument: object, kind: str, node_of: NodeOf) -> Any:
    match argument:
        case Register():
            return node_of(argument)
        case Symbol(name=name) if "Device" in kind:
            return torch.device(name)
        case Symbol(name=name):
            return getattr(torch, name.replace("mkldnn", "_mkldnn"))
        case list():
            return [_decoded(item, kind, node_of) for item in argument]
    return argument
