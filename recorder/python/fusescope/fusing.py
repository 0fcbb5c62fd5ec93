"""`fuse`: the fused model, verified."""

import json
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from . import _native, _tree
from ._errors import Error
from ._native import ProofRequest
from ._program import FusedModel
from ._results import structure_of, unused_outputs
from ._snapshot import Snapshot
from ._state import require_stateless
from ._watch import Watch, without_compile_wrapper
from .recorder import Model, run_once

_T = TypeVar("_T")


def fuse(
    model: Model,
    args: Any = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    rules: Sequence[str] = (),
    time: bool = False,
    only_faster: bool = False,
    fast_path: bool = True,
) -> tuple[nn.Module, dict[str, Any]]:
    """Fuses `model` as it runs on these inputs, and returns the fused module with the report of `fuse --json`.

    The module is for inference, on tensors of these shapes and with the other arguments as they are here. It returns
    plain tuples and dicts, and shares with `model` the weights that were not folded or reordered. A fusion that fails
    its verification is left out, and the report says why. Raises `Error` if the pass holds only for these inputs'
    values, or only for the first call.
    """
    names = rules.split(",") if isinstance(rules, str) else list(rules)
    request = ProofRequest(rules=names, time=time or only_faster, only_faster=only_faster, save=True)
    with torch.no_grad():
        args, named = _separated((args if type(args) is tuple else (args,), dict(kwargs or {})))
        text, program = prove(model, args, named, request, fast_path)
    report = json.loads(text)
    if program is None:
        raise Error(
            f"The fused model failed its verification: {report['plan']['verified']['note']}.",
            "Find the fusions that hold with rules=[...].",
        )
    for caution in program.cautions:
        warnings.warn(caution, stacklevel=2)
    return program.guarded_module(), report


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


def _separated(arguments: _T) -> _T:
    """A tensor that is given twice is copied, so that the pass tells the two inputs apart."""
    leaves, structure = pytree.tree_flatten(arguments)
    seen: set[int] = set()
    for index, leaf in enumerate(leaves):
        if isinstance(leaf, Tensor) and id(leaf) in seen:
            leaves[index] = leaf.clone()
            arguments = pytree.tree_unflatten(leaves, structure)
        seen.add(id(leaf))
    return arguments
