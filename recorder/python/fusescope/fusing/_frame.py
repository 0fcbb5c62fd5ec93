"""The part of a fused module around its ops: the model's signature, the guards, and the tensors that it holds."""

import inspect
import keyword
import operator
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, fx, nn

from .. import _tree
from . import _checks
from ._chains import drop_links
from ._example import Example
from ._guard import OMITTED, ArgumentGuard, Expected, Fact, Held, facts_of
from ._module import FusedModule, new_graph


class Frame:
    def __init__(self, model: Any, example: Example, is_for_file: bool = False) -> None:
        """torch.export hands a graph its keywords by position, so one for a file takes just the example's, in order."""
        self.graph, self._root = new_graph(), nn.Module()
        self._example, self._defaults = example, _defaults_of(model)
        given = dict(example.arguments)
        positional = list(given)[: len(example.args)]
        names = given if is_for_file else dict.fromkeys([*positional, *example.names, *self._defaults, *given])
        #: By the name of each argument, whether or not the example gave it.
        self.arguments: dict[str, fx.Node] = {}
        optional = False
        for name in names:
            optional = optional or name in self._defaults or name not in given
            valid = name if name.isidentifier() and not keyword.iskeyword(name) else "input"
            self.arguments[name] = self.graph.placeholder(
                valid, default_value=OMITTED if optional else inspect.Signature.empty
            )
        #: The input tensors, in the order in which the recorder lists them.
        self.inputs: list[fx.Node] = []
        self._places: dict[str, range] = {}  # Among those, by argument.
        for name, value in given.items():
            first = len(self.inputs)
            self.inputs += self._tensors_in(self.arguments[name], value)
            self._places[name] = range(first, len(self.inputs))

    def hold(self, name: str, value: Any) -> fx.Node:
        attribute = "_".join(re.findall(r"[A-Za-z0-9]+", name))
        if isinstance(value, Tensor):
            self._root.register_buffer(attribute, _on_its_own(value))
        else:
            setattr(self._root, attribute, value)
        return self.graph.get_attr(attribute)

    def check_dtypes(self) -> None:
        for node, tensor in zip(self.inputs, self._example.tensors, strict=True):
            self.graph.call_function(_checks.require_dtype, (node, tensor.dtype))

    def check_strides(self) -> None:
        cause = (
            "The model's result depends on how its inputs lie in memory, and one lies otherwise than in the example."
        )
        for node, tensor in zip(self.inputs, self._example.tensors, strict=True):
            if _tree.is_ordinary(tensor):
                order = sorted(range(tensor.dim()), key=tensor.stride().__getitem__, reverse=True)
                is_dense = tensor.permute(order).is_contiguous()
                self.graph.call_function(
                    _checks.require_order, (node, order if is_dense else None, list(tensor.stride()), cause)
                )

    def guard_arguments(self, axes: list[dict[int, str]], written: list[int], folded: list[Tensor]) -> None:
        """`axes` names those of each input tensor that may have any size."""
        given = dict(self._example.arguments)
        expected = []
        held: Held = {}
        for name in self.arguments:
            remaining = (axes[place] for place in self._places.get(name, ()))
            if_omitted = list(facts_of(self._defaults[name], name, held)) if name in self._defaults else []
            facts = (
                [_widened(fact, remaining) for fact in facts_of(given[name], name, held)]
                if name in given
                else if_omitted
            )
            # A tensor that is the model's own default is a constant here, and no other can stand for it.
            holds_tensor = any(isinstance(fact, tuple) for _, fact in if_omitted)
            unlike: list[Fact] = [(name, "its default")]
            expected.append(
                Expected(
                    name,
                    unlike if holds_tensor and name not in given else facts,
                    unlike if holds_tensor else if_omitted,
                )
            )
        if held:
            shared = _addresses_of(self._root.buffers()) - _addresses_of(folded)
            held = {memory: entry for memory, entry in held.items() if _addresses_of([entry[0]]) <= shared}
        if self.arguments:
            # The guard meets the tensors in the order of the signature, whatever that of the example's keywords.
            order = [place for name in self.arguments for place in self._places.get(name, ())]
            guard = ArgumentGuard(expected, [order.index(place) for place in written], held)
            self.guard("guard", guard, tuple(self.arguments.values()))

    def guard(self, name: str, guard: nn.Module, *args: Any) -> None:
        """As a step of the graph, since a copy of a GraphModule loses its hooks."""
        self._root.add_module(name, guard)
        with self.graph.inserting_after(next(reversed(self.arguments.values()), None)):
            self.graph.call_module(name, args)

    def finish(self) -> FusedModule:
        drop_links(self.graph)
        module: FusedModule = FusedModule(self._root, self.graph, "Fused").eval()
        return module

    def _tensors_in(self, node: fx.Node, value: Any) -> Iterator[fx.Node]:
        if isinstance(value, Tensor):
            yield node
        elif isinstance(value, (Mapping, tuple, list)):
            for key, part in value.items() if isinstance(value, Mapping) else enumerate(value):
                if any(_tree.leaves(part, "", set())):
                    yield from self._tensors_in(self.graph.call_function(operator.getitem, (node, key)), part)


def _addresses_of(tensors: Iterable[Tensor]) -> set[int]:
    return {each.untyped_storage().data_ptr() for each in tensors if _tree.is_ordinary(each.detach())}


def _defaults_of(model: Any) -> dict[str, Any]:
    forward = model.forward if isinstance(model, nn.Module) else model
    if schema := getattr(forward, "schema", None):
        return {each.name: each.default_value for each in schema.arguments if each.has_default_value()}
    try:
        parameters = inspect.signature(forward).parameters.values()
    except (TypeError, ValueError):
        return {}
    return {each.name: each.default for each in parameters if each.default is not each.empty}


def _widened(fact: Fact, axes: Iterator[dict[int, str]]) -> Fact:
    path, shape = fact
    if isinstance(shape, str):
        return fact
    names = next(axes, {})
    return path, type(shape)(names.get(axis, size) for axis, size in enumerate(shape))


def _on_its_own(tensor: Tensor) -> Tensor:
    """Autograd cannot take a tensor made in inference mode, and torch.export warns of one that overlaps itself."""
    overlaps = _tree.is_strided(tensor) and 0 in tensor.stride()
    with torch.inference_mode(False), torch.no_grad():
        return tensor.clone() if tensor.is_inference() or overlaps else tensor.detach()
