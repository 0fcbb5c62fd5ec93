"""Regions that Inductor compiles. Pickled modules name `restored`, so it may not move."""

import hashlib
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor, fx

from .. import _inductor, _native
from .._errors import Error
from ._checks import overlap
from ._module import FusedModule

#: The dtype, device, sizes and strides of each operand.
Signature = tuple[Any, ...]
#: With fewer entries than this, Dynamo's guards cost more than a kernel saves.
_FEWEST_ENTRIES = 1 << 16


class Kernel:
    """Runs the region's own ops on operands that it was not compiled for."""

    __name__ = "kernel"

    def __init__(self, plain: fx.GraphModule, writes: bool) -> None:
        self.plain, self.writes = plain, writes
        #: With its code. None for one that is compiled when it is first needed.
        self._compiled: dict[Signature, tuple[Callable[..., Any], str] | None] = {}
        self._general: Callable[..., Any] | None = None

    def __call__(self, *operands: Tensor, any_size: bool = False) -> Any:
        is_lazy = any(each.is_neg() or each.is_conj() for each in operands)  # A kernel would read the plain memory.
        if is_lazy or _native.is_recording() or (self.writes and overlap(list(operands), list(operands))):
            return self.plain.forward(*operands)
        signature = _signature(operands)
        if made := self._compiled.get(signature):
            return made[0](*operands)
        try:
            if signature in self._compiled:
                del self._compiled[signature]
                self.compile(operands)
                return self(*operands)
            if any_size and not self.writes and max(each.numel() for each in operands) >= _FEWEST_ENTRIES:
                return (self._general or self._generalised(operands))(*operands)
        except Error as error:
            warnings.warn(f"A region runs op by op: {error.cause}.", stacklevel=1)
        return self.plain.forward(*operands)

    def compile(self, operands: Sequence[Tensor], before: Callable[[], object] = lambda: None) -> str:
        """Returns the code, or raises Error."""
        _inductor.require_compiler(operands)
        if self.writes and overlap(list(operands), list(operands)):
            raise Error("it writes in place, and its operands share their memory")
        if not (made := self._compiled.get(signature := _signature(operands))):
            before()
            made = self._compiled[signature] = _inductor.compiled(self.plain, operands)
        return made[1]

    def _generalised(self, operands: Sequence[Tensor]) -> Callable[..., Any]:
        """No proof has run this form, so its first results are compared with those of the ops."""
        self._general = self.plain.forward
        _inductor.require_compiler(operands)
        wanted, general = self.plain.forward(*operands), _inductor.at_any_size(self.plain.forward)
        try:
            pairs = list(zip(general(*operands), wanted, strict=True))
        except Exception as error:
            raise Error("Inductor cannot compile it for any size") from error
        if any(_native.relative_error(a, b, False) > (2e-2 if b.element_size() == 2 else 1e-4) for a, b in pairs):
            raise Error("its kernel for any size gives other results")
        self._general = general
        return general

    def __reduce__(self) -> tuple[Any, ...]:
        return restored, (self.plain, self.writes, list(self._compiled))


_KERNELS: dict[str, Kernel] = {}


def kernel_of(graph: fx.Graph, writes: bool) -> Kernel:
    """Equal regions have one, so that each is compiled once."""
    code = graph.python_code("self").src
    if code not in _KERNELS:
        _KERNELS[code] = Kernel(FusedModule({}, graph), writes)
    return _KERNELS[code]


def restored(plain: fx.GraphModule, writes: bool, signatures: list[Signature]) -> Kernel:
    kernel = kernel_of(plain.graph, writes)
    kernel._compiled = dict.fromkeys(signatures) | kernel._compiled
    return kernel


class Generator:
    """What one proof asks for kernels: it gives each as a function, with its name, its code and why it failed."""

    def __init__(self, translate: Callable[[_native.Body], Kernel], progress: Callable[[str], object]) -> None:
        self._translate, self._progress, self._count = translate, progress, 0
        self._failures: dict[tuple[Kernel, Signature], str] = {}

    def __call__(self, region: _native.Body, operands: list[Tensor]) -> tuple[Callable[..., Any], str, str, str]:
        kernel = self._translate(region)
        if (key := (kernel, _signature(operands))) not in self._failures:
            try:
                code = kernel.compile(operands, self._announce)
                return kernel, "kernel_" + hashlib.sha256(code.encode()).hexdigest()[:8], code, ""
            except Error as error:
                self._failures[key] = error.cause
        return kernel.plain.forward, "", "", self._failures[key]

    def _announce(self) -> None:
        self._count += 1
        self._progress(f"Compiling kernel {self._count}")


def _signature(operands: Sequence[Tensor]) -> Signature:
    return tuple([(each.dtype, each.device, each.shape, each.stride()) for each in operands])
