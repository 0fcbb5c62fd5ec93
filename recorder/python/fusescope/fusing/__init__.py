"""`fuse`: the fused model, verified."""

import json
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from .._errors import Error
from .._native import ProofRequest
from ..recorder import Model
from ._proving import prove

__all__ = ["fuse", "prove"]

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
