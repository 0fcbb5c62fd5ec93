"""Joins a graph's calls that follow each other into chains, which run in C++. Pickles name `Chain`: it may not move."""

import operator
from typing import Any, NamedTuple

from torch import Tensor, fx

from .. import _native

#: The key in a node's `meta` of the Link that it is. That keeps the model's own weights alive.
LINK = "fusescope link"
#: And that of a mark on a node that only fetches a constant, so that a chain may pass it.
FETCHES = "fusescope fetches"
_SUCCESSOR = "fusescope successor"


class Link(NamedTuple):
    call: _native.Call
    arguments: dict[str, Any]  #: With nodes for its tensors.
    results: dict[int, fx.Node]  #: By slot.


class Chain:
    __name__ = "chain"

    def __init__(self, calls: list[Any], register_count: int, outputs: list[int]) -> None:
        """chain_bindings.cpp describes the calls."""
        self._data = calls, register_count, outputs
        self._run = _native.Chain(*self._data).run

    def __call__(self, *operands: Tensor) -> list[Tensor]:
        return self._run(operands)

    def __reduce__(self) -> tuple[Any, ...]:
        return Chain, self._data


def join_chains(graph: fx.Graph) -> None:
    """Only a chain packs weights, so even a lone call becomes one."""
    members: dict[fx.Node, Link | None] = {}
    for node in list(graph.nodes):
        if link := node.meta.pop(LINK, None):
            members |= dict.fromkeys(link.results.values()) | {node: link}
        elif node not in members and not _only_fetches(node) and members:
            _join(graph, members, node)
            members = {}


def drop_links(graph: fx.Graph) -> None:
    """For a graph that is kept without chains."""
    for node in graph.nodes:
        node.meta.pop(LINK, None)


def _only_fetches(node: fx.Node) -> bool:
    return node.op == "get_attr" or bool(node.meta.get(FETCHES))


def _join(graph: fx.Graph, members: dict[fx.Node, Link | None], following: fx.Node) -> None:
    links = {node: link for node, link in members.items() if link}
    operands = dict.fromkeys(each for node in links for each in node.all_input_nodes if each not in members)
    places = {node: place for place, node in enumerate([*operands, *members])}

    def encoded(value: Any, written: bool) -> Any:
        if isinstance(value, list):
            return [encoded(item, written) for item in value]
        if isinstance(value, _native.Symbol):
            return (value.name,)
        return (places[_current(value)], written) if isinstance(value, fx.Node) else value

    calls = [
        (
            call.name,
            call.overload,
            {name: encoded(value, name in call.written) for name, value in arguments.items()},
            {slot: places[node] for slot, node in results.items()},
            call.packs,
        )
        for call, arguments, results in links.values()
    ]
    outputs = [node for node in members if any(user not in members for user in node.users)]
    with graph.inserting_before(following):
        chain = graph.call_function(Chain(calls, len(places), [places[each] for each in outputs]), tuple(operands))
        for place, node in enumerate(outputs):
            node.meta[_SUCCESSOR] = entry = graph.call_function(operator.getitem, (chain, place))
            node.replace_all_uses_with(entry, lambda user: user not in members)
    for node in sorted(members, reverse=True):
        graph.erase_node(node)


def _current(node: fx.Node) -> fx.Node:
    """A Link still has the nodes that an earlier chain replaced."""
    successor: fx.Node = node.meta.get(_SUCCESSOR, node)
    return successor
