"""Has torch.export make a graph of a model, and checks that the graph does what the model does."""

import contextlib
import dataclasses
import io
import logging
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, fx, nn
from torch.export import Dim, ExportedProgram

from .._capture.exported import ExportedModel
from .._capture.snapshot import Snapshot
from .._capture.watch import users_frames
from .._errors import Error, describe_exception
from .._native import Pass
from ._agreement import distance, is_rounding, outcome
from ._axes import DynamicAxes
from ._example import Example
from ._hidden_sizes import HiddenSizes
from ._results import plain_result
from ._sizes import expression, holds_above_one, is_assertion, noted, sizes_from_values
from ._steps import TRANSFORMED, has_transforms


@dataclasses.dataclass
class Export:
    """A model's graph, with an example at whose sizes it is recorded."""

    model: Any
    graph: ExportedModel
    example: Example
    axes: DynamicAxes
    fast_path: bool

    def require_patchable(self) -> None:
        if has_transforms(self.graph.graph):
            raise Error(f"The graph of torch.export {TRANSFORMED}.", "Fuse a part of the model that has none.")

    @classmethod
    def given(cls, program: ExportedProgram, example: Example) -> Self:
        graph = ExportedModel(program)
        values = zip(graph.values(example.args, example.kwargs), graph.graph.find_nodes(op="placeholder"), strict=True)
        shapes = {id(value): noted(node).shape for value, node in values if isinstance(value, Tensor)}
        sizes = [enumerate(map(expression, shapes.get(id(tensor), ()))) for tensor in example.tensors]
        axes = DynamicAxes([{axis: size for axis, size in each if not isinstance(size, int)} for each in sizes])
        return cls(program, graph, axes.without_ones(example), axes, True)

    @classmethod
    def of(
        cls, model: Any, example: Example, axes: DynamicAxes, fast_path: bool, has_hidden_sizes: bool, kept: Pass
    ) -> Self:
        """Raises an Error whose cause says why there is none. `kept` is a pass of the model."""
        example, hidden = axes.without_ones(example).copied(), HiddenSizes()
        flat = _Flat(model, example, hidden if has_hidden_sizes else contextlib.nullcontext())
        written = kept.save_written()  # torch.export really writes to a tensor that is no buffer or parameter.
        try:
            with Snapshot(model, example.args, example.kwargs):
                program = exported(flat, Example([], tuple(example.copied().tensors), {}), axes)
        except Exception as error:
            raise Error(f"torch.export does not take the model{_at_any_size(axes)}. {reason_of(error)}") from error
        finally:
            written.restore()
        if hidden.read:
            raise Error(f"The model reads {hidden.read}, which torch.export cannot follow.")
        export = cls(model, ExportedModel(program, wrapper="model"), example, axes, fast_path)
        export.require_patchable()
        export._require_faithful()
        return export

    def arguments(self, example: Example) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """As the graph takes them."""
        return (example.args, example.kwargs) if self.model is self.graph.program else (tuple(example.tensors), {})

    def _require_faithful(self) -> None:
        module = self.graph.program.module()

        def forward(*args: Any, **kwargs: Any) -> Any:
            return module(*Example(self.example.names, args, kwargs).tensors)

        other = self.example.varied(1)  # Varying that again moves the padding of its masks to the other end.
        trials = [(self.example, 2, False), (other, 1, False), (other.varied(2), 1, False)]
        # Python may take a path for an empty or a full selection that export, whose sizes are symbols, never takes.
        trials += [(each, 1, True) for each in self.example.extremes(masks=bool(sizes_from_values(self.graph.graph)))]
        for example, calls, may_raise in trials:
            try:
                wanted = outcome(self.model, example, self.fast_path, calls)
            except Exception:
                continue  # What we made up is no input for this model.
            try:
                error = distance(outcome(forward, example, calls=calls), wanted, skips_nans=calls == 1)
            except Exception as problem:
                if may_raise:
                    continue  # A call that raises gives no wrong result.
                raise Error(f"The graph that torch.export makes of the model fails. {reason_of(problem)}") from problem
            if not is_rounding(error, self.model, example, self.fast_path):
                raise Error(
                    f"The graph that torch.export makes of the model gives other results: the error is {error:.2g}."
                )


class _Flat(nn.Module):
    """torch.export takes only tensors in containers that it knows, in and out."""

    def __init__(self, model: Any, example: Example, watch: contextlib.AbstractContextManager[object]) -> None:
        super().__init__()
        self.model = getattr(model, "__self__", model)

        def call(tensors: tuple[Tensor, ...]) -> Any:
            given = example.holding(tensors)
            with watch:
                return model(*given.args, **given.kwargs)

        self._call = call

    def forward(self, *tensors: Tensor) -> Any:
        return plain_result(self._call(tensors))


def exported(module: nn.Module, example: Example, axes: DynamicAxes) -> ExportedProgram:
    shapes: Any = torch.export.ShapesCollection()  # type: ignore[no-untyped-call]
    for tensor, dynamic in zip(example.tensors, axes.by_input, strict=True):
        if dynamic:
            shapes[tensor] = dict.fromkeys(dynamic, Dim.DYNAMIC)
    # Whatever the model asks of a size becomes a check in the graph. Otherwise torch assumes that none is 1.
    options: Any = {"dynamic_shapes": shapes, "prefer_deferred_runtime_asserts_over_guards": True} if axes else {}
    if torch.__version__ < "2.9":
        options.pop("prefer_deferred_runtime_asserts_over_guards", None)
    config: Any = torch.fx.experimental._config
    with torch.no_grad(), _quietly():
        with (
            contextlib.suppress(Exception) if axes else contextlib.nullcontext(),
            config.patch(backed_size_oblivious=bool(axes)),
        ):
            return _allowing_ones(torch.export.export(module, example.args, example.kwargs, **options))
        return _allowing_ones(torch.export.export(module, example.args, example.kwargs, **options))


def _allowing_ones(program: ExportedProgram) -> ExportedProgram:
    """torch asserts that a size is not 1 wherever an op looked at strides. Whether it matters is tried instead."""
    for node in list(program.graph.nodes):
        is_torchs = is_assertion(node) and str(node.args[1]).startswith("Runtime assertion")
        if is_torchs and isinstance(node.args[0], fx.Node) and holds_above_one(noted(node.args[0])):
            program.graph.erase_node(node)
    program.graph_module.recompile()
    return program


def reason_of(error: BaseException) -> str:
    if isinstance(error, Error):
        return error.cause
    if "DataDependent" in type(error).__name__:
        return (
            "It cannot follow code that depends on a tensor's values, or on a size that follows from them. "
            "Some of torch's own layers have such code."
        )
    lines = [line.strip(" -") for line in describe_exception(error).splitlines()]
    if "ConstraintViolation" in type(error).__name__ or any(
        word in line for line in lines for word in ("specializ", "user-specified ranges")
    ):
        return (
            "Its graph holds for one size only. A weight may fix that size, as it does an image's channels. The model "
            "may need it as a plain number, as len(), an LSTM or math.sqrt does. Or another input has that axis too, "
            "and needs its name."
        )
    own = users_frames(error)
    return f"Under it, {Path(own[-1].filename).name}:{own[-1].lineno} raises {lines[0]}" if own else lines[0]


def _at_any_size(axes: DynamicAxes) -> str:
    names = dict.fromkeys(str(size) for each in axes.by_input for size in each.values())
    return f" at any {' and '.join(names)}" if names else ""


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """An export that fails prints its graph so far."""
    level = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with contextlib.redirect_stderr(io.StringIO()), warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(level)
