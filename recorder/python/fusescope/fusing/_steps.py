"""Watches a graph that torch made as it is recorded, and notes what each of its nodes became in the recording."""

import bisect
import dataclasses
import math
from collections.abc import Callable, Collection
from typing import Any, cast

import torch
from torch import Tensor, fx
from torch.utils.weak import WeakIdKeyDictionary

from .._capture.watch import Watch
from .._native import ProofSetting
from .._tree import is_strided
from ._sizes import SYMBOLIC, expression, leaves_of, noted, symbols_in

#: Why the steps of a graph with `has_transforms` cannot be watched.
TRANSFORMED = "uses vmap or another transform of torch.func, and fusions cannot be patched in around that"


def has_transforms(graph: fx.Graph) -> bool:
    return any("functorch" in str(getattr(node.target, "__module__", "")) for node in graph.nodes)


@dataclasses.dataclass(eq=False)
class Slot:
    """One Python tensor. An in-place op, and one that has nothing to do, gives the slot of its operand."""

    shape: list[Any]  #: As expressions.


class Steps:
    def __init__(self, watch: Watch, inputs: list[Tensor], fixed: Collection[fx.Node] = ()) -> None:
        """`inputs` are those that the watch was told of. `fixed` placeholders hold numbers that the caller guards."""
        self._watch, self._inputs, self._fixed = watch, inputs, set(fixed)
        self._slots: Any = WeakIdKeyDictionary()
        self._owners: dict[Any, int] = {}  # By symbol, an input that has it in its shape.
        self._starts: list[tuple[int, fx.Node]] = []
        self._holders: dict[int, Slot] = {}
        self._first_input: int | None = None
        #: The recorded ops of each node.
        self.ops: dict[fx.Node, list[int]] = {}
        #: Of each node whose value is a tensor.
        self.slots: dict[fx.Node, Slot] = {}
        #: The recorded tensors that each node gave.
        self.results: dict[fx.Node, list[int]] = {}
        #: The ops that no fusion can take, each with the end of a sentence that says why.
        self.pinned: dict[int, str] = {}
        #: The ops that are given a number which may differ in another call, views among them.
        self.sized: set[int] = set()
        #: Whether any size in the graph may.
        self.has_symbols = False

    def describe(self, setting: ProofSetting) -> None:
        setting.pinned, setting.sized, setting.has_symbols = self.pinned, self.sized, self.has_symbols

    def slot_of(self, recorded: int | None) -> Slot | None:
        if recorded is None or recorded in self._holders:
            return None if recorded is None else self._holders[recorded]
        # An op with nothing to do, on a tensor of the model, has a result that stands for it only once.
        index = bisect.bisect_right(self._starts, recorded, key=lambda each: each[0])
        node = self._starts[index - 1][1] if index else None
        return (
            self.slots.get(node)
            if node is not None and len(self.ops[node]) == 1 and recorded > self.ops[node][0]
            else None
        )

    def __call__(self, node: fx.Node, operands: list[Any], run: Callable[[], Any]) -> Any:
        session = self._watch.session
        self.has_symbols = self.has_symbols or (
            node not in self._fixed and isinstance(noted(node), Tensor) and bool(symbols_in(noted(node)))
        )
        if not self.ops:  # The inputs have their nodes now, and no op has written to one.
            self._first_input = next((session.node_of(each) for each in self._inputs), None)
        if node.target == "item" and node.all_input_nodes[0] in self._fixed:
            self._fixed.add(node)
            with self._watch.paused():
                return run()
        start, under_autocast = session.node_count(), torch._C._is_any_autocast_enabled()
        value = run()
        ops = self.ops[node] = session.ops_since(start)
        if ops:
            self._starts.append((start, node))
        self._note(node, operands, value)
        if node.all_input_nodes and self._fixed.issuperset(node.all_input_nodes) and not self.results[node]:
            self._fixed.add(node)

        has_body = isinstance(node.target, torch._ops.HigherOrderOperator)
        if node.op.startswith("call") and (has_body or self._takes_size(node, operands, value)):
            made = ops or [each for each in self.results[node] if each >= start]
            self._link(node, made)
        self.sized.update(ops if self._numbers_of(node) else ())
        name = getattr(node.target, "__name__", node.target)
        if has_body:  # Another branch may read what this one did not.
            for each in node.all_input_nodes:
                self.pinned.update(dict.fromkeys(self.ops.get(each, []), f"is an operand of {name}"))
        if has_body or len(ops) > 1:
            self.pinned.update(dict.fromkeys(ops, f"is a part of {name}, which torch's graph has as one step"))
        elif under_autocast:
            self.pinned.update(dict.fromkeys(ops, "runs under autocast"))
        return value

    def _note(self, node: fx.Node, operands: list[Any], value: Any) -> None:
        tensors = [leaf for leaf in leaves_of(value) if isinstance(leaf, Tensor)]
        fakes = [leaf for leaf in leaves_of(noted(node)) if isinstance(leaf, Tensor)]
        for tensor, fake in zip(tensors, fakes if len(fakes) == len(tensors) else tensors, strict=True):
            if tensor not in self._slots:
                self._slots[tensor] = Slot([] if tensor.is_nested else [expression(size) for size in fake.shape])
        if isinstance(value, Tensor):
            self.slots[node] = self._slots[value]
        if node.op == "placeholder" and any(value is each for each in self._inputs):
            self._owners = dict.fromkeys(symbols_in(noted(node)), self._hold([value])[0]) | self._owners
        self.results[node] = self._hold(tensors)
        self._hold([leaf for leaf in leaves_of(operands) if isinstance(leaf, Tensor) and leaf in self._slots])

    def _hold(self, tensors: list[Tensor]) -> list[int]:
        found = [(self._watch.session.node_of(tensor), tensor) for tensor in tensors]
        self._holders.update({recorded: self._slots[tensor] for recorded, tensor in found if recorded is not None})
        return [recorded for recorded, _ in found if recorded is not None]

    def _numbers_of(self, node: fx.Node) -> list[Any]:
        """Its arguments that are numbers, and may differ in another call."""
        given = (leaf for each in node.all_input_nodes if each not in self._fixed for leaf in leaves_of(noted(each)))
        return [leaf for leaf in given if isinstance(leaf, SYMBOLIC) and symbols_in(leaf)]

    def _takes_size(self, node: fx.Node, operands: list[Any], value: Any) -> bool:
        """Rules look through a view that changes nothing or keeps the rows. It must do so at every size."""
        source, result = noted(node.all_input_nodes[0]) if operands else None, noted(node)
        if not all(isinstance(each, Tensor) and is_strided(each) for each in (source, result, value, *operands[:1])):
            return bool(self._numbers_of(node))
        operand = operands[0]
        is_view = value is not operand and value.untyped_storage() is operand.untyped_storage()
        if not (is_view or "reshape" in str(node.target)) or not symbols_in(source):
            return bool(self._numbers_of(node))
        before, after = (
            [expression(size) for size in each.shape] for each in cast("tuple[Tensor, ...]", (source, result))
        )
        keeps_rows = value.numel() == operand.numel() and value.shape[-1:] == operand.shape[-1:]
        same_count = (
            math.prod(before) == math.prod(after) or "view" in str(node.target) or "reshape" in str(node.target)
        )
        return bool(
            (value.shape == operand.shape and before != after)
            or (keeps_rows and not (same_count and before[-1:] == after[-1:]))
        )

    def _link(self, node: fx.Node, made: list[int]) -> None:
        symbols = symbols_in([self._numbers_of(node), noted(node)])
        source = next((owner for symbol, owner in self._owners.items() if symbol in symbols), self._first_input)
        if source is not None:
            for each in made:
                self._watch.session.link_size(source, each)
