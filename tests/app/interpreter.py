"""Runs a graph in the format of the JSON export through PyTorch's own operators."""

import operator

import torch
from torch.utils import _pytree as pytree


def evaluate(graph, model, inputs):
    return list(map(values_in(graph, model, inputs), graph.outputs))


def values_in(graph, model, inputs):
    """A function from a node to its tensor. Parameters and held tensors are looked up in `model` by name."""
    values = dict(zip(graph.inputs, inputs, strict=True))

    def decode(argument):
        if isinstance(argument, list):
            return [decode(item) for item in argument]
        if not isinstance(argument, dict):
            return argument
        node = graph.nodes[argument["node"]]
        if "values" in node and not node["name"] and node["id"] not in values:
            return torch.tensor(node["values"], dtype=getattr(torch, node["dtype"])).view(node["shape"])
        return values[node["id"]] if node["id"] in values else operator.attrgetter(node["name"])(model)

    for op in graph.ops:
        namespace, name = op["name"].split("::")
        overload = getattr(getattr(getattr(torch.ops, namespace), name), op["overload"] or "default")
        types = {argument.name: str(argument.real_type) for argument in overload._schema.arguments}
        arguments = {key: _restore(decode(value), types[key]) for key, value in op["arguments"].items()}
        results = pytree.tree_leaves(overload(**arguments))
        for edge, result in zip([e for e in graph.after[op["id"]] if e["kind"] == "data"], results, strict=False):
            assert list(result.shape) == graph.nodes[edge["to"]]["shape"], op
            values[edge["to"]] = result
    return lambda node: decode({"node": node})


def _restore(value, kind):
    """JSON spells dtypes, memory formats and infinities as text."""
    if not isinstance(value, str) or "str" in kind or "Device" in kind:
        return value
    return float(value) if value in ("inf", "-inf") else getattr(torch, value)
