"""`diff --values`: the second model gets the inputs that the first had."""

import os
from typing import Any

import torch
from torch import Tensor

from .. import _tree
from .._errors import Error


def shared(file: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The first to come writes its tensors. The second takes them by name or else in order, in its own dtypes."""
    own: list[Tensor] = []
    _tree.with_tensors((args, kwargs), own.append)
    reached = set(map(id, own))
    names = [name for name, leaf in _tree.leaves((args, kwargs), "", set()) if id(leaf) in reached]
    if not os.path.exists(file):
        torch.save((names, [each.detach().cpu() for each in own]), file)
        return args, kwargs
    their_names, theirs = torch.load(file, weights_only=True)
    if sorted(their_names) == sorted(names):
        theirs = list(map(dict(zip(their_names, theirs, strict=True)).__getitem__, names))
    first, second = (", ".join(map(_shape_text, side)) for side in (theirs, own))
    if first != second:
        raise Error(
            f"The two models cannot have the same inputs: the first takes {first}, and the second {second}.",
            "Give both the same with --input.",
            code="inputs",
        )
    given = iter(theirs)
    converted: tuple[tuple[Any, ...], dict[str, Any]] = _tree.with_tensors(
        (args, kwargs), lambda tensor: next(given).to(tensor.device, tensor.dtype).requires_grad_(tensor.requires_grad)
    )
    return converted


def _shape_text(tensor: Tensor) -> str:
    if tensor.is_nested:
        return f"[{', '.join(map(_shape_text, tensor.unbind()))}]"
    return "x".join(map(str, tensor.shape)) or "a scalar"
