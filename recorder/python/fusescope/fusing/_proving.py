"""Runs a model once with its values kept, and has its fusions verified. `fuse` and the worker both come here."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .. import _native, _tree
from .._capture.snapshot import Snapshot
from .._capture.watch import Watch, without_compile_wrapper
from .._errors import Error
from .._native import ProofRequest
from ..recorder import Model, run_once
from ._model import FusedModel
from ._results import structure_of, unused_outputs
from ._state import require_stateless


def prove(
    model: Model,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    request: ProofRequest,
    fast_path: bool,
    expected: bytes = b"",
    progress: Callable[[str], object] = lambda _: None,
) -> tuple[str, FusedModel | None]:
    """The report as JSON and, if it is wanted and has passed, the fused program."""
    model = without_compile_wrapper(model)
    for name, value in _tree.inputs_of(model, args, kwargs) if request.save else ():
        if not isinstance(value, Tensor):
            raise Error(f"The input '{name}' is a NumPy array, which a fused model cannot take.", "Pass a tensor.")
    watch = Watch(undo_writes=True, keeps_values=True, fast_path=fast_path, facts={})
    with Snapshot(model) as own, Snapshot(args, kwargs) as given:
        returned = run_once(watch, model, args, kwargs)
        result = _structure_for(request, returned)  # Now, since it may hold what is about to be put back.
    assert watch.recording is not None
    report, delivery = _native.prove(watch.session.kept, watch.recording.data, expected, request, progress)
    if delivery is None:
        return report, None
    require_stateless(model, args, kwargs, own.changed)
    program = FusedModel(delivery, _tree.argument_names(model), args, kwargs, result)
    if given.changed:
        program.cautions.append(
            "The model changes a list, a dict or an object that it is given. The fused one does not."
        )
    return report, program


def prove_native(
    model: _native.NativeModel, request: ProofRequest, expected: bytes, progress: Callable[[str], object]
) -> tuple[str, FusedModel | None]:
    """The same for a built-in example or a TorchScript file, run as the C++ worker runs it."""
    script = model.script()
    module = None if script is None else torch.jit._recursive.wrap_cpp_module(script)  # type: ignore[no-untyped-call]
    with Snapshot(module):
        recording, kept = model.record_kept()
    result = _structure_for(request, kept.result() if request.save else None)
    report, delivery = _native.prove(kept, recording, expected, request, progress)
    if delivery is None:
        return report, None
    require_stateless(module, args := model.inputs(), {}, [])
    return report, FusedModel(delivery, model.input_names, args, {}, result)


def _structure_for(request: ProofRequest, returned: Any) -> Any:
    """If a fused model is wanted: what it will return. The request is told which outputs that leaves out."""
    if not request.save:
        return None
    request.unused_outputs = unused_outputs(returned)
    return structure_of(returned)
