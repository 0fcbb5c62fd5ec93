"""Runs a model once with its values kept, and has its fusions verified. `fuse` and the worker both come here."""

import dataclasses
import json
from collections.abc import Callable
from typing import Any

import torch

from .. import _native, _torchscript, _tree
from .._capture.snapshot import Snapshot
from .._capture.watch import Watch, without_compile_wrapper
from .._errors import Error
from .._native import Generality, ProofRequest, ProofSetting
from .._passes import Model, run_once
from ._axes import DynamicAxes
from ._example import Example
from ._exporting import Export
from ._kernels import Generator
from ._model import FusedModel
from ._patched import PatchedModel, recorded
from ._precision import FullPrecision
from ._results import structure_of, unused_outputs
from ._routes import Run, route_for
from ._traced import TracedModel
from ._translate import kernel_for

Proved = tuple[dict[str, Any], FusedModel | None]


@dataclasses.dataclass
class Proving:
    """`prove` and `prove_native` return the report and, if it is wanted and has passed, the fused model."""

    request: ProofRequest
    dims: str = ""
    #: The recording that the request's plan was chosen on, which the model must still give.
    expected: bytes = b""
    progress: Callable[[str], object] = lambda _: None
    #: Further keyword arguments for a model with dynamic axes.
    more_inputs: dict[str, Any] = dataclasses.field(default_factory=dict)

    def prove(self, model: Model, args: tuple[Any, ...], kwargs: dict[str, Any], fast_path: bool) -> Proved:
        model = without_compile_wrapper(model)
        watch = Watch(undo_writes=True, keeps_values=True, fast_path=fast_path)
        with FullPrecision() as precision:
            with Snapshot(model) as own, Snapshot(args, kwargs) as given:
                result = _shape_of(run_once(watch, model, args, kwargs))  # Now, since it may hold what is put back.
                has_drawn = own.has_drawn() or given.has_drawn()
            example = Example(_tree.argument_names(model), args, kwargs)
            run = Run(
                model, example, watch.kept_pass(self.expected), fast_path, *result, has_drawn, bool(given.changed)
            )
            return self._prove(run, precision)

    def prove_native(self, model: _native.NativeModel) -> Proved:
        """For a built-in example or a TorchScript file, run as the C++ worker runs it."""
        script = model.script()
        module = None if script is None else _torchscript.module_of(script)
        with FullPrecision() as precision:
            with Snapshot(module):
                recording, kept = model.record_kept()
            try:
                result = _shape_of(kept.result())
            except Error as error:
                result = error, []
            example = Example(model.input_names, model.inputs(), {})
            return self._prove(
                Run(module, example, _native.Pass(kept, recording, self.expected), True, *result), precision
            )

    def _prove(self, run: Run, precision: FullPrecision) -> Proved:
        request, setting = self.request, ProofSetting()
        setting.progress, setting.timed = self.progress, precision.suspended
        setting.generate_with(Generator(kernel_for, self.progress))
        request.save = request.save or bool(request.dynamic)
        if not request.save:
            report = json.loads(run.kept.prove(request, setting, None)[0])
            try:
                report["plan"]["saving"] = _saving(self._route_for(run))
            except Error as refusal:
                report["plan"]["saving"] = _saving(None, refusal=f"{refusal.cause} {refusal.next_step}")
            return report, None

        fused: FusedModel | None
        if isinstance(route := self._route_for(run), Export):
            kept, steps, result = recorded(route)
            steps.describe(setting)
            text, delivery = kept.prove(request, setting, run.kept if self.expected else None)
            self.progress("Verifying at other sizes" if route.axes else "Verifying the module")
            fused = PatchedModel(route, steps, result, delivery) if delivery else None
        else:
            setting.guards = {*route.branches, *route.shapes, *route.checks}
            request.unused_outputs = run.unused_outputs
            text, delivery = run.kept.prove(request, setting, None)
            fused = TracedModel(run, route, delivery) if delivery else None
        report = json.loads(text)
        report["plan"]["saving"] = _saving(route, fused)
        if fused is not None and run.changed_arguments:
            fused.cautions.append(
                "The model changes a list, a dict or an object that it is given. The fused one does not."
            )
        return report, fused

    def _route_for(self, run: Run) -> Generality | Export:
        self.progress("Checking that the pass holds for other calls")
        example, axes = run.example, None
        if self.request.dynamic:
            example = dataclasses.replace(example, kwargs=example.kwargs | self.more_inputs)
            is_dynamic_already = isinstance(run.model, torch.export.ExportedProgram) and run.model.range_constraints
            axes = (
                None
                if is_dynamic_already
                else DynamicAxes.named(example, run.kept.axis_names(self.dims), self.request.dynamic)
            )
        return route_for(run, example, axes)


def _shape_of(result: Any) -> tuple[Any, list[int]]:
    """What a fused model would return, or why it cannot, and the outputs that this leaves out."""
    try:
        return structure_of(result), unused_outputs(result)
    except Error as error:
        return error, []


def _saving(
    route: Generality | Export | None, fused: FusedModel | None = None, refusal: str | None = None
) -> dict[str, Any]:
    return {
        "route": None if route is None else "exported" if isinstance(route, Export) else "traced",
        "refusal": refusal,
        "sizes": fused.verified_sizes if fused else [],
        "arguments": None,
    }
