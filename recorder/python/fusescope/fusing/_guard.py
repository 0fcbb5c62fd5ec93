"""Keeps a fused module from being called with arguments that it was not made for, or on weights that have changed.

Pickled modules hold these classes, so none may move.
"""

import enum
import functools
import inspect
import itertools
import traceback
import zlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, fx, nn

from .. import _native, _torchscript, _tree
from .._errors import Error
from ._checks import ANY_CALL, overlap

#: The default of every argument of a fused module that has one.
OMITTED = ...
#: Where it is, and a text or a shape. An axis that may have any size has its name there.
Fact = tuple[str, str | tuple[int | str, ...]]
#: By their memory, the tensors that callables hold, each with the fact of its values.
Held = dict[tuple[Any, ...], tuple[Tensor, str]]


class NestedShape(tuple[int | str, ...]):
    """An axis along which the parts differ may have any size, since torch does not let a model ask for it."""


class Expected(NamedTuple):
    name: str
    facts: list[Fact]
    if_omitted: list[Fact]  #: Those of the model's own default.


class ArgumentGuard(nn.Module):
    """Shapes, dtypes and whatever is not a tensor are constants in the fused module."""

    _is_impure = True  # So that fx does not drop it as dead code.
    _held: Held | None = None  # The facts in an older pickle lack what a callable holds.

    def __init__(self, expected: list[Expected], written: list[int], held: Held) -> None:
        """`written` are the places, among the input tensors, of those that the module writes to."""
        super().__init__()
        self._expected, self._written = expected, written
        self._held = held

    def __getstate__(self) -> dict[str, Any]:
        """The module shares the `held` tensors, and so follows a write to them. A copy of it does not."""
        return vars(self) | {"_held": self._held and {}}

    def _apply(self, fn: Any, recurse: bool = True) -> Any:
        """Nor does it once it is converted."""
        self._held = self._held and {}
        return self

    def forward(self, values: tuple[Any, ...]) -> None:
        if _torchscript.is_tracing() or isinstance(values[0], fx.Proxy):
            return
        if torch.compiler.is_exporting() and not torch.compiler.is_dynamo_compiling():
            self._check_keywords_of_export(values)
        for (name, facts, if_omitted), value in zip(self._expected, values, strict=True):
            found = (
                if_omitted
                if value is OMITTED
                else facts_of(value, name, None if self._held is None else dict(self._held))
            )
            for (path, expected), (_, given) in itertools.zip_longest(facts, found, fillvalue=(name, "nothing")):
                if not _fits(given, expected):
                    raise Error(
                        f"The model was fused with '{path}' as {_text(expected)}, and is given {_text(given)}.",
                        f"Fuse it again for these arguments, with dynamic=[...] for any size. {ANY_CALL}",
                    )
        if self._written and not torch.compiler.is_compiling():
            tensors = [leaf for _, leaf in _tree.leaves(values, "", set()) if isinstance(leaf, Tensor)]
            if overlap([tensors[place] for place in self._written], tensors):
                raise Error("The model writes to an input that shares its memory with another.", "Give it a clone().")

    def _check_keywords_of_export(self, values: tuple[Any, ...]) -> None:
        """torch.export hands a GraphModule the values of its keywords by position. Only its frame has their names."""
        bound = {each.name: value for each, value in zip(self._expected, values, strict=True)}
        for frame, _ in traceback.walk_stack(None):
            scope = frame.f_locals if frame.f_globals.get("__name__") == "torch.export._trace" else {}
            is_wrapper = "tree_out" in frame.f_code.co_varnames and getattr(scope.get("mod"), "guard", None) is self
            if is_wrapper and any(bound.get(name) is not value for name, value in scope.get("kwargs", {}).items()):
                raise Error(
                    "torch.export would give these keywords to the wrong arguments of the fused model.",
                    f"Give them in this order, and skip none: {', '.join(bound)}. "
                    "Or export a module of your own that calls it.",
                )


