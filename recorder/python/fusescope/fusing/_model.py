"""A verified program with the arguments that it was made for: as a guarded module, or saved with torch.export."""

import abc
import io
import math
import warnings
import weakref
from pathlib import Path
from typing import Any

import torch
from torch import nn

from .. import _devices, _tree
from .._errors import Error
from .._native import Delivery, Program
from ._agreement import bare_outcome, distance, is_rounding, outcome
from ._axes import DynamicAxes, sizes_text
from ._chains import join_chains
from ._example import Example
from ._exporting import exported, reason_of
from ._frame import Frame
from ._guard import WeightGuard
from ._module import FusedModule


class FusedModel(abc.ABC):
    def __init__(self, model: Any, example: Example, axes: DynamicAxes, delivery: Delivery) -> None:
        self._model, self._example, self._axes, self._delivery = model, example, axes, delivery
        #: Further examples, on which a saved file must give what the module gives, or raise.
        self._trials: list[Example] = []
        #: The other sizes at which it gave the model's results. Once it is saved, those at which the file did.
        self.verified_sizes: list[dict[str, int]] = []
        #: What a user may not expect of the module.
        self.cautions: list[str] = []
        self._needs_strides = False
        if delivery.draws:
            self.cautions.append(
                "The fused model draws random numbers. If that is dropout, put the model in eval mode."
            )

    @property
    def _saving_advice(self) -> str:
        if self._axes:
            return "Try fewer dynamic axes."
        return "Try --dynamic batch, which starts from torch.export's own graph of the model."

    @abc.abstractmethod
    def _fill(self, frame: Frame, program: Program) -> None:
        """Adds the ops and the output."""

    def _frame(self, is_for_file: bool = False) -> Frame:
        frame = Frame(self._model, self._example, is_for_file)
        if self._needs_strides:
            frame.check_strides()
        return frame

    def call_text(self) -> str:
        """The arguments that a saved file takes, as in a call."""
        arguments, count = self._example.arguments, len(self._example.args)
        named = (f"{name}={repr(value) if type(value) in _tree.ATOMS else '…'}" for name, value in arguments[count:])
        given = (repr(value) if type(value) in _tree.ATOMS else name for name, value in arguments[:count])
        return ", ".join([*given, *named])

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
            [{axis: str(size) for axis, size in axes.items()} for axes in self._axes.by_input],
            [place for place, register in enumerate(program.inputs) if register in written],
            folded,
        )
        shares = any(program.is_the_models(each) and each not in written for each in delivery.constants)
        if folded and shares:
            frame.guard("weight_guard", guard := WeightGuard(folded))
            if isinstance(self._model, nn.Module):
                _release_after(self._model, guard)
        return frame

    def save(self, path: Path) -> None:
        """Exports the module, and loads and runs the file before calling it done."""
        frame = self._frame(is_for_file=True)
        frame.check_dtypes()
        self._fill(frame, self._delivery.program)
        module = frame.finish()
        try:
            with torch.no_grad(), warnings.catch_warnings():
                warnings.filterwarnings("ignore", "No complete tensor")  # It is said of any transposed weight.
                _write(exported(module, self._example.copied(), self._axes), path)
                with path.open("rb") as file:
                    loaded = torch.export.load(file).module()
                off = distance(outcome(loaded, self._example, calls=2), outcome(module, self._example, calls=2))
                off = max([off, *self._distances_of_file(loaded, module)])
        except _NoRoom:
            raise
        except Exception as error:
            raise Error(
                f"torch.export cannot save the fused model. {reason_of(error)}",
                f"{self._saving_advice} Or use fusescope.fuse(model, args) in Python, which returns it as a module.",
            ) from error
        if not off <= self._delivery.tolerance:
            raise Error(
                f"The exported model is off by {off:.2g} from the verified one, so it was not written.",
                "Try --portable, or find the fusions that hold with --rules.",
            )

    def _distances_of_file(self, loaded: nn.Module, module: nn.Module) -> list[float]:
        """torch.export may assume more of the fused ops' sizes than of the model's, and the file then checks that."""
        distances, refused = [], {}
        for example in self._trials:
            got, wanted = (_outcome_or_refusal(each, example) for each in (loaded, module))
            if not isinstance(got, Exception):
                distances.append(math.inf if isinstance(wanted, Exception) else distance(got, wanted))
            elif (sizes := self._axes.named_sizes(example)) in self.verified_sizes:
                self.verified_sizes.remove(sizes)
                refused[sizes_text(sizes)] = reason_of(got)
        if refused:
            reason = next(iter(refused.values()))
            if not self.verified_sizes:
                raise Error(f"The file would raise at every other size that was tried. {reason}")
            self.cautions.append(f"The file raises at {'; '.join(refused)}. At the first, torch says: {reason}")
        return distances

    def _try_other_strides(self, model: Any, fast_path: bool) -> None:
        """Whether `contiguous` and `reshape` copy depends on the strides, and so does what a write then reaches."""
        module = self.guarded_module()
        for other in self._example.restrided():
            try:
                error = distance(self._outcome_of(module, other), outcome(model, other, fast_path), skips_nans=True)
            except Exception:
                continue  # A call that raises gives no wrong result.
            if not (error <= self._delivery.tolerance or is_rounding(error, self._model, other, fast_path)):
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
            fast, plain = self._outcome_of(module, self._example), outcome(module, self._example)
        off, apart = distance(fast[0][0], wanted), distance(plain, fast)
        if off <= self._delivery.tolerance < apart and not is_rounding(
            apart, module if self._model is None else self._model, self._example, True
        ):
            off = apart
        if not off <= self._delivery.tolerance:
            raise Error(
                f"The fused module is off by {off:.2g} from the program that was verified.",
                "Find the fusions that hold with --rules.",
            )


def _outcome_or_refusal(module: nn.Module, example: Example) -> Any:
    try:
        return outcome(module, example)
    except (Error, RuntimeError, AssertionError, IndexError) as refusal:
        return refusal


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


class _NoRoom(Error):
    pass


def _write(program: torch.export.ExportedProgram, path: Path) -> None:
    """Through memory, since torch's own writer does not say why a write failed."""
    torch.export.save(program, content := io.BytesIO())
    try:
        path.write_bytes(content.getbuffer())
    except OSError as error:
        path.unlink(missing_ok=True)
        raise _NoRoom(
            f"Cannot write the fused model into the temporary folder {path.parent.parent}: {error.strerror}.",
            "Free some space there, or point TMPDIR at another disk.",
        ) from error
