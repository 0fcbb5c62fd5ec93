"""A fused model that is the graph of torch.export with the fusions patched in, and so takes other sizes."""

import functools
import math
import operator
import re
from typing import Any

import torch
from torch import Tensor, fx

from .. import _native, _tree
from .._capture.snapshot import Snapshot
from .._capture.watch import Watch
from .._errors import Error
from . import _checks
from ._agreement import callable_of, distance, is_rounding, outcome
from ._axes import sizes_text
from ._example import Example
from ._exporting import Export
from ._frame import Frame
from ._model import FusedModel
from ._module import FusedModule
from ._patch import Patch
from ._results import filled, plain_result, structure_of
from ._sizes import (
    Sizes,
    expression,
    is_assertion,
    may_be_one_alone,
    name_of,
    noted,
    sizes_from_values,
    squeezed,
    squeezed_by_values,
)
from ._steps import Steps


def recorded(export: Export) -> tuple[_native.Pass, Steps, Any]:
    """A pass of the graph, what its nodes became, and the structure of its result."""
    watch, example = Watch(undo_writes=True, keeps_values=True, fast_path=True), export.example
    steps = Steps(watch, example.tensors)
    forward = export.graph.declared(watch.session, steps)
    watch.add_inputs(export.model, example.args, example.kwargs)
    args, kwargs = export.arguments(example)
    with Snapshot(example.tensors), watch:
        watch.add_outputs(result := forward(*args, **kwargs))
    return watch.kept_pass(), steps, structure_of(result)