class WeightGuard(nn.Module):
    """The fused module shares some weights with the model, and has folded others. They must stay in step."""

    _is_impure = True

    def __init__(self, folded: list[Tensor]) -> None:
        super().__init__()
        self._folded, self._witness = folded, _native.Witness(folded)

    def forward(self) -> None:
        if self._folded and not torch.compiler.is_compiling() and not self._witness.holds(self._folded):
            raise Error(
                "The model's weights have changed since it was fused, and some of them were folded.",
                f"Fuse it again, or keep a copy.deepcopy of the fused model before changing them. {ANY_CALL}",
            )

    def release(self) -> None:
        self._folded = []

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy has weights of its own."""
        self.forward()
        return WeightGuard, ([],)


def facts_of(value: Any, path: str, held: Held | None, depth: int = 0) -> Iterator[Fact]:
    """A container comes before its parts, so two lists of facts stay in step until they differ."""
    parts: Mapping[Any, Any] = {}
    if isinstance(value, Tensor):
        yield path, _shape_of_nested(value) if value.is_nested else tuple(value.shape)
        yield (
            path,
            str(value.dtype).removeprefix("torch.")
            if value.layout == torch.strided
            else f"{value.dtype} {value.layout}",
        )
    elif isinstance(value, Mapping):
        yield path, f"a dict of {list((parts := value).keys())}"  # A TensorDict iterates over its rows.
    elif isinstance(value, (tuple, list)):
        yield path, f"a sequence of {len(parts := dict(enumerate(value)))}"
    elif isinstance(value, (np.generic, np.ndarray)):
        yield path, f"{value.dtype} {value.tolist()!r}"
    elif isinstance(value, (set, frozenset)):
        yield path, f"a set of {sorted(map(repr, value))}"
    elif inspect.isfunction(value):
        code = value.__code__
        yield path, f"the function {value.__module__}.{value.__qualname__} of line {code.co_firstlineno}"
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        constants = [each for each in code.co_consts if not inspect.iscode(each)]
        parts = {"code": (code.co_code, code.co_names, constants), "defaults": value.__defaults__, "closure": cells}
    elif _tree.is_open(value) and not isinstance(value, enum.Enum) and _has_no_repr(type(value)):
        yield path, f"a {type(value).__name__}"
        parts = _tree.attributes_of(value)
    else:
        yield path, repr(value).partition(" at 0x")[0]
        parts = _tree.attributes_of(value) if _tree.is_open(value) and not isinstance(value, enum.Enum) else {}
    for key, part in parts.items() if depth < 4 * _tree.MAX_OBJECT_DEPTH else ():
        deeper = depth + (1 if _tree.is_container(value) else 4)
        yield from facts_of(part, f"{path}[{key!r}]", held, deeper)
    if held is not None and (bound := _bound_in(value)) and depth < 4 * _tree.MAX_OBJECT_DEPTH:
        # A tensor in there is no input, but a constant of the fused module.
        yield from ((where, _text(fact)) for where, fact in facts_of(bound, path, held, depth + 4))
        leaves = _tree.leaves(bound, path, set())
        yield from ((where, _values_of(leaf, held)) for where, leaf in leaves if isinstance(leaf, Tensor))


def _values_of(tensor: Tensor, held: Held) -> str:
    plain = tensor.detach()
    if not _tree.is_ordinary(plain) or plain.is_meta or not plain.numel():
        return repr(tensor)
    if (memory := (plain.data_ptr(), plain.shape, plain.stride(), plain.dtype)) not in held:
        entries = torch.empty(plain.shape, dtype=plain.dtype).copy_(plain).view(-1).view(torch.uint8)
        held[memory] = plain, f"a tensor with the checksum {zlib.crc32(entries.numpy().data):08x}"
    return held[memory][1]


def _bound_in(function: Any) -> dict[str, Any]:
    if isinstance(function, functools.partial):
        return {"function": function.func, "args": function.args, "keywords": function.keywords}
    if inspect.ismethod(function):
        return {"function": function.__func__, "self": function.__self__}
    if not inspect.isfunction(function):
        return {}
    held = [*(function.__defaults__ or ()), *(cell.cell_contents for cell in function.__closure__ or ())]
    tensors = {f"tensor {place}": each for place, each in enumerate(held) if isinstance(each, Tensor)}
    return (function.__kwdefaults__ or {}) | tensors


def _shape_of_nested(tensor: Tensor) -> NestedShape:
    sizes: list[int | str] = []
    for axis in range(tensor.dim()):
        try:
            sizes.append(tensor.size(axis))
        except RuntimeError:
            sizes.append("ragged")
    return NestedShape(sizes)


def _has_no_repr(kind: Any) -> bool:
    return kind.__repr__ is object.__repr__


def _fits(given: Any, expected: Any) -> bool:
    if isinstance(given, NestedShape) != isinstance(expected, NestedShape):
        return bool(expected == "a nested tensor")  # A pickled module may hold no more than that.
    if isinstance(given, str) or isinstance(expected, str) or len(given) != len(expected):
        return bool(given == expected)
    return all(isinstance(want, str) or size == want for size, want in zip(given, expected, strict=True))


def _text(fact: str | tuple[int | str, ...]) -> str:
    kind = "a nested tensor" if isinstance(fact, NestedShape) else "a tensor"
    return fact if isinstance(fact, str) else f"{kind} of shape [{', '.join(map(str, fact))}]"
