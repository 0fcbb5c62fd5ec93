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
    names = [name for name, leaf in _tree.leaves((args, kwargs), "", set()) if any(leaf is each for each in own)]
    if not os.path.exists(file):
        torch.save((names, [each.detach().cpu() for each in own]), file)
        return args, kwargs
    their_names, theirs = torch.load(file, weights_only=True)
    if sorted(their_names) == sorted(names):
        theirs = [theirs[their_names.index(name)] for name in names]
    if [each.shape for each in theirs] != [each.shape for each in own]:
        first, second = (", ".join("x".join(map(str, each.shape)) for each in side) for side in (theirs, own))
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