class PatchedModel(FusedModel):
    def __init__(self, export: Export, steps: Steps, result: Any, delivery: _native.Delivery) -> None:
        super().__init__(export.model, export.example, export.axes, delivery)
        self._export, self._steps = export, steps
        #: Axes, each with a size that failed. Later trials leave those out, and the module refuses a 1 among them.
        self._failed: set[tuple[Any, int]] = set()
        self._require_as_verified(filled(result, delivery.outputs))
        if export.axes:
            self._try_other_sizes()
        self._try_other_strides(callable_of(export.model), export.fast_path)

    def _try_other_sizes(self) -> None:
        export, axes, module = self._export, self.axes, self.guarded_module()
        model, refused = callable_of(export.model), []
        for seed, planned in enumerate(axes.trials(self.example)):
            trial = dict(each for each in planned.items() if each not in self._failed)
            ones = {symbol for symbol, size in trial.items() if size == 1}
            sizes = axes.named_sizes(resized := axes.resized(self.example, trial))
            if not trial or sizes in self.verified_sizes:
                continue
            # A path for size 1, such as one that decodes, may differ only in what it leaves for the next call.
            error = self._distance_at(model, module, resized, seed, calls=2 if ones else 1)
            if error is not None and error <= 0:
                self.verified_sizes.append(sizes)
                continue
            self._failed.update(trial.items() if len(trial) == 1 else ())
            if error is not None and not ones and not math.isnan(error):
                raise Error(
                    f"At {sizes_text(sizes)}, the fused model is off by {error:.2g} from the model.",
                    f"{self._rounding_advice()}Leave those axes fixed. {_checks.ANY_CALL}",
                )
            refused += [sizes] * (error is not None)
            # The graph was made for more, so only a trial can show that it holds for 1. Each axis is tried alone
            # first. If the model itself fails once others change too, that says nothing against it.
            if ones and (error is not None or len(trial) == 1):
                self._failed.update((symbol, 1) for symbol in ones)
                lost = [each for each in self.verified_sizes if any(each[str(symbol)] == 1 for symbol in ones)]
                self.verified_sizes = [each for each in self.verified_sizes if each not in lost]
                refused += lost
                module = self.guarded_module()
        if not self.verified_sizes:
            cause = (
                f"raises at {sizes_text(refused[0])}"
                if refused
                else "cannot be verified: the model fails at every other size tried"
            )
            raise Error(f"The fused model {cause}.", f"Leave those axes fixed. {_checks.ANY_CALL}")
        if refused:
            listed = "; ".join(map(sizes_text, refused))
            self.cautions.append(f"The model takes another path at some sizes, where the fused one raises: {listed}.")
        for name, size in axes.named_sizes(self.example).items():
            if refused and all(each[name] == size for each in self.verified_sizes):
                self.cautions.append(
                    f"Of the sizes that were tried, the fused model took no other {name} than {size}. It may need "
                    "a multiple of some number, or the model may treat the example's size specially."
                )

    def _rounding_advice(self) -> str:
        is_coarse = any(each.is_floating_point() and each.itemsize < 4 for each in self._delivery.constants.values())
        return "Rounding in 16 bits may be the cause, so try the model in float32. " * is_coarse

    def _distance_at(
        self, model: Any, module: FusedModule, resized: Example, seed: int, calls: int = 1
    ) -> float | None:
        """Zero if they agree, NaN if the module raises, and None if the model does."""
        export = self._export
        for integers in (True, False):
            try:
                wanted = outcome(model, example := resized.varied(seed, integers), export.fast_path, calls)
            except Exception:
                continue
            self.trials.append(example)
            try:
                error = distance(self._outcome_of(module, example, calls), wanted, skips_nans=True)
            except (Error, RuntimeError, IndexError):
                return math.nan
            agrees = error <= self.tolerance or is_rounding(error, export.model, example, export.fast_path)
            return 0 if agrees else error
        return None

    def _fill(self, frame: Frame, program: _native.Program) -> None:
        old, constants = self._export.graph, self._delivery.constants
        placeholders = old.graph.find_nodes(op="placeholder")
        values = dict(zip(placeholders, old.values(*self._export.arguments(self.example)), strict=True))
        inputs = {id(tensor): node for tensor, node in zip(self.example.tensors, frame.inputs, strict=True)}
        by_slot = {self._steps.slot_of(program.recorded(register)): register for register in constants}
        written = self._delivery.copied_from

        def outside(node: fx.Node) -> Any:
            value = values[node] if node in values else operator.attrgetter(str(node.target))(old.program.graph_module)
            if id(value) in inputs or _tree.ATOMS & {type(value)}:
                return inputs.get(id(value), value)
            if isinstance(value, Tensor) and (register := by_slot.get(self._steps.slots[node])) is not None:
                return constant(register)
            # No slot leads to a tensor that the first op to see it writes to, or to another look at written memory.
            sharing = [each for each, original in written.items() if _share_memory(value, original)]
            if (register := next((each for each in sharing if value.is_set_to(written[each])), None)) is not None:
                return constant(register)
            if sharing:
                look = list(value.shape), list(value.stride()), value.storage_offset()
                return frame.graph.call_method("as_strided", (constant(sharing[0]), *look))
            return frame.hold(node.name, value)

        @functools.cache
        def constant(register: _native.Register) -> fx.Node:
            return frame.hold(program.name_of(register), constants[register])

        patch = Patch(frame.graph, program, self._steps, outside, constant)
        given = [(inputs[id(value)], noted(node)) for node, value in values.items() if id(value) in inputs]
        self._check_sizes(frame, patch.sizes, given)
        outputs = patch.run(old.graph)
        self._explain_assertions(frame, given)
        for node in frame.graph.find_nodes(op="call_function", target=torch.sym_not):
            node.target = _checks.negated
        if self._export.model is not old.program:
            _check_squeezes(frame.graph, old.graph, patch)
        # Its result is made plain as a real one would be, with a tensor standing for each node.
        stand_ins = [torch.empty(0) if isinstance(each, fx.Node) else each for each in outputs]
        nodes = {id(each): node for each, node in zip(stand_ins, outputs, strict=True)}
        frame.graph.output(_tree.with_tensors(plain_result(old.result_of(stand_ins)), lambda each: nodes[id(each)]))

    def _check_sizes(self, frame: Frame, sizes: Sizes, given: list[tuple[fx.Node, Tensor]]) -> None:
        """torch keeps these beside its graph: ranges, sizes that follow from others, and any other condition."""
        tracer, program = fx.proxy.GraphAppendingTracer(frame.graph), self._export.graph.program
        names = dict(zip(frame.inputs, self.axes.by_input, strict=True))

        def require(holds: Any, cause: str) -> None:
            frame.graph.call_function(
                _checks.require, (getattr(holds, "node", holds), f"The fused model needs {cause}.")
            )

        seen = set()
        for node, fake in given:
            sizes.learn(node, fake)
        for node, fake in given:
            for axis, name in names[node].items():
                size: Any = fx.Proxy(node, tracer).size(axis)
                found = expression(fake.shape[axis])
                if found in seen or isinstance(found, int) or not found.is_Symbol:
                    require(size == _proxy(sizes.node_for(found), tracer), f"the same {name} in every input")
                seen.add(found)
                bounds = program.range_constraints.get(found)
                if bounds is not None and bounds.lower > 2:
                    require(size >= int(bounds.lower), f"{name} to be at least {bounds.lower}")
                if bounds is not None and bounds.upper < 2**62:
                    require(size <= int(bounds.upper), f"{name} to be at most {bounds.upper}")
                if (name, 1) in self._failed:
                    cause = f"The fused model needs {name} to be more than 1."
                    frame.graph.call_function(_checks.require_more_than_one, (size.node, cause))

        flat = [fx.Proxy(node, tracer) for node in frame.inputs]
        named = {name: fx.Proxy(node, tracer) for name, node in frame.arguments.items()}
        scope = {"L": {**named, "flat_args": flat, "tensors": flat, "args": list(named.values())}, "math": math}
        for code in getattr(program, "_guards_code", ()):
            try:  # As torch does with these lines, when it makes a module of the program.
                require(eval(code, scope | {"min": torch.sym_min, "max": torch.sym_max}), code)
            except Exception as error:
                raise Error(
                    f"The exported graph holds only if {code}, which a fused model cannot check.", _checks.ANY_CALL
                ) from error

    def _explain_assertions(self, frame: Frame, given: list[tuple[fx.Node, Tensor]]) -> None:
        """torch's own checks of sizes raise as ours do, and go by the names of the axes."""
        by_node = dict(zip(frame.inputs, self.axes.by_input, strict=True))
        names = {
            str(getattr(getattr(fake.shape[axis], "node", None), "_expr", "")): str(name)
            for node, fake in given
            for axis, name in by_node[node].items()
        }
        for symbol, source in sizes_from_values(self._export.graph.graph).items():
            names[symbol] = f"the size from {name_of(source)}"
        for node in frame.graph.nodes:
            if is_assertion(node):
                condition = re.sub(r"^.*expression | on node .*$", "", str(node.args[1]))
                condition = re.sub(r"\w+", lambda word: names.get(word[0], word[0]), condition)
                condition = re.sub(r"\bu\d+\b", "a size that follows from values", condition)
                node.target, node.args = (
                    _checks.require,
                    (node.args[0], f"The fused model holds only where {condition}."),
                )


def _share_memory(value: Any, tensor: Tensor) -> bool:
    is_plain = isinstance(value, Tensor) and _tree.is_ordinary(value.detach()) and _tree.is_ordinary(tensor)
    return is_plain and value.dtype == tensor.dtype and value.untyped_storage() is tensor.untyped_storage()


def _check_squeezes(target: fx.Graph, old: fx.Graph, patch: Patch) -> None:
    """torch.export assumes that `squeeze` keeps an axis of unknown size. Python may rely on that."""
    for node in old.nodes:
        sources = {axis: "other sizes" for axis, size in squeezed(node).items() if may_be_one_alone(size)}
        for axis, source in (sources | dict.fromkeys(squeezed_by_values(node), "values")).items():
            cause = (
                f"The model squeezes an axis whose size follows from {source}. "
                "The fused model needs that size not to be 1."
            )
            with target.inserting_before(patch.copy_of(node)):
                size = target.call_method("size", (patch.copy_of(node.all_input_nodes[0]), axis))
                target.call_function(_checks.require_more_than_one, (size, cause))


def _proxy(size: Any, tracer: fx.proxy.GraphAppendingTracer) -> Any:
    return fx.Proxy(size, tracer) if isinstance(size, fx.Node) else size
