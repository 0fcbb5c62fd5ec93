"""A verified program with the arguments that it was made for, as a guarded module."""

import abc
import weakref
from typing import Any

import torch
from torch import nn

from .. import _devices
from .._errors import Error
from .._native import Delivery, Program
from ._agreement import bare_outcome, distance, is_rounding, outcome
from ._axes import DynamicAxes
from ._chains import join_chains
from ._example import Example
from ._frame import Frame
from ._guard import WeightGuard
from ._module import FusedModule


class FusedModel(abc.ABC):
    def __init__(self, model: Any, example: Example, axes: DynamicAxes, delivery: Delivery) -> None:
        self._model, self.example, self.axes, self._delivery = model, example, axes, delivery
        self.tolerance = delivery.tolerance
        #: Further examples, on which a saved file must give what the module gives, or raise.
        self.trials: list[Example] = []
        #: The other sizes at which it gave the model's results.
        self.verified_sizes: list[dict[str, int]] = []
        #: What a user may not expect of the module.
        self.cautions: list[str] = []
        self._needs_strides = False
        if delivery.draws:
            self.cautions.append(
                "The fused model draws random numbers. If that is dropout, put the model in eval mode."
            )

    @abc.abstractmethod
    def _fill(self, frame: Frame, program: Program) -> None:
        """Adds the ops and the output."""

    def _frame(self, is_for_file: bool = False) -> Frame:
        frame = Frame(self._model, self.example, is_for_file)
        if self._needs_strides:
            frame.check_strides()
        return frame

    def guarded_module(self) -> FusedModule:
        module, fast = self._guarded(self._delivery.program).finish(), self._delivery.fast or self._delivery.program
        join_chains(graph := self._guarded(fast).graph)
        return module.speed_up(graph)

    def _outcome_of(self, module: FusedModule, example: Example, calls: int = 1) -> Any:
        """Of its faster graph. While a pass is recorded, that runs on plain weights and without its kernels."""
        leaves_trace = self._delivery.draws or bool(self._delivery.program.written)
        with torch.no_grad():
            return (outcome if leaves_trace else bare_outcome)(module.fastest(), example, calls=calls)

    def _guarded(self, program: Program) -> Frame:
        frame, delivery = self._frame(), self._delivery
        self._fill(frame, program)
        written, folded = program.written, [*delivery.folded_from.values(), *delivery.baked.values()]
        frame.guard_arguments(
            [{axis: str(size) for axis, size in axes.items()} for axes in self.axes.by_input],
            [place for place, register in enumerate(program.inputs) if register in written],
            folded,
        )
        shares = any(program.is_the_models(each) and each not in written for each in delivery.constants)
        if folded and shares:
            frame.guard("weight_guard", guard := WeightGuard(folded))
            if isinstance(self._model, nn.Module):
                _release_after(self._model, guard)
        return frame

    def module_for_file(self) -> FusedModule:
        frame = self._frame(is_for_file=True)
        frame.check_dtypes()
        self._fill(frame, self._delivery.program)
        return frame.finish()

    def _try_other_strides(self, model: Any, fast_path: bool) -> None:
        """Whether `contiguous` and `reshape` copy depends on the strides, and so does what a write then reaches."""
        module = self.guarded_module()
        for other in self.example.restrided():
            try:
                error = distance(self._outcome_of(module, other), outcome(model, other, fast_path), skips_nans=True)
            except Exception:
                continue  # A call that raises gives no wrong result.
            if not (error <= self.tolerance or is_rounding(error, self._model, other, fast_path)):
                self._needs_strides = True
                self.cautions.append(
                    "The model's result depends on how its inputs lie in memory. "
                    "The fused one raises for other strides."
                )
                return

    def _require_as_verified(self, wanted: Any) -> None:
        """`wanted` is the result of the program on the example."""
        module = self.guarded_module()
        with _devices.drawing_from(self._delivery.random_states):
            fast, plain = self._outcome_of(module, self.example), outcome(module, self.example)
        off, apart = distance(fast[0][0], wanted), distance(plain, fast)
        if off <= self.tolerance < apart and not is_rounding(
            apart, module if self._model is None else self._model, self.example, True
        ):
            off = apart
        if not off <= self.tolerance:
            raise Error(
                f"The fused module is off by {off:.2g} from the program that was verified.",
                "Find the fusions that hold with --rules.",
            )


def _holds_tensors(layer: nn.Module) -> bool:
    return bool(layer._parameters or layer._buffers or any(map(torch.is_tensor, vars(layer).values())))


def _release_after(model: nn.Module, guard: WeightGuard) -> None:
    """Once it and its layers with weights are gone, nothing changes the folded ones, and their memory is freed."""
    layers = [each for each in model.modules() if each is model or _holds_tensors(each)]
    left, weak = set(map(id, layers)), weakref.ref(guard)

    def forget(key: int) -> None:
        left.discard(key)
        if not left and (alive := weak()) is not None:
            alive.release()

    for layer in layers:
        weakref.finalize(layer, forget, id(layer))
