"""The symbolic sizes that torch notes on a graph's nodes, and nodes that compute them."""

from typing import Any

import torch
from torch import Tensor, fx
from torch.utils import _pytree as pytree

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)


def noted(node: fx.Node) -> Any:
    """The node's value as Dynamo or torch.export saw it: fake tensors and symbolic numbers."""
    return node.meta.get("example_value", node.meta.get("val"))


def name_of(node: fx.Node) -> str:
    """Of the op, function or method that it calls. Empty if it calls none."""
    target: Any = node.target if node.op.startswith("call") else ""
    return str(getattr(target, "_opname", getattr(target, "__name__", target)))


def is_assertion(node: fx.Node) -> bool:
    return name_of(node) == "_assert_scalar"


def holds_above_one(condition: Any) -> bool:
    """Whether a symbolic truth is true for all sizes of 2 or more."""
    import sympy

    found = condition.node._expr if isinstance(condition, torch.SymBool) else sympy.false
    is_size = all(symbol.name.startswith("s") for symbol in found.free_symbols)
    above = {symbol: sympy.Dummy(integer=True, positive=True) + 1 for symbol in found.free_symbols}
    return bool(is_size and above and found.xreplace(above) == sympy.true)


def squeezed(node: fx.Node) -> dict[int, Any]:
    """If the node is a `squeeze`, the size of each axis that it is asked to drop."""
    if name_of(node) not in ("squeeze", "squeeze_", "squeeze_copy"):
        return {}
    shape = noted(node.all_input_nodes[0]).shape
    asked: Any = node.args[1] if len(node.args) > 1 else node.kwargs.get("dim", list(range(len(shape))))
    return {axis: shape[axis] for axis in pytree.tree_leaves(asked)} if shape else {}


def squeezed_by_values(node: fx.Node) -> list[int]:
    """Of those axes, the ones whose sizes follow from a tensor's values."""
    sizes = squeezed(node).items()
    return [axis for axis, size in sizes if any(symbol.name.startswith("u") for symbol in symbols_in(size))]


def may_be_one_alone(size: Any) -> bool:
    """Whether it can be 1 although no axis of an input is, as `seq // 4` can."""
    found = expression(size)
    factors = () if isinstance(found, int) else found.as_ordered_factors()
    return not all(factor.as_base_exp()[0].is_Atom for factor in factors)


def sizes_from_values(graph: fx.Graph) -> dict[str, fx.Node]:
    """By its symbol, the node that first has each size that follows from a tensor's values."""
    return {str(symbol): node for node in graph.nodes for symbol in node.meta.get("unbacked_bindings") or ()}


def leaves_of(value: Any) -> list[Any]:
    return list(value) if isinstance(value, torch.Size) else pytree.tree_leaves(value)


def expression(size: Any) -> Any:
    """A sympy expression, or the number itself if it is the same in every call."""
    if not isinstance(size, SYMBOLIC):
        return size
    found = size.node.expr
    return int(found) if found.is_Integer else found


def symbols_in(value: Any) -> set[Any]:
    """Those in its numbers, and in its tensors' shapes."""
    sizes = (size for leaf in leaves_of(value) for size in (leaf.shape if isinstance(leaf, Tensor) else [leaf]))
    return {symbol for size in sizes if isinstance(size, SYMBOLIC) for symbol in size.node.expr.free_symbols}


class Sizes:
    """Computes any size from the first nodes that had its symbols."""

    def __init__(self, graph: fx.Graph) -> None:
        self._tracer = fx.proxy.GraphAppendingTracer(graph)
        self._sources: dict[Any, tuple[fx.Node, int | None, Any]] = {}
        self._known: dict[Any, Any] = {}

    def learn(self, node: fx.Node, value: Any) -> None:
        """`value` is what torch noted for the node that `node` stands for."""
        for axis, size in enumerate(value.shape) if isinstance(value, Tensor) else [(None, value)]:
            found = expression(size) if isinstance(size, torch.SymInt) else 0
            if not isinstance(found, int) and len(found.free_symbols) == 1:
                (symbol,) = found.free_symbols
                if linear_in(found, symbol):
                    self._sources.setdefault(symbol, (node, axis, found))

    def node_for(self, found: Any) -> Any:
        """For an `expression`. Raises KeyError if no node has had one of its symbols."""
        from torch.utils._sympy.interp import sympy_interp  # sympy is slow to import.
        from torch.utils._sympy.reference import PythonReferenceAnalysis

        if not hasattr(found, "free_symbols"):
            return found
        if found not in self._known:
            symbols = {symbol: self._symbol(symbol) for symbol in found.free_symbols}
            self._known[found] = sympy_interp(PythonReferenceAnalysis, symbols, found)
        return getattr(self._known[found], "node", self._known[found])

    def _symbol(self, symbol: Any) -> Any:
        if symbol not in self._known:
            node, axis, found = self._sources[symbol]
            size: Any = fx.Proxy(node, self._tracer)
            size = size if axis is None else size.size(axis)
            factor, offset = linear_in(found, symbol) or (1, 0)
            self._known[symbol] = size if found == symbol else (size - offset) // factor
        return self._known[symbol]


def linear_in(found: Any, symbol: Any) -> tuple[int, int] | None:
    """The factor and the offset, if the expression is `factor * symbol + offset`."""
    factor = found.coeff(symbol)
    offset = found - factor * symbol
    return (int(factor), int(offset)) if factor.is_Integer and factor and offset.is_Integer else None
