"""`fuse`: the fused model, verified."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import nn

from . import _native, _tree
from ._job import ProofRequest
from ._program import FusedProgram
from ._watch import Watch, without_compile_wrapper
from .recorder import Model, run_untouched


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

    The module is for inference, on inputs of these shapes. It takes the same arguments, returns plain tuples and
    dicts, and shares with `model` the weights that were not folded or reordered. A fusion that fails its
    verification is left out, and the report says why. Raises `Error` if the pass holds only for these inputs' values.
    """
    names = rules.split(",") if isinstance(rules, str) else list(rules)
    request = ProofRequest(names, [], None, time or only_faster, only_faster, save=True)
    with torch.no_grad():
        text, program = prove(model, args if type(args) is tuple else (args,), dict(kwargs or {}), request, fast_path)
    report = json.loads(text)
    if program is None:
        raise _native.Error(
            f"The fused model failed its verification: {report['plan']['verified']['note']}.\n"
            "Find the fusions that hold with rules=[...]."
        )
    return program.module(), report


def prove(
    model: Model,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    request: ProofRequest,
    fast_path: bool,
    expected: bytes = b"",
    progress: Callable[[str], object] = lambda _: None,
) -> tuple[str, FusedProgram | None]:
    """The report as JSON and, if it is wanted and has passed, the fused program."""
    watch = Watch(undo_writes=True, keeps_values=True, fast_path=fast_path, facts={})
    result = run_untouched(watch, model, args, kwargs)
    assert watch.recording is not None
    report, description = watch.session.prove(watch.recording.data, expected, request, progress)
    if description is None:
        return report, None
    return report, FusedProgram(description, _tree.argument_names(without_compile_wrapper(model)), args, kwargs, result)
