"""Runs a torch.export program under the recorder, as the model that it was made from."""

from collections.abc import Mapping
from typing import Any, cast

import torch
from torch import Tensor, fx, nn
from torch.export.graph_signature import InputKind, OutputKind
from torch.utils import _pytree as pytree

from .._native import Origin, Session
from .._tree import is_strided
from .graphs import GraphRunner, Observer
from .program_inputs import check_inputs, flat_inputs

_ORIGINS = {InputKind.PARAMETER: Origin.PARAMETER, InputKind.BUFFER: Origin.BUFFER}


class ExportedModel:
    def __init__(self, program: torch.export.ExportedProgram, wrapper: str = "") -> None:
        """`wrapper` is the attribute that the model had in a module that was exported in its place."""
        self.program = program
        #: It takes the model's tensors and the inputs, and returns the outputs alone.
        self.graph = _with_writes(program)
        self._specs = [spec for spec in program.graph_signature.input_specs if spec.kind != InputKind.TOKEN]
        self._wrapper = wrapper
        self._state: dict[str, Any] = {**_tied(program.state_dict), **program.constants}

    def values(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        """One for each placeholder of the graph."""
        program = self.program
        given = flat_inputs(program, args, kwargs)
        values = [given.pop(0) if spec.target is None else self._state[spec.target] for spec in self._specs]
        check_inputs(program, zip(self.graph.find_nodes(op="placeholder"), values, strict=True))
        return values

    def declared(self, session: Session, observer: Observer | None = None) -> Any:
        """The model's forward, for one pass in `session`."""
        runner = GraphRunner(session, self.program.graph_module, "ExportedProgram", self.path_of)
        for spec in self._specs:
            if spec.target is not None and isinstance(tensor := self._state[spec.target], Tensor):
                runner.declare(tensor, _ORIGINS.get(spec.kind, Origin.HELD), spec.target)
        return lambda *args, **kwargs: self.result_of(runner.run(self.graph, self.values(args, kwargs), observer))

    def result_of(self, outputs: Any) -> Any:
        try:
            return pytree.tree_unflatten(outputs, self.program.call_spec.out_spec)
        except (NotImplementedError, TypeError, ValueError):  # Its class is not importable here.
            return list(outputs)

    def path_of(self, name: str) -> str:
        first, _, rest = name.partition(".")
        return rest if first == self._wrapper else name


def _tied(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """A file gives back a tensor that had several names as several tensors on one storage."""
    firsts: dict[object, Tensor] = {}

    def first(tensor: Tensor) -> Tensor:
        if type(tensor) not in (Tensor, nn.Parameter) or not is_strided(tensor):
            return tensor
        place = tensor.untyped_storage()._cdata, tensor.storage_offset(), tensor.shape, tensor.stride()
        return firsts.setdefault((*place, tensor.dtype, type(tensor), tensor.requires_grad), tensor)

    return {name: first(tensor) for name, tensor in state.items()}


def _with_writes(program: torch.export.ExportedProgram) -> fx.Graph:
    """After run_decompositions(), a write to a buffer or an input is an extra output that the caller copies back."""
    graph, signature = fx.Graph(), program.graph_signature
    results: Any = graph.graph_copy(program.graph, {})
    inputs = zip(signature.input_specs, graph.find_nodes(op="placeholder"), strict=True)
    places = {spec.target or spec.arg.name: node for spec, node in inputs}
    outputs = []
    for spec, result in zip(signature.output_specs, results, strict=True):
        if spec.kind == OutputKind.USER_OUTPUT:
            outputs.append(result)
        elif spec.kind.name.endswith("_MUTATION"):
            place = places[spec.target]
            graph.call_method("copy_", (place, result)).meta["val"] = place.meta.get("val")
    graph.output(tuple(outputs))
    _remove_tokens(graph, [places[spec.arg.name] for spec in signature.input_specs if spec.kind == InputKind.TOKEN])
    return graph


def _remove_tokens(graph: fx.Graph, tokens: list[fx.Node]) -> None:
    """After run_decompositions(), an op with a side effect takes a token, and returns the next before its results."""
    for node in graph.find_nodes(op="call_function", target=torch.ops.higher_order.with_effects):
        node.target, node.args, notes = node.args[1], node.args[2:], node.meta.get("val")
        has_one_result = isinstance(notes, tuple) and len(notes) == 2
        node.meta["val"] = notes and (notes[1] if has_one_result else notes[1:])
        for item in list(node.users):
            if item.args[1] == 0:
                tokens.append(item)
            elif has_one_result:
                item.replace_all_uses_with(node)
                graph.erase_node(item)
            else:
                item.args = node, cast("int", item.args[1]) - 1
    for token in tokens:
        graph.erase_node(token)
