"""Builds a plain torch.fx module from the replayer's description of a fused pass, and saves it with torch.export."""

import copy
import itertools
import keyword
import operator
import re
import statistics
import sys
import time
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, fx, nn
from torch.utils import _pytree as pytree

from . import _native, _tree
from ._channels_last import may_gain, to_channels_last
from ._errors import Error, describe_exception
from ._guard import add_guard


class _Description(NamedTuple):
    """What `describeProgram` makes. Tensors are known by the numbers of their registers."""

    inputs: tuple[int, ...]
    #: Register, name, value, and whether each pass needs a copy of its own.
    constants: tuple[tuple[int, str, Tensor, bool], ...]
    #: Op, overload, (name, argument) pairs, (slot, register) results, and whether it has effects.
    steps: tuple[tuple[str, str, tuple[tuple[str, Any], ...], tuple[tuple[int, int], ...], bool], ...]
    outputs: tuple[int, ...]
    real_outputs: tuple[Tensor, ...]
    tolerance: float
    random_state: Tensor | None
    #: Whether the pass writes to a tensor of the model.
    has_state: bool


class FusedProgram:
    def __init__(
        self, description: Any, names: list[str], args: tuple[Any, ...], kwargs: dict[str, Any], result: Any
    ) -> None:
        """`result` is what `outline` makes."""
        self._description = _Description(*description)
        self._args, self._kwargs, self._result = args, kwargs, result
        self._arguments = _tree.named_arguments(names, args, kwargs)
        self._require_separate_inputs()
        #: What a user may not expect of the module.
        self.cautions: list[str] = []
        if self._description.random_state is not None:
            self.cautions.append(
                "The fused model draws random numbers. If that is dropout, put the model in eval mode."
            )

    def guarded_module(self) -> fx.GraphModule:
        module = self.module()
        add_guard(module, self._arguments)
        return module.eval()

    def module(self) -> fx.GraphModule:
        """With its images channels-last, if it then gives the real output and is faster on this machine."""
        plain = self.plain_module()
        if self._description.has_state or not may_gain(plain):  # Trying it out would change that state.
            return plain
        with torch.no_grad(), torch.random.fork_rng(devices=()):
            args, kwargs = self._copied_inputs()
            converted = to_channels_last(plain, (*args, *kwargs.values()))
            if not self._error_of(converted) <= self._description.tolerance:
                return plain
            gains: list[float] = []
            end = time.perf_counter() + 5
            while len(gains) < 3 or (len(gains) < 25 and time.perf_counter() < end):
                gains.append(self._seconds(plain) / self._seconds(converted))
        return converted if statistics.median(gains) > 1 else plain

    def plain_module(self) -> fx.GraphModule:
        graph, root = fx.Graph(), nn.Module()
        nodes = dict(zip(self._description.inputs, self._placeholders(graph), strict=True))
        needed, steps = self._live()
        for register, name, value, is_fresh in self._description.constants:
            if register in needed:
                attribute = "_".join(["w" + str(register), *re.findall(r"[A-Za-z0-9]+", name)])
                root.register_buffer(attribute, _on_its_own(value))
                nodes[register] = graph.get_attr(attribute)
                if is_fresh:
                    nodes[register] = graph.call_function(torch.ops.aten.clone.default, (nodes[register],))
        for name, overload, arguments, results, _ in steps:
            namespace, _, base = name.partition("::")
            op = getattr(getattr(getattr(torch.ops, namespace), base), overload or "default")
            call = graph.call_function(op, *_arguments(op, dict(arguments), nodes))
            returns = [str(each.type) for each in op._schema.returns]
            for slot, register in results:
                nodes[register] = call if returns == ["Tensor"] else graph.call_function(operator.getitem, (call, slot))
        outputs = [nodes.get(register) for register in self._description.outputs]
        graph.output(pytree.tree_map_only(_Output, lambda each: outputs[each.place], self._result))
        return fx.GraphModule(root, graph, "Fused").eval()

    def save(self, path: Path) -> None:
        """Exports the module, and loads and runs the file before calling it done."""
        try:
            args, kwargs = self._copied_inputs()
            with torch.no_grad(), warnings.catch_warnings():
                warnings.filterwarnings("ignore", "No complete tensor")  # It is said of any transposed weight.
                torch.export.save(torch.export.export(self.module(), args, kwargs), path)
                off = self._error_of(torch.export.load(path).module())
        except Error:
            raise
        except Exception as error:
            raise Error(
                f"torch.export cannot save the fused model. {describe_exception(error).splitlines()[0]}",
                "Use fusescope.fuse(model, args) in Python, which returns it as a module.",
            ) from error
        if not off <= self._description.tolerance:
            raise Error(
                f"The exported model is off by {off:.2g} from the real one, so it was not written.",
                "Find the fusions that hold with --rules.",
            )

    def _error_of(self, module: nn.Module) -> float:
        """The largest among its outputs, against the real ones."""
        if self._description.random_state is not None:
            torch.set_rng_state(self._description.random_state)
        args, kwargs = self._copied_inputs()
        outputs = zip(pytree.tree_leaves(module(*args, **kwargs)), pytree.tree_leaves(self._result), strict=True)
        real = self._description.real_outputs
        errors = [_native.relative_error(got, real[each.place]) for got, each in outputs if isinstance(each, _Output)]
        return max(errors, default=0.0)

    def _seconds(self, module: nn.Module) -> float:
        args, kwargs = self._copied_inputs()
        start = time.perf_counter()
        module(*args, **kwargs)
        return time.perf_counter() - start

    def _copied_inputs(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        copied = pytree.tree_map_only(Tensor, lambda each: each.detach().clone(), (self._args, self._kwargs))
        return copied[0], copied[1]

    def _require_separate_inputs(self) -> None:
        found = (leaf for name, value in self._arguments for leaf in _tree.leaves(value, name, set()))
        first: dict[int, str] = {}
        names = (name for name, leaf in found if isinstance(leaf, Tensor))
        for register, name in zip(self._description.inputs, names, strict=False):
            if first.setdefault(register, name) != name:
                raise Error(
                    f"The inputs '{first[register]}' and '{name}' are one tensor, so the pass does not tell them "
                    "apart.",
                    "Give each a tensor of its own, as with clone() or --input.",
                )

    def _placeholders(self, graph: fx.Graph) -> Iterator[fx.Node]:
        """The nodes of the input tensors, in the order in which the recorder lists them."""
        given = self._arguments
        names = [name if name.isidentifier() and not keyword.iskeyword(name) else "input" for name, _ in given]
        for node, (name, value) in zip([graph.placeholder(name) for name in names], given, strict=True):
            yield from _tensors_in(graph, node, name, value)

    def _live(self) -> tuple[set[int], list[Any]]:
        """The registers that the result needs, and the steps."""
        kept = (each.place for each in pytree.tree_leaves(self._result) if isinstance(each, _Output))
        needed = {self._description.outputs[place] for place in kept}
        steps = []
        for step in reversed(self._description.steps):
            if step[4] or any(register in needed for _, register in step[3]):
                steps.append(step)
                needed.update(register for _, argument in step[2] for register in _registers_in(argument))
        return needed, steps[::-1]


class _Output:
    def __init__(self, place: int) -> None:
        self.place = place


def outline(result: Any) -> Any:
    """The result as tuples and dicts, with each tensor's place among the outputs."""
    return _outline(result, itertools.count(), set())


def _outline(value: Any, places: Iterator[int], visited: set[int]) -> Any:
    """Walks a result as the recorder does. An object becomes a dict of its tensors, and a cache is left out."""
    if isinstance(value, Tensor):
        return _Output(next(places))
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, (tuple, list)) and not isinstance(value, Mapping):
        items = [_outline(item, places, visited) for item in value]
        return tuple(item for item, given in zip(items, value, strict=True) if not _is_cache(given))
    if id(value) in visited or not _tree.is_open(value) or isinstance(value, nn.Module):
        return None
    is_mapping = isinstance(value, Mapping)
    if not is_mapping:
        visited.add(id(value))
    parts = dict(value) if is_mapping else _tree.attributes_of(value)
    outlined = {key: _outline(part, places, visited) for key, part in parts.items()}
    return {key: part for key, part in outlined.items() if not _is_cache(parts[key])}


