"""Chooses how a model becomes a module: from the trace of its own pass, or from the graph of torch.export."""

import dataclasses
import keyword
from typing import Any

import torch
from torch import Tensor
from torch.export import ExportedProgram

from .. import _native, _torchscript
from .._capture.snapshot import Snapshot
from .._errors import Error
from ._agreement import outcome
from ._axes import DynamicAxes
from ._checks import ANY_CALL
from ._example import Example
from ._exporting import Export
from ._hidden_sizes import HiddenSizes
from ._state import repeated_draw, state_fault


@dataclasses.dataclass
class Run:
    """One pass of a model, with its values kept."""

    model: Any  #: None for one in C++.
    example: Example
    kept: _native.Pass
    fast_path: bool
    #: What `structure_of` makes of its result, or why it cannot.
    result: Any
    unused_outputs: list[int] = dataclasses.field(default_factory=list)
    has_drawn: bool = False  #: From Python's or NumPy's generator.
    changed_arguments: bool = False


def route_for(run: Run, example: Example, axes: DynamicAxes | None) -> _native.Generality | Export:
    """What the trace must check in each call, or the exported graph. Raises Error if neither would be right.

    `example` is the run's, or has more inputs for an export.
    """
    _require_plain_inputs(run.example)
    if isinstance(run.result, Error):
        raise run.result
    found = run.kept.generality()
    prefers_export = bool(found.untraceable or found.branches)
    if isinstance(run.model, ExportedProgram):
        export = Export.given(run.model, example)
        if axes and not export.axes:
            raise Error(
                "The program was exported for fixed sizes.",
                "Open the model's source, or export it again with dynamic_shapes.",
            )
        if not (export.axes or found.fault or prefers_export):
            return found
        export.require_patchable()
        return export

    fault = "drew from Python's or NumPy's random generator" if run.has_drawn else found.fault
    if fault:
        raise _refusal(f"for other calls: the pass {fault}")
    reads_values = bool(found.untraceable or found.branches or found.shapes)
    if run.model is not None and (fault := state_fault(run.model, run.example, run.fast_path, reads_values, run.kept)):
        raise _refusal(
            fault, "Or pass that state in and return it, or write to a buffer in place." * ("second" in fault)
        )
    if run.model is not None and run.kept.has_drawn() and (op := repeated_draw(run.model, run.example, run.fast_path)):
        raise _refusal(
            f"for other calls: the model seeds or rewinds torch's generator, so that {op} draws earlier numbers again",
            "Or draw them outside the model, and pass them in.",
        )
    if found.has_hidden_sizes and run.model is not None and (read := _hidden_size_read(run)):
        raise _refusal(f"for other inputs: the model reads {read}")
    if not (axes or prefers_export):
        return found

    try:
        if run.model is None or _torchscript.method_name_of(run.model):
            raise Error("torch.export takes neither TorchScript nor C++.")
        fixed = DynamicAxes([{} for _ in example.tensors])
        return Export.of(run.model, example, axes or fixed, run.fast_path, found.has_hidden_sizes, run.kept)
    except Error as error:
        if axes:
            some = ", or some of them" * (len(axes.sizes_in(example)) > 1)
            advice = f"Leave those axes fixed{some}. {ANY_CALL} {_slow_path_advice(run)}"
            raise Error(error.cause, advice.strip()) from error
        if found.untraceable:
            why = f"for other inputs: the pass {found.untraceable}. {error.cause.rstrip('.')}"
            raise _refusal(why, _slow_path_advice(run)) from error
        return found


def _hidden_size_read(run: Run) -> str:
    hidden = HiddenSizes()

    def forward(*args: Any, **kwargs: Any) -> None:
        with hidden:
            run.model(*args, **kwargs)

    with Snapshot(run.model):
        outcome(forward, run.example, run.fast_path)
    return hidden.read


def _slow_path_advice(run: Run) -> str:
    """An encoder's fast path gives zeros where the input is padded, and the path that torch.export takes does not."""
    modules = run.model.modules() if isinstance(run.model, torch.nn.Module) else ()
    has_encoder = any(isinstance(each, torch.nn.TransformerEncoder) for each in modules)
    return "Or switch off nn.TransformerEncoder's fast path, with --no-fast-path or fast_path=False." * (
        run.fast_path and has_encoder
    )


def _refusal(why: str, or_else: str = "") -> Error:
    return Error(f"The fused model would be wrong {why}.", f"{ANY_CALL} {or_else}".strip())


def _require_plain_inputs(example: Example) -> None:
    for name in example.kwargs:
        if not name.isidentifier() or keyword.iskeyword(name):
            raise Error(
                f"The keyword '{name}' cannot be the name of an argument, so a fused model cannot take it.",
                f"Rename it, or pass the inputs in a dict. {ANY_CALL}",
            )
    first: dict[int, str] = {}
    reached: set[int] = set()
    example.changed(lambda tensor: reached.add(id(tensor)) or tensor)  # type: ignore[func-returns-value]
    for name, leaf in example.leaves:
        if not isinstance(leaf, Tensor):
            kind = "a module" if isinstance(leaf, torch.nn.Module) else "a NumPy array"
            raise Error(f"The input '{name}' is {kind}, which a fused model cannot take.", f"Pass a tensor. {ANY_CALL}")
        if leaf.is_meta:
            raise Error(
                f"The input '{name}' is a meta tensor, which holds no values to verify with.",
                "Put the model and its inputs on the CPU or an accelerator.",
            )
        if leaf.layout == torch.jagged:
            raise Error(
                f"The input '{name}' is a jagged tensor, which a fused model cannot take.",
                "Pass its values(), or pad it.",
            )
        if id(leaf) not in reached:
            raise Error(
                f"The input '{name}' is a tensor inside an object, which a fused model cannot take.",
                f"Pass tensors in tuples, lists or dicts. {ANY_CALL}",
            )
        if first.setdefault(id(leaf), name) != name:
            raise Error(
                f"The inputs '{first[id(leaf)]}' and '{name}' are one tensor, so the pass does not tell them apart.",
                "Give each a tensor of its own, as with clone() or --input.",
            )
