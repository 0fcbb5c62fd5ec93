"""Translates the calls of a delivered program into torch.fx nodes. It decides nothing."""

import copy
import operator
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import fx
from torch.utils import _pytree as pytree

from .._native import Body, Call, Register, Symbol
from ._chains import LINK, Link
from ._kernels import Kernel, kernel_of

NodeOf = Callable[[Register], fx.Node]


def add_call(graph: fx.Graph, call: Call, node_of: NodeOf, changes: Mapping[str, Any] = {}) -> dict[Register, fx.Node]:
    """Returns the nodes of its results. `changes` take the place of arguments."""
    if body := call.body:
        operands = _decoded(call.arguments["operands"], "", node_of)
        node, returns_one = graph.call_function(kernel_for(body), tuple(operands), dict(changes)), False
    else:
        op, args, kwargs = bound(call, node_of, changes)
        node = graph.call_function(op, tuple(args), kwargs)
        returns_one = [str(each.type) for each in op._schema.returns] == ["Tensor"]
    results = {
        each.slot: node if returns_one else graph.call_function(operator.getitem, (node, each.slot))
        for each in call.results
    }
    if not call.body and not any(isinstance(each, fx.Node) for each in pytree.tree_leaves(dict(changes))):
        given = {name: _with_nodes(value, node_of) for name, value in {**call.arguments, **changes}.items()}
        node.meta[LINK] = Link(call, given, results)
    return {each.to: results[each.slot] for each in call.results}


def kernel_for(region: Body) -> Kernel:
    graph, made = fx.Graph(), {each.to for call in region.calls for each in call.results}
    read = {leaf for call in region.calls for leaf in pytree.tree_leaves(call.arguments) if isinstance(leaf, Register)}
    nodes = {Register(place): graph.placeholder(f"x{place}") for place in range(len(read - made))}
    for call in region.calls:
        nodes |= add_call(graph, call, nodes.__getitem__)
    graph.output([nodes[each] for each in region.results])
    return kernel_of(graph, writes=any(call.written for call in region.calls))


def _with_nodes(argument: object, node_of: NodeOf) -> Any:
    if isinstance(argument, list):
        return [_with_nodes(item, node_of) for item in argument]
    return node_of(argument) if isinstance(argument, Register) else argument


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
