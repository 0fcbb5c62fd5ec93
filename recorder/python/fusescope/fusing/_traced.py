"""A fused model that is its verified program, call by call, with a check wherever the pass relied on a value."""

from typing import Any

from .._native import Delivery, Generality, Program
from . import _checks
from ._agreement import callable_of
from ._axes import DynamicAxes
from ._frame import Frame
from ._model import FusedModel
from ._results import filled
from ._routes import Run
from ._translate import add_call, bound


class TracedModel(FusedModel):
    def __init__(self, run: Run, checks: Generality, delivery: Delivery) -> None:
        super().__init__(run.model, run.example, DynamicAxes([{} for _ in run.example.tensors]), delivery)
        self._result, self._branches, self._shapes = run.result, checks.branches, checks.shapes
        if branches := self._branches.values():
            branch = max(branches, key=lambda each: each.is_by_chance)
            when = (
                "in calls that go the other way, even on the example"
                if branch.is_by_chance
                else "on inputs that go the other way"
            )
            self.cautions.append(f"The pass {branch.text}. The fused model raises {when}. {_checks.ANY_CALL}")
        self._require_as_verified(filled(run.result, delivery.outputs))
        if run.model is not None:
            self._try_other_strides(callable_of(run.model), run.fast_path)

    def _fill(self, frame: Frame, program: Program) -> None:
        graph = frame.graph
        nodes: dict[Any, Any] = dict(zip(program.inputs, frame.inputs, strict=True))
        nodes |= {each: frame.hold(program.name_of(each), value) for each, value in self._delivery.constants.items()}
        for call in program.calls:
            if call.recorded in self._branches:
                branch, (op, operands, _) = self._branches[call.recorded], bound(call, nodes.__getitem__)
                cause = f"The pass that was fused {branch.text}, and this call goes the other way."
                graph.call_function(_checks.require_branch, (op._opname, operands, branch.taken, cause))
                continue
            nodes |= (results := add_call(graph, call, nodes.__getitem__))
            for register, node in results.items() if call.recorded in self._shapes else ():
                cause = f"The pass that was fused {self._shapes[call.recorded or 0]}, and this call gives another."
                if min(shape := program.shape_of(register), default=0) >= 0:
                    graph.call_function(_checks.require_shape, (node, shape, cause))
        graph.output(filled(self._result, [nodes.get(each) for each in program.outputs]))
