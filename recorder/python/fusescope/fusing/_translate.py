"""Translates a delivered program into a plain torch.fx module, call by call. It decides nothing."""

import copy
import keyword
import operator
import re
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.utils import _pytree as pytree

from .. import _tree
from .._errors import Error
from .._native import Call, Delivery, Register, Symbol
from ._results import Output


def translate(delivery: Delivery, arguments: list[tuple[str, Any]], result: Any) -> fx.GraphModule:
    """`arguments` are the model's, with their names, and `result` is what `structure_of` makes."""
    program, graph, root = delivery.program, fx.Graph(), nn.Module()
    nodes = dict(zip(program.inputs, _placeholders(graph, arguments), strict=True))
    for register, value in delivery.constants.items():
        attribute = "_".join(re.findall(r"[A-Za-z0-9]+", program.name_of(register)))
        root.register_buffer(attribute, _on_its_own(value))
        nodes[register] = graph.get_attr(attribute)
    for call in program.calls:
        _add_call(graph, call, nodes)
    outputs = program.outputs
    graph.output(pytree.tree_map_only(Output, lambda each: nodes[outputs[each.place]], result))
    return fx.GraphModule(root, graph, "Fused").eval()


def _placeholders(graph: fx.Graph, arguments: list[tuple[str, Any]]) -> Iterator[fx.Node]:
    """The nodes of the input tensors, in the order in which the recorder lists them."""
    names = [name if name.isidentifier() and not keyword.iskeyword(name) else "input" for name, _ in arguments]
    for node, (name, value) in zip([graph.placeholder(name) for name in names], arguments, strict=True):
        yield from _tensors_in(graph, node, name, value)


def _tensors_in(graph: fx.Graph, node: fx.Node, name: str, value: Any) -> Iterator[fx.Node]:
    if isinstance(value, Tensor):
        yield node
    elif isinstance(value, (Mapping, tuple, list)):
        for key, part in value.items() if isinstance(value, Mapping) else enumerate(value):
            if any(_tree.leaves(part, "", set())):
                yield from _tensors_in(graph, graph.call_function(operator.getitem, (node, key)), name, part)
    elif any(isinstance(leaf, Tensor) for _, leaf in _tree.leaves(value, name, set())):
        raise Error(
            f"The input '{name}' holds tensors in a {type(value).__name__}, which a fused model cannot take.",
            "Pass them in tuples, lists or dicts.",
        )


def _add_call(graph: fx.Graph, call: Call, nodes: dict[Register, fx.Node]) -> None:
    namespace, _, name = call.name.partition("::")
    op = getattr(getattr(getattr(torch.ops, namespace), name), call.overload or "default")
    given, args, kwargs = call.arguments, [], {}
    for each in op._schema.arguments:
        is_given = each.name in given
        value = _decoded(given[each.name], str(each.real_type), nodes) if is_given else copy.copy(each.default_value)
        if not each.kwarg_only:
            args.append(value)
        elif is_given:
            kwargs[each.name] = value
    node = graph.call_function(op, tuple(args), kwargs)
    returns_one = [str(each.type) for each in op._schema.returns] == ["Tensor"]
    for result in call.results:
        nodes[result.to] = node if returns_one else graph.call_function(operator.getitem, (node, result.slot))


def _decoded(argument: object, kind: str, nodes: dict[Register, fx.Node]) -> Any:
    match argument:
        case Register():
            return nodes[argument]
        case Symbol(name=name) if "Device" in kind:
            return torch.device(name)
        case Symbol(name=name):
            return getattr(torch, name.replace("mkldnn", "_mkldnn"))
        case list():
            return [_decoded(item, kind, nodes) for item in argument]
    return argument


def _on_its_own(tensor: Tensor) -> Tensor:
    """Autograd cannot take a tensor made in inference mode, and torch.export warns of one that overlaps itself."""
    return tensor.clone() if tensor.is_inference() or 0 in tensor.stride() else tensor.detach()
