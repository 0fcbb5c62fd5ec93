"""Puts a verified program's fusions into the graph that torch made. The other nodes stay, with their symbolic sizes."""

import collections
from collections.abc import Callable
from typing import Any

import torch
from torch import fx

from .._errors import Error
from .._native import Call, Program, Register
from ._sizes import SYMBOLIC, Sizes, expression, leaves_of, noted
from ._steps import Slot, Steps
from ._translate import add_call


class Patch:
    """Adds the nodes to `target`. `outside` gives the node for a placeholder or an attribute of the old graph, and
    `constant` that for a register which was folded or made up. Each is asked once, and only for what is used."""

    def __init__(
        self,
        target: fx.Graph,
        program: Program,
        steps: Steps,
        outside: Callable[[fx.Node], Any],
        constant: Callable[[Register], fx.Node],
    ) -> None:
        self.sizes = Sizes(target)
        self._target, self._program, self._steps = target, program, steps
        self._outside, self._constant = outside, constant
        self._calls = program.calls
        self._done = 0
        self._copies: dict[fx.Node, Any] = {}
        self._made: dict[Register, fx.Node] = {}
        self._members: dict[Slot, list[fx.Node]] = collections.defaultdict(list)
        self._replaced: dict[Slot, fx.Node] = {}
        self._folded = {each.to for call in program.setup for each in call.results}
        self._folded -= {each.to for call in self._calls for each in call.results}
        # How many calls are done once a recorded op that stays is reached, or a recorded tensor is made anew.
        self._reach: dict[int | None, int] = {}
        for count, call in enumerate(self._calls, start=1):
            recorded = (
                [program.recorded(each.to) for each in call.results] if call.recorded is None else [call.recorded]
            )
            if (
                call.region and call.recorded is None
            ):  # It has moved to where its last result was, and may read what comes just before.
                is_last = count == len(self._calls) or self._calls[count].region != call.region
                recorded = [max(filter(None, recorded), default=None)] if is_last else []
            for each in recorded:
                self._reach.setdefault(each, count)

    def run(self, graph: fx.Graph) -> Any:
        """Returns what the old graph's output becomes."""
        for node in graph.nodes:
            if node.op.startswith("call"):
                self._visit(node)
            if slot := self._steps.slots.get(node):
                self._members[slot].append(node)
            if node.op == "placeholder" and _is_symbolic(noted(node)):
                self.sizes.learn(self.copy_of(node), noted(node))
        self._add_calls(len(self._calls))
        return fx.node.map_arg(graph.output_node().args[0], self.copy_of)

    def _visit(self, node: fx.Node) -> None:
        ops, results, slot = (
            self._steps.ops.get(node, []),
            self._steps.results.get(node, []),
            self._steps.slots.get(node),
        )
        staying = [self._reach[op] for op in ops if op in self._reach]
        is_replaced = bool(ops and results and not staying)
        self._add_calls(max([self._reach.get(each, 0) for each in results] if is_replaced else staying, default=0))
        if not is_replaced and (staying or all(map(self._is_there, node.all_input_nodes))):
            copy = self._copies[node] = self._target.node_copy(node, self.copy_of)
            copy.meta, copy.type = {}, None
            self.sizes.learn(copy, noted(node))
            if not ops and slot in self._replaced:  # As `contiguous` had nothing to do, and may have now.
                self._replace(slot, copy)
        elif slot in self._replaced:
            self._copies[node] = self._replaced[slot]
        elif (
            not is_replaced
            and node.users
            and all(isinstance(each, (*SYMBOLIC, int)) for each in leaves_of(noted(node)))
        ):
            # It read the size of a tensor that a fusion has swallowed.
            sizes = [self._size(expression(each), node) for each in leaves_of(noted(node))]
            self._copies[node] = (
                self._target.call_function(torch.Size, (sizes,)) if isinstance(noted(node), tuple) else sizes[0]
            )

    def _is_there(self, node: fx.Node) -> bool:
        return node in self._copies or not node.op.startswith("call")

    def copy_of(self, node: fx.Node) -> Any:
        if not self._is_there(node):
            raise _misfit(f"'{node.name}' is read by a step that the recorder does not see")
        if node not in self._copies:
            self._copies[node] = self._outside(node)
        return self._copies[node]

    def _replace(self, slot: Slot, node: fx.Node) -> None:
        self._replaced[slot] = node
        self._copies.update(dict.fromkeys(self._members[slot], node))

    def _add_calls(self, count: int) -> None:
        for call in self._calls[self._done : count]:
            made = add_call(self._target, call, self._node_of, self._sized(call)) if call.recorded is None else {}
            self._made.update(made)
            for register, node in made.items():
                if slot := self._slot_of(register):
                    self._replace(slot, node)
        self._done = max(self._done, count)

    def _slot_of(self, register: Register) -> Slot | None:
        return self._steps.slot_of(self._program.recorded(register))

    def _node_of(self, register: Register) -> fx.Node:
        slot = self._slot_of(register)
        members = [each for each in self._members[slot] if self._is_there(each)] if slot else []
        if register not in self._made and members:
            node: fx.Node = self.copy_of(members[-1])
            return node
        if register not in self._made:
            if self._program.recorded(register) is not None and register not in self._folded:
                raise _misfit(f"no step gives the operand {self._program.name_of(register)}")
            self._made[register] = self._constant(register)
        return self._made[register]

    def _sized(self, call: Call) -> dict[str, Any]:
        """The arguments in which a rule wrote the sizes that were recorded, as they are in each call."""
        arguments: dict[str, Any] = call.arguments
        if not self._steps.has_symbols:
            return {}
        if call.body:
            return {"any_size": True}
        if "normalized_shape" in arguments:
            return {"normalized_shape": self._last_sizes(arguments["input"], len(arguments["normalized_shape"]))}
        if not call.is_reshape:
            return {}
        if slot := self._slot_of(call.results[0].to):
            return {"shape": [self._size(size, call.name) for size in slot.shape]}
        return {"shape": [-1, *self._last_sizes(arguments["self"], len(arguments["shape"]) - 1)]}

    def _last_sizes(self, register: Register, count: int) -> list[Any]:
        slot, axes = self._slot_of(register), range(-count, 0)
        if slot is None:
            return [self._target.call_method("size", (self._node_of(register), axis)) for axis in axes]
        return [self._size(slot.shape[axis], register) for axis in axes]

    def _size(self, size: Any, needer: object) -> Any:
        try:
            return self.sizes.node_for(size)
        except KeyError as error:
            raise _misfit(f"no step gives the size {size} for {needer}") from error


def _is_symbolic(value: Any) -> bool:
    return any(isinstance(size, SYMBOLIC) for size in getattr(value, "shape", [value]))


def _misfit(why: str) -> Error:
    return Error(f"The fusions do not fit into torch's graph: {why}.", "Leave their rule out.")
