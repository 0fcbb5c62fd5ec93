"""`fuse`: the fused model, verified."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import nn

from .._arguments import call_of, dims_text, listed
from .._conventions import usual_dims
from .._errors import Error
from .._native import ProofRequest
from .._passes import Model
from .._turns import turn
from ._example import Example
from ._proving import Proving

__all__ = ["caveats_of", "fuse", "listed"]


def fuse(
    model: Model,
    args: Any = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    rules: Sequence[str] = (),
    time: bool = False,
    only_faster: bool = False,
    fast_path: bool = True,
    dims: str | Sequence[str] = (),
    dynamic: str | Sequence[str] = (),
    portable: bool = False,
    kernels: bool = False,
) -> tuple[nn.Module, dict[str, Any]]:
    """Fuses `model` as it runs on these inputs, and returns the fused module with the report of `fuse --json`.

    The module is for inference, on tensors of these shapes and dtypes, and with the other arguments as they are here.
    The axes named in `dynamic` may have any size; `dims` gives axes their names. With `portable`, it has only plain
    aten ops. With `kernels`, Inductor compiles the fusions that no library runs. It returns plain tuples and dicts, and
    shares with `model` the weights that were not folded or reordered.

    A fusion that fails its verification is left out, and the report says why. Raises `Error` if the module would be
    wrong on another call, for which there is `torch.compile(model, backend="fusescope")`.
    """
    request = ProofRequest(
        rules=listed(rules),
        time=time or only_faster,
        only_faster=only_faster,
        save=True,
        portable=portable,
        dynamic=listed(dynamic),
        kernels=kernels,
    )
    with turn(), torch.no_grad():
        example = Example([], *call_of(args, kwargs)).copied()
        names = dims_text(dims) or (usual_dims(model, example.args, example.kwargs) if dynamic else "")
        report, fused = Proving(request, names).prove(model, example.args, example.kwargs, fast_path)
    if fused is None:
        raise Error(
            f"The fused model failed its verification: {report['plan']['verified']['note']}.",
            "Find the fusions that hold with rules=[...].",
        )
    for caution in [*fused.cautions, *caveats_of(report)]:
        warnings.warn(caution, stacklevel=2)
    return fused.guarded_module(), report


def caveats_of(report: dict[str, Any]) -> list[str]:
    """How the results of a report's plan differ from the model's, beyond rounding, and which kernels it lacks."""
    running = (each for each in report["candidates"] if each["selected"] and each["runnable"] and each["caveat"])
    lacking = [each["effect"] for each in report["plan"]["lowering"] if each["pass"] == "no kernel"]
    return [*dict.fromkeys(f"{each['rule']}: {each['caveat']}" for each in running), *lacking]