def _is_cache(value: object) -> bool:
    caches = sys.modules.get("transformers.cache_utils")
    return caches is not None and isinstance(value, caches.Cache)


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


def _registers_in(argument: Any) -> Iterator[int]:
    if isinstance(argument, tuple) and argument[0] == "tensor":
        yield argument[1]
    elif isinstance(argument, tuple) and argument[0] == "list":
        for item in argument[1:]:
            yield from _registers_in(item)


def _arguments(op: Any, given: dict[str, Any], nodes: dict[int, fx.Node]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    def decode(value: Any, kind: str) -> Any:
        if not isinstance(value, tuple):
            return value
        tag, *parts = value
        if tag == "symbol":
            return torch.device(parts[0]) if "Device" in kind else getattr(torch, parts[0].replace("mkldnn", "_mkldnn"))
        if tag == "list":
            return [decode(part, kind) for part in parts]
        return nodes[parts[0]] if tag == "tensor" else complex(*parts)

    args, kwargs = [], {}
    for argument in op._schema.arguments:
        value = (
            decode(given[argument.name], str(argument.real_type))
            if argument.name in given
            else copy.copy(argument.default_value)
        )
        if not argument.kwarg_only:
            args.append(value)
        elif argument.name in given:
            kwargs[argument.name] = value
    return tuple(args), kwargs


def _on_its_own(tensor: Tensor) -> Tensor:
    """Autograd cannot take a tensor made in inference mode, and torch.export warns of one that overlaps itself."""
    return tensor.clone() if tensor.is_inference() or 0 in tensor.stride() else tensor.detach()
