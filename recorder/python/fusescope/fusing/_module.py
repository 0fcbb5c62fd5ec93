"""The class of a fused module. Pickled modules name `rebuild` and its classes, so none may move."""

import dataclasses
import operator
from typing import Any

import torch
from torch import fx, nn


class FusedModule(fx.GraphModule):
    def __reduce__(self) -> tuple[Any, ...]:
        """torch pickles the code and traces it again, which runs each op on buffers, and each random one, for good."""
        places: dict[fx.Node, Any] = {node: _Place(place) for place, node in enumerate(self.graph.nodes)}
        steps = [
            (node.op, _stored(node.target), node.name, *fx.node.map_arg((node.args, node.kwargs), places.__getitem__))
            for node in places
        ]
        held = {
            node.target: operator.attrgetter(str(node.target))(self)
            for node in places
            if node.op in ("get_attr", "call_module")
        }
        return rebuild, ({name: _whole(value) for name, value in held.items()}, steps)


@dataclasses.dataclass(frozen=True)
class _Place:
    place: int


@dataclasses.dataclass(frozen=True)
class _Operator:
    path: str  #: Under torch.ops.


def _stored(target: Any) -> Any:
    if isinstance(target, torch._ops.HigherOrderOperator):
        return _Operator(f"{target.namespace}.{target.__name__}")
    return _Operator(str(target)) if isinstance(target, torch._ops.OpOverload) else target


def _whole(value: Any) -> Any:
    if not isinstance(value, fx.GraphModule) or isinstance(value, FusedModule):
        return value
    graph = fx.Graph()
    graph.output(graph.graph_copy(value.graph, {}))
    return FusedModule(value, graph)


def rebuild(held: dict[str, Any], steps: list[tuple[Any, ...]]) -> nn.Module:
    graph = fx.Graph()
    nodes: list[fx.Node] = []
    for op, stored, name, *arguments in steps:
        args, kwargs = fx.node.map_aggregate(
            tuple(arguments), lambda each: nodes[each.place] if isinstance(each, _Place) else each
        )
        target = operator.attrgetter(stored.path)(torch.ops) if isinstance(stored, _Operator) else stored
        nodes.append(graph.create_node(op, target, args, kwargs, name))
    return FusedModule(held, graph, "Fused").eval()
